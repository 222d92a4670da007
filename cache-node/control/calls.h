/* calls.h - a thread's repeated calls to one of the orchestrator's routes for this node. */
#pragma once

#include "shardstage/api.h"
#include "shardstage/log.h"

#include <stdatomic.h>

struct stg_caller {
    struct stg_api *api;
    char *path;
    int64_t boot;
    int64_t session;      /* it changes whenever a reply may have been lost */
    int64_t retry_ms;     /* 0 while calls succeed */
    atomic_bool stopping; /* for any thread: ends the call that runs */
    bool quiet;           /* failures are not logged */
    struct stg_log_limit log;
};

/* For /v1/nodes/NODE/route. caller starts zeroed, and must not move. */
void stg_caller_init(struct stg_caller *caller, const struct stg_config *config,
                     const struct stg_key *key, const char *route);
void stg_caller_clear(struct stg_caller *caller);

/* Returns whether it got a reply. If not, it has paused for longer than the last time. */
bool stg_caller_post(struct stg_caller *caller, const json_t *body, int64_t timeout_ms,
                     json_t **reply);
