/* sync.h - the thread that reports to the orchestrator and takes its orders, as docs/daemon-api.md
 * describes. It keeps trying while there is no orchestrator. */
#pragma once

#include "stage/stager.h"

/* All of it must outlive the thread. */
struct stg_sync_setup {
    const struct stg_config *config;
    const struct stg_key *key;
    const char *address; /* that readers dial */
    struct stg_shelf *shelf;
    struct stg_stager *stager;
    struct stg_reports *reports;
};

struct stg_sync;

struct stg_sync *stg_sync_start(const struct stg_sync_setup *setup);
void stg_sync_reload(struct stg_sync *sync, const struct stg_cache_config *config);
void stg_sync_stop(struct stg_sync *sync); /* and frees it; accepts NULL */
