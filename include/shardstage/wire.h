/* wire.h - the frames of the data protocol, which docs/cache-node.md describes.
 *
 * Clients use link.h; this is what a link and a cache node share. Decoders take a frame's body,
 * fail with EPROTO, and return strings that point into it. Encoders append a whole frame, which
 * fits in STG_WIRE_FRAME_MAX. Nothing here keeps state. */
#pragma once

#include "shardstage/cursor.h"
#include "shardstage/link.h"

#define STG_WIRE_VERSION 1
#define STG_WIRE_HEADER_BYTES 8
#define STG_WIRE_FRAME_MAX 5120 /* of any frame but DATA, CHECKSUMS and BLOB, with its header */
#define STG_WIRE_BLOB_FRAME_MAX 16384
#define STG_WIRE_NONCE_BYTES 16
/* The blocks that one read can touch. */
#define STG_WIRE_READ_BLOCKS (STG_LINK_READ_MAX / STG_BLOCK_BYTES + 1)

enum stg_wire_type {
    STG_WIRE_HELLO = 1,
    STG_WIRE_CHALLENGE,
    STG_WIRE_PROOF,
    STG_WIRE_READ,
    STG_WIRE_OPEN,
    STG_WIRE_SUMS,
    STG_WIRE_SUSPECT,
    STG_WIRE_DONE,
    STG_WIRE_ERROR,
    STG_WIRE_DATA,
    STG_WIRE_CHECKSUMS,
    STG_WIRE_BLOB, /* this and the next are in blob_wire.h */
    STG_WIRE_BLOB_STATE,
    STG_WIRE_TERM, /* term.h */
};

struct stg_wire_header {
    enum stg_wire_type type;
    uint32_t length; /* of the body; within the limit for the type */
};

void stg_wire_put_header(struct stg_writer *out, enum stg_wire_type type, uint32_t length);
int stg_wire_take_header(const uint8_t bytes[static STG_WIRE_HEADER_BYTES],
                         struct stg_wire_header *out, struct stg_error *err);

/* What both proofs cover. */
struct stg_wire_greeting {
    uint8_t client_nonce[STG_WIRE_NONCE_BYTES];
    uint8_t node_nonce[STG_WIRE_NONCE_BYTES];
    char client[STG_NAME_MAX + 1]; /* padded with NULs */
};

/* take_hello fails with EPROTONOSUPPORT for another version; a wrong proof is EACCES. */
void stg_wire_put_hello(struct stg_writer *out, const struct stg_wire_greeting *greeting);
int stg_wire_take_hello(struct stg_cursor *in, struct stg_wire_greeting *out,
                        struct stg_error *err);
void stg_wire_put_challenge(struct stg_writer *out, const struct stg_wire_greeting *greeting,
                            const struct stg_key *key);
int stg_wire_take_challenge(struct stg_cursor *in, struct stg_wire_greeting *greeting,
                            const struct stg_key *key, struct stg_error *err);
void stg_wire_put_proof(struct stg_writer *out, const struct stg_wire_greeting *greeting,
                        const struct stg_key *key);
int stg_wire_take_proof(struct stg_cursor *in, const struct stg_wire_greeting *greeting,
                        const struct stg_key *key, struct stg_error *err);

/* READ, OPEN, SUMS or SUSPECT. For SUMS, offset and length count blocks. The object's strings
 * travel only with STG_READ_FETCH, and are otherwise decoded as "". */
struct stg_wire_request {
    enum stg_wire_type type;
    struct stg_object object;
    uint64_t offset;
    uint32_t length;
    uint32_t flags;
};

/* Checks every bound; take_request does so too, and only a request that passes may be put. */
int stg_wire_check_request(const struct stg_wire_request *request, struct stg_error *err);
void stg_wire_put_request(struct stg_writer *out, const struct stg_wire_request *request);
int stg_wire_take_request(struct stg_cursor *in, enum stg_wire_type type,
                          struct stg_wire_request *out, struct stg_error *err);

void stg_wire_put_error(struct stg_writer *out, const struct stg_error *error);
int stg_wire_take_error(struct stg_cursor *in, struct stg_error *out, struct stg_error *err);

/* A DATA frame holds the next bytes of a read: their count, a CRC32C for each block that they
 * touch (of only the bytes within the frame), then the bytes. put_data writes all but the bytes. */
uint32_t stg_wire_blocks(uint64_t offset, uint32_t length);
void stg_wire_sum(uint64_t offset, const uint8_t *bytes, uint32_t length, uint32_t *sums);
void stg_wire_put_data(struct stg_writer *out, uint64_t offset, uint32_t length,
                       const uint32_t *sums);

/* Sends all of data on a blocking socket, with passed_fd unless that is -1. more holds the bytes
 * back for what follows. Returns 0 or a negative errno; the socket's timeout is ETIMEDOUT. */
int stg_wire_send(int socket_fd, const void *data, size_t size, int passed_fd, bool more);
void stg_wire_set_timeout(int socket_fd, int timeout_ms);
