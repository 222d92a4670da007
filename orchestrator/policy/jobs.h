/* jobs.h - Slurm's queue as plain values: what a job's state means, and how near it is. */
#pragma once

#include "shardstage/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum stg_job_state { STG_JOB_PENDING, STG_JOB_RUNNING, STG_JOB_ENDED };

#define STG_RANK_RUNNING 1

/* The strings point into the text that was parsed. */
struct stg_queued_job {
    int64_t id;
    int64_t array; /* its own id if it is in none */
    uint32_t user;
    uint32_t group;
    enum stg_job_state state;
    int64_t start_ms; /* expected; 0 if unknown */
    uint32_t priority;
    bool held;
    bool dependent;
    const char *nodes;
    const char *burst_buffer;
    const char *comment;
};

struct stg_queue_listing {
    struct stg_queued_job *jobs; /* for the caller to free */
    size_t count;
};

/* The argument of `squeue -O`, for the caller to free. mark ends every field. Users write some of
 * the fields, so it must be something that they can't know beforehand. */
char *stg_queue_format(const char *mark);

/* Cuts text up. Anything but whole, well-formed records is EBADMSG. */
int stg_queue_parse(char *text, const char *mark, struct stg_queue_listing *out,
                    struct stg_error *err);

/* When its data is needed, on the scale of a pin's priority; lower is nearer. After all that have
 * a time come those that Slurm has no estimate for, then the dependent, then the held. asked_ms is
 * when the burst buffer asked for it, or 0. */
int64_t stg_job_rank(const struct stg_queued_job *job, int64_t asked_ms);
