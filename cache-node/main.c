/* shardstage-cache: keeps stripes on local drives, fills them from the store, and serves them. */
#include "node.h"
#include "shardstage/daemon.h"

static int start(const struct stg_config *config, const struct stg_key *key, void **state,
                 struct stg_error *err)
{
    struct stg_node *node = NULL;
    int rc = stg_node_start(config, key, &node, err);
    *state = node;
    return rc;
}

static void reload(void *state, const struct stg_config *config)
{
    stg_node_reload(state, config);
}

static void stop(void *state)
{
    stg_node_stop(state);
}

int main(int argc, char **argv)
{
    static const struct stg_daemon_spec spec = {
        .program = "shardstage-cache",
        .summary = "Keeps stripes of datasets on this host's drives and serves them to readers.",
        .start = start,
        .reload = reload,
        .stop = stop,
    };
    return stg_daemon_main(&spec, argc, argv);
}
