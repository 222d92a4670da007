/* state.h - what the files behind health.h share. */
#pragma once

#include "health/health.h"

struct stg_ward {
    struct stg_health *health;
    struct stg_drive *drive;
    pthread_t watchdog;
    pthread_t scrubber;
};

struct stg_health {
    struct stg_shelf *shelf;
    struct stg_stager *stager;
    struct stg_ward *wards; /* one for each drive */
    int64_t drive_timeout_ms;
    _Atomic uint64_t scrub_rate;
    _Atomic int64_t scrub_interval_ms;
    pthread_mutex_t lock;
    pthread_cond_t woken;
    bool stopping;
};

/* Sleeps, or less if the settings change. False once the node is stopping. */
bool stg_health_pause(struct stg_health *health, int64_t duration_ms);

void *stg_watchdog_run(void *ward);

/* The drive's saved tally is back when this returns, so the node's first report has it. */
pthread_t stg_scrubber_start(struct stg_ward *ward);
