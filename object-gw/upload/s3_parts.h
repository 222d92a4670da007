/* s3_parts.h - the parts of a multipart upload, several at a time.
 *
 * A part is read twice, once for its checksum and once as it is sent, so none is held in memory.
 * Checksums are worked out on the pool's threads: MD5 is slower than a fast network. */
#pragma once

#include "upload/s3_call.h"

struct stg_up_part {
    struct stg_s3_etag etag; /* empty until the store has the part */
    char checksum[25];       /* in base64, for CRC32C */
};

struct stg_up_parts {
    uint64_t part_size;
    size_t count;
    struct stg_up_part *items;
    const struct stg_up_origin *origin; /* if the store is to copy them */
};

uint64_t stg_up_part_length(const struct stg_up_parts *parts, uint64_t size, size_t index);

/* A part that the store already has is kept only if its checksum is that of the source. */
int stg_up_parts_send(struct stg_up_job *job, struct stg_up_parts *parts, struct stg_error *err);
