/* retry.h - whether and when to repeat a request. Pure functions. */
#pragma once

#include "s3/fault.h"

#define STG_S3_GIVE_UP (-1)

struct stg_s3_history {
    int64_t timeout_ms; /* the store's */
    int64_t idle_ms;    /* since the request began or last got further */
    unsigned failures;  /* in that time, before this one */
    unsigned stalls;    /* those of the failures that were stalls */
    /* Someone waits on a store that has yet to answer, so a wrong setting is the likely cause. */
    bool probing;
};

/* Milliseconds to wait before the next attempt, or STG_S3_GIVE_UP. */
int64_t stg_s3_retry_delay_ms(enum stg_s3_fault fault, const struct stg_s3_history *history,
                              uint32_t random);

/* How long an attempt may be silent before a new connection is the better bet. */
int64_t stg_s3_stall_ms(const struct stg_s3_history *history);
