/* grant.h - temporary keys as providers describe them, and when to renew them. Pure functions. */
#pragma once

#include "keys/keys.h"

#include <stddef.h>
#include <stdint.h>

/* Start it zeroed. */
struct stg_s3_grant {
    struct stg_s3_keys keys;
    int64_t expires_s; /* since the epoch; 0 for keys that last */
};

/* These replace *grant, or fail with EACCES in words that name origin and quote nothing. */
int stg_s3_grant_from_json(const char *text, size_t size, bool versioned, const char *origin,
                           struct stg_s3_grant *grant, struct stg_error *err);
int stg_s3_grant_from_sts(const char *text, size_t size, const char *origin,
                          struct stg_s3_grant *grant, struct stg_error *err);

/* "2030-01-02T03:04:05Z", with any fraction and offset. Returns 0 if it is no such time. */
int64_t stg_s3_time_parse(const char *text);

/* How long to use keys that have left_ms to live before asking for new ones. */
int64_t stg_s3_renewal_delay_ms(int64_t left_ms);
/* The same after a renewal failed, for the Nth time in a row. left_ms may be 0. */
int64_t stg_s3_renewal_retry_ms(int64_t left_ms, unsigned failures);
