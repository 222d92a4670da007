/* link.h - a client's connection to a cache node's data port or Unix socket.
 *
 * Both ends prove the cluster key on connecting. Reads are pipelined and answered in order. One
 * thread may send while another receives; otherwise a link belongs to one thread at a time.
 * ENOENT means that the node does not have those bytes. After any failure, stg_link_broken says
 * whether the link is still of use. */
#pragma once

#include "shardstage/error.h"
#include "shardstage/key.h"
#include "shardstage/object.h"
#include "shardstage/scope.h"

#define STG_LINK_READ_MAX (UINT32_C(4) << 20)
#define STG_LINK_SUMS_MAX 16384
#define STG_LINK_PIPELINE_MAX 64 /* reads sent and not yet received */

enum {
    /* If the node lacks the bytes it fetches them from the store, once for all who ask. The reply
     * may then be slow, and may carry an error of store.h. */
    STG_READ_FETCH = 1,
    /* With FETCH: placement gives this slot to the node, so it keeps the stripe on disk. */
    STG_READ_KEEP = 2,
    /* A peer filling its own copy, which yields to readers. */
    STG_READ_BACKGROUND = 4,
};

struct stg_link_read {
    const struct stg_object *object; /* its strings are needed only with STG_READ_FETCH */
    uint64_t offset;
    uint32_t length; /* not 0, and within one stripe; any alignment */
    uint32_t flags;
};

struct stg_link;

/* address is as in net.h. client names the caller's host, among which a node shares itself. */
int stg_link_connect(const char *address, const struct stg_key *key, const char *client,
                     int timeout_ms, struct stg_link **out, struct stg_error *err);
void stg_link_close(struct stg_link *link); /* accepts NULL */
STG_DEFINE_AUTO(struct stg_link *, stg_link_close)

/* How long later calls wait with no byte moving before ETIMEDOUT; at first, as for connecting. */
void stg_link_set_timeout(struct stg_link *link, int timeout_ms);

/* Has later calls ask gives_up, a few times a second while no byte moves, whether to end with
 * ECANCELED before the timeout. NULL ends that. */
typedef bool stg_link_gives_up(void *context, int64_t silent_ms);
void stg_link_on_silence(struct stg_link *link, stg_link_gives_up *gives_up, void *context);

bool stg_link_broken(const struct stg_link *link);
void stg_link_interrupt(struct stg_link *link); /* breaks it, from any thread */

int stg_link_send_read(struct stg_link *link, const struct stg_link_read *read,
                       struct stg_error *err);

/* Takes the reply to the oldest unanswered read, which the caller repeats, and verifies its
 * checksums: EBADMSG if one is wrong. */
int stg_link_receive_read(struct stg_link *link, const struct stg_link_read *read, uint8_t *buffer,
                          struct stg_error *err);

/* Watches for the next reply without sleeping, for a moment, on a link whose replies come that
 * soon. Being woken would take a good part of the round trip. */
void stg_link_watch(struct stg_link *link);

/* The rest need an empty pipeline. */

/* Over a Unix socket, returns a read-only descriptor of the node's complete copy, whose size has
 * been checked. ENOENT unless the node holds every stripe. */
int stg_link_open_whole(struct stg_link *link, const struct stg_object *object,
                        struct stg_error *err);

/* The CRC32C of count blocks, for checking what is read through such a descriptor. */
int stg_link_sums(struct stg_link *link, const struct stg_object *object, uint64_t first_block,
                  uint32_t count, uint32_t *sums, struct stg_error *err);

/* Says that the bytes at offset failed their checksum. The node checks, and repairs if so. */
int stg_link_suspect(struct stg_link *link, const struct stg_object *object, uint64_t offset,
                     struct stg_error *err);
