/* shardstage-orchestrator: keeps the catalog, and decides what each cache node holds. */
#include "service.h"
#include "shardstage/daemon.h"

static int start(const struct stg_config *config, const struct stg_key *key, void **state,
                 struct stg_error *err)
{
    struct stg_service *service = NULL;
    int rc = stg_service_start(config, key, &service, err);
    *state = service;
    return rc;
}

static void reload(void *state, const struct stg_config *config)
{
    stg_service_reload(state, config);
}

static void stop(void *state)
{
    stg_service_stop(state);
}

int main(int argc, char **argv)
{
    static const struct stg_daemon_spec spec = {
        .program = "shardstage-orchestrator",
        .summary = "Keeps the catalog of datasets, and decides what each cache node holds.",
        .start = start,
        .reload = reload,
        .stop = stop,
    };
    return stg_daemon_main(&spec, argc, argv);
}
