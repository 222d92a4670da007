/* blob_wire.h - the frames that carry the calls of blob.h, which docs/output-storage.md describes.
 *
 * The conventions are those of wire.h. */
#pragma once

#include "shardstage/blob.h"
#include "shardstage/wire.h"

#define STG_BLOB_STATE_BYTES 33
#define STG_BLOB_RUN_MAX (UINT32_C(1) << 20) /* the bytes in one DATA frame of a push */

enum stg_blob_call {
    STG_BLOB_CALL_OPEN_READ = 1,
    STG_BLOB_CALL_OPEN_WRITE,
    STG_BLOB_CALL_CREATE,
    STG_BLOB_CALL_GRANT,
    STG_BLOB_CALL_PUBLISH,
    STG_BLOB_CALL_DISCARD,
    STG_BLOB_CALL_MOVE,
    STG_BLOB_CALL_STAT,
    STG_BLOB_CALL_READ,
    STG_BLOB_CALL_PUSH,
    STG_BLOB_CALLS,
};

/* What a call does not use is 0 or NULL. */
struct stg_blob_request {
    enum stg_blob_call call;
    uint32_t flags;
    struct stg_id blob;
    uint64_t generation;
    uint64_t offset; /* of a read; a push's base_bytes */
    uint64_t size;   /* a read's length; expected, wanted or pushed bytes */
    uint64_t base_generation;
    int64_t mtime_ns;
    const struct stg_blob_label *label;
    const struct stg_object *object;
    const struct stg_blob_move *move;
};

/* Holds what a decoded request points to. */
struct stg_blob_parcel {
    struct stg_blob_request request;
    struct stg_blob_label label;
    struct stg_object object;
    struct stg_blob_move move;
};

/* Checks every bound; take_request does so too, and only a request that passes may be put. */
int stg_blob_check_request(const struct stg_blob_request *request, struct stg_error *err);
void stg_blob_put_request(struct stg_writer *out, const struct stg_blob_request *request);
int stg_blob_take_request(struct stg_cursor *in, struct stg_blob_parcel *out,
                          struct stg_error *err);

void stg_blob_put_state(struct stg_writer *out, const struct stg_blob_state *state);
struct stg_blob_state stg_blob_take_state(const uint8_t body[static STG_BLOB_STATE_BYTES]);
