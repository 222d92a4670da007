#include "control/calls.h"

#include "shardstage/system.h"
#include "shardstage/text.h"

#include <errno.h>

#define RETRY_MIN_MS 20
#define RETRY_MAX_MS 500

static int64_t random_number(void)
{
    uint64_t bits;
    stg_random(&bits, sizeof bits);
    return (int64_t)(bits >> 12) + 1; /* exact even in a reader that has only doubles */
}

static bool is_stopping(void *context)
{
    const struct stg_caller *caller = context;
    return caller->stopping;
}

void stg_caller_init(struct stg_caller *caller, const struct stg_config *config,
                     const struct stg_key *key, const char *route)
{
    STG_AUTO_FREE char *name = stg_percent_encode(config->name, "");
    caller->path = stg_format("/v1/nodes/%s/%s", name, route);
    caller->boot = random_number();
    caller->session = random_number();
    caller->api = stg_api_new(config, key);
    stg_api_on_wait(caller->api, is_stopping, caller);
}

void stg_caller_clear(struct stg_caller *caller)
{
    stg_api_free(caller->api);
    free(caller->path);
}

bool stg_caller_post(struct stg_caller *caller, const json_t *body, int64_t timeout_ms,
                     json_t **reply)
{
    struct stg_error error;
    int rc = stg_api_call(caller->api, "POST", caller->path, body, timeout_ms, reply, &error);
    if (rc == 0) {
        caller->retry_ms = 0;
        return true;
    }
    caller->session = random_number();
    if (caller->stopping || rc == -ECANCELED)
        return false;
    if (caller->retry_ms == RETRY_MAX_MS && !caller->quiet)
        stg_log_limited(&caller->log, "cannot report to the orchestrator: %s", error.cause);
    caller->retry_ms = STG_MIN(STG_MAX(2 * caller->retry_ms, RETRY_MIN_MS), RETRY_MAX_MS);
    stg_sleep_ms(caller->retry_ms);
    return false;
}
