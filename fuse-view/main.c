/* shardstage-fuse - shows datasets and outputs as files. docs/mount.md describes the mount. */
#include "mountpoint.h"
#include "outputs/outputs.h"
#include "session.h"
#include "shardstage/api.h"
#include "shardstage/daemon.h"
#include "shardstage/system.h"

struct daemon {
    struct stg_view view;
    struct stg_session session;
};

static void stop(void *state)
{
    struct daemon *daemon = state;
    struct stg_view *view = &daemon->view;
    /* Waiting requests are answered first, while there is a connection to answer them on. */
    if (view->outputs)
        stg_outputs_stop(view->outputs);
    if (view->reader)
        stg_reader_stop(view->reader);
    if (view->mirror)
        stg_mirror_stop(view->mirror);
    stg_session_end(&daemon->session);
    stg_outputs_free(view->outputs);
    stg_view_free_files(view);
    stg_reader_free(view->reader);
    stg_mirror_close(view->mirror);
    stg_table_free(view->table);
    free(daemon);
}

static int follow_orchestrator(struct stg_view *view, struct stg_error *err)
{
    STG_AUTO_JSON json_t *identity = json_pack(
        "{s:o,s:b,s:o}", "mount", stg_json_from_text(view->config->view.mount), "passthrough",
        !view->no_passthrough, "reason", stg_json_from_text(view->no_passthrough));
    const struct stg_mirror_client client = { identity, stg_view_expire_tops, view };
    return stg_mirror_start(view->mirror, &client, err);
}

static int assemble(struct daemon *daemon, const struct stg_key *key, struct stg_error *err)
{
    struct stg_view *view = &daemon->view;
    const struct stg_config *config = view->config;
    if (stg_mountpoint_prepare(config->view.mount, err) < 0 ||
        stg_table_new(&view->table, err) < 0 || stg_view_init_files(view, err) < 0 ||
        stg_mirror_open(config, key, &view->mirror, err) < 0 ||
        stg_reader_new(config, key, view->mirror, &view->reader, err) < 0 ||
        stg_outputs_new(view, key, &view->outputs, err) < 0 ||
        stg_session_mount(&daemon->session, err) < 0 || follow_orchestrator(view, err) < 0 ||
        stg_outputs_start(view->outputs, err) < 0)
        return -err->code;
    return stg_session_serve(&daemon->session, err);
}

static int start(const struct stg_config *config, const struct stg_key *key, void **state,
                 struct stg_error *err)
{
    struct daemon *daemon = stg_alloc(1, sizeof *daemon);
    daemon->view.config = config;
    daemon->view.mounted_ms = stg_wall_ms();
    daemon->session.view = &daemon->view;
    int rc = assemble(daemon, key, err);
    if (rc < 0) {
        stop(daemon);
        return rc;
    }
    const char *reason = daemon->view.no_passthrough;
    stg_log(STG_LOG_INFO, "mounted %s; passthrough is %s%s", config->view.mount,
            reason ? "off: " : "on", reason ? reason : "");
    *state = daemon;
    return 0;
}

static void reload(void *state, const struct stg_config *config)
{
    struct daemon *daemon = state;
    stg_reader_reload(daemon->view.reader, config);
    stg_outputs_reload(daemon->view.outputs, config);
}

int main(int argc, char **argv)
{
    static const struct stg_daemon_spec spec = {
        .program = "shardstage-fuse",
        .summary = "Shows the datasets as files under view.mount.",
        .start = start,
        .reload = reload,
        .stop = stop,
    };
    return stg_daemon_main(&spec, argc, argv);
}
