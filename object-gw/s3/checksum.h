/* checksum.h - the checksums that stores keep of whole objects. No I/O. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The cheapest to compute come first. */
enum stg_s3_algorithm {
    STG_S3_NO_CHECKSUM,
    STG_S3_CRC32C,
    STG_S3_CRC32,
    STG_S3_CRC64NVME,
    STG_S3_SHA1,
    STG_S3_SHA256,
};

/* Start it zeroed. */
struct stg_s3_checksum {
    enum stg_s3_algorithm algorithm;
    char value[48]; /* in base64, as the store sent it */
    enum { STG_S3_SCOPE_UNKNOWN, STG_S3_SCOPE_OBJECT, STG_S3_SCOPE_PARTS } scope;
};

/* Takes any header of a reply, and keeps the cheapest checksum that is well formed. */
void stg_s3_checksum_take_header(struct stg_s3_checksum *checksum, const char *name,
                                 const char *value);
/* False also for a checksum of the checksums of an upload's parts, which bytes alone cannot give.
 */
bool stg_s3_checksum_usable(const struct stg_s3_checksum *checksum, const char *etag);
const char *stg_s3_checksum_name(const struct stg_s3_checksum *checksum);

/* An object's bytes, summed in order. Start it zeroed. */
struct stg_s3_sum {
    struct stg_s3_checksum expected;
    uint64_t crc;
    struct evp_md_ctx_st *digest;
};

/* Starts afresh. The sum has no algorithm if OpenSSL is set to refuse the one expected. */
void stg_s3_sum_start(struct stg_s3_sum *sum, const struct stg_s3_checksum *expected);
void stg_s3_sum_add(struct stg_s3_sum *sum, const void *data, size_t size);
bool stg_s3_sum_matches(const struct stg_s3_sum *sum); /* true if it has no algorithm */
void stg_s3_sum_clear(struct stg_s3_sum *sum);

/* Pass 0, or an earlier result to continue it. */
uint64_t stg_crc64nvme(uint64_t crc, const void *data, size_t size);
