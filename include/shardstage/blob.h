/* blob.h - a client's calls on the blobs of a cache node: the contents of outputs' files.
 *
 * A blob is one real file on a node. (id, generation) names its bytes, wherever they are. The node
 * keeps nothing for a connection: a descriptor stays good while the node restarts, and any call may
 * be repeated on a new link once stg_link_broken says so. Calls need an empty pipeline. They share
 *
 *   ENOENT   the node lacks the blob          ESTALE   it has only an earlier generation
 *   EAGAIN   no room yet: ask again           ENOSPC   no room, and waiting will not help */
#pragma once

#include "shardstage/link.h"

#include <jansson.h>
#include <sys/types.h>

#define STG_BLOB_PATH_MAX 4095 /* bytes, without the NUL */
#define STG_BLOB_PREFIX_MAX 1535

/* Enough to name a blob's bytes from its node alone. */
struct stg_blob_label {
    uint64_t output;
    char name[STG_NAME_MAX + 1]; /* of the output */
    char store[STG_NAME_MAX + 1];
    char url[STG_BLOB_PREFIX_MAX + 1]; /* the output's prefix */
    uint32_t owner;                    /* the uid that owns the output */
    uint64_t ino;
    char path[STG_BLOB_PATH_MAX + 1]; /* under the prefix, with no leading slash */
    bool unlinked;                    /* path was its name, and has been removed or replaced */
    uint32_t mode;
    uint32_t uid;
    uint32_t gid;
    int64_t moved_ms; /* only from a node: when its host renamed it to path, or 0 */
};

/* An object with the fields above; url and path are percent-encoded. from_json fails with EPROTO.
 */
json_t *stg_blob_label_to_json(const struct stg_blob_label *label);
int stg_blob_label_from_json(const json_t *json, struct stg_blob_label *out, struct stg_error *err);

struct stg_blob_state {
    uint64_t generation;
    uint64_t size;
    int64_t mtime_ns;
    uint64_t granted_bytes; /* the size that a writer may give it without asking */
    bool synced;            /* this generation would survive a power cut */
};

/* What follows last. A writer's generations are at least the time in ms, so one that a power cut
 * made a node forget is not used again. For whoever writes a blob with no node: see stg_blob_push.
 */
uint64_t stg_blob_next_generation(uint64_t last);

/* ---- Over the Unix socket ---- */

/* These return a descriptor of the blob, if it is at generation or a later one (0 for any). While
 * any descriptor or mapping lives the blob is not evicted; while a writable one does, it is not
 * uploaded. Do not set the file's times: the node tells a change by them. */
int stg_blob_open_read(struct stg_link *link, const struct stg_id *blob, uint64_t generation,
                       struct stg_blob_state *out, struct stg_error *err);
/* O_RDWR, to change it in place. The label replaces the blob's. Call it before a reader's handle
 * on the same file turns into a writer's, too. If an earlier writer may remain, the generation
 * rises. */
int stg_blob_open_write(struct stg_link *link, const struct stg_id *blob, uint64_t generation,
                        const struct stg_blob_label *label, struct stg_blob_state *out,
                        struct stg_error *err);
/* The same for a new, empty blob: a draft, until it is first published. It needs no room, and comes
 * with a first grant if there is some. expected_bytes (0 if unknown) helps to choose a drive. */
int stg_blob_create(struct stg_link *link, const struct stg_id *blob, uint64_t expected_bytes,
                    const struct stg_blob_label *label, struct stg_blob_state *out,
                    struct stg_error *err);

/* Asks that the file may grow to size. granted_bytes is usually well past it, and holds until the
 * release. Waits up to a second, then fails with EAGAIN. ENOSPC comes at once if size can never
 * fit, and otherwise once no room has come free for cache.output_wait. */
int stg_blob_grant(struct stg_link *link, const struct stg_id *blob, uint64_t size,
                   struct stg_blob_state *out, struct stg_error *err);

enum {
    /* The caller wrote or truncated since it last published. Without it the generation still rises
     * if the bytes may have changed (through a mapping), and otherwise stays. */
    STG_BLOB_CHANGED = 1,
    /* For fsync: the file and its record are on the drive before the answer. Allow it minutes. */
    STG_BLOB_SYNC = 2,
    /* The host's last writer has gone; close the descriptor and any passthrough id first. The node
     * takes back the grant and syncs in the background. If a mapping outlives this, or the caller
     * dies, the node itself publishes what was written once the last writer is gone. */
    STG_BLOB_RELEASE = 4,
};

int stg_blob_publish(struct stg_link *link, const struct stg_id *blob, uint32_t flags,
                     struct stg_blob_state *out, struct stg_error *err);

/* Deletes a draft that will never be published. EBUSY if it has been; absent is fine. */
int stg_blob_discard(struct stg_link *link, const struct stg_id *blob, struct stg_error *err);

/* A rename or unlink that the catalog has made, of a file or a folder, for the node's labels. */
struct stg_blob_move {
    uint64_t token; /* random, and the same when the call is repeated */
    uint64_t output;
    const char *from;
    const char *to; /* NULL for an unlink */
    bool exchange;
};

int stg_blob_note_move(struct stg_link *link, const struct stg_blob_move *move,
                       struct stg_error *err);

/* ---- Over either socket ---- */

/* The blob as it is now: while it is being written, size is the file's. */
int stg_blob_stat(struct stg_link *link, const struct stg_id *blob, uint64_t generation,
                  struct stg_blob_state *out, struct stg_error *err);

struct stg_blob_read {
    struct stg_id blob;
    uint64_t generation; /* this one or a later one */
    uint64_t offset;
    uint32_t length; /* 1 to STG_LINK_READ_MAX; any alignment */
    /* Both or neither. With them, a node that lacks the generation restores all of it from object
     * (store, url, etag and size), once for all who ask, and asked-for pieces first. The reply may
     * then be slow, or carry an error of store.h, or ENOSPC: read from the store yourself. */
    const struct stg_object *object;
    const struct stg_blob_label *label;
};

/* Pipelined like the reads of link.h. receive returns the bytes read, which are fewer than length
 * only at the end of the file, and fails with EBADMSG if they were damaged on the way. */
int stg_blob_send_read(struct stg_link *link, const struct stg_blob_read *read,
                       struct stg_error *err);
ssize_t stg_blob_receive_read(struct stg_link *link, const struct stg_blob_read *read,
                              uint8_t *buffer, struct stg_error *err);

struct stg_blob_push {
    struct stg_id blob;
    uint64_t generation;
    uint64_t size;
    int64_t mtime_ns;
    const struct stg_blob_label *label;
    /* The bytes before base_bytes are as in base_generation, so a node that has that generation is
     * sent only the rest. 0 for none. */
    uint64_t base_generation;
    uint64_t base_bytes;
    /* Optional. Called before each run of bytes is sent, and with 0 before the node is told to keep
     * them; it may sleep. False abandons the push, with ECANCELED. */
    bool (*proceed)(void *context, uint32_t bytes);
    void *context;
};

/* Gives the node the first size bytes of fd as a published generation, synced before the answer
 * (allow it minutes). Until then the node keeps what it had. Done at once if it has this generation
 * or a later one. EAGAIN and ENOSPC are as for a grant; EBUSY if the blob is open for writing
 * there; ENODATA if fd is shorter than size. */
int stg_blob_push(struct stg_link *link, const struct stg_blob_push *push, int fd,
                  struct stg_error *err);
