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

/* How much longer a request that meets this fault may go on. */
int64_t stg_s3_patience_left_ms(enum stg_s3_fault fault, const struct stg_s3_history *history);

/* Milliseconds to wait before the next attempt, or STG_S3_GIVE_UP. */
int64_t stg_s3_retry_delay_ms(enum stg_s3_fault fault, const struct stg_s3_history *history,
                              uint32_t random);

/* The retries that all of a process's requests to one store may make. Successes and time earn
 * them, so a store that fails outright gets a trickle, however many requests wait. Start it zeroed,
 * which is full. */
struct stg_s3_budget {
    int64_t owed_ms; /* the time that it takes to earn back what was spent */
    int64_t settled_ms;
};

bool stg_s3_budget_spend(struct stg_s3_budget *budget, int64_t now_ms); /* false if it is empty */
void stg_s3_budget_earn(struct stg_s3_budget *budget);

/* How long an attempt may be silent before a new connection is the better bet. */
int64_t stg_s3_stall_ms(const struct stg_s3_history *history);
