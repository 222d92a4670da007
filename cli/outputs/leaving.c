#include "outputs/leaving.h"

#include "local/home.h"
#include "outputs/flushing.h"
#include "outputs/report.h"

#include "shardstage/daemon.h"
#include "shardstage/system.h"

#include <signal.h>

enum { ANSWER_MS = 2000 }; /* a hung orchestrator must not keep `down` from ending it */

static json_t *ask(struct cli *cli, const char *path)
{
    json_t *reply = NULL;
    struct stg_error ignored;
    cli_call(cli, &(struct cli_request){ .path = path, .timeout_ms = ANSWER_MS }, &reply, &ignored);
    return reply;
}

static json_t *ask_totals(struct cli *cli)
{
    STG_AUTO_JSON json_t *status = ask(cli, "/v1/status");
    return json_incref(json_object_get(status, "outputs"));
}

static bool is_waiting(const json_t *object)
{
    return cli_has_unflushed(object) || stg_json_string(object, "unflushed_since")[0];
}

static bool connect_to(struct cli *cli, const char *dir)
{
    STG_AUTO_FREE char *pid_file = stg_format("%s/run/orchestrator.pid", dir);
    STG_AUTO_FREE char *path = stg_format("%s/" CLI_HOME_CONFIG, dir);
    STG_AUTO(stg_config_releasep) struct stg_config *config = NULL;
    struct stg_error ignored;
    if (stg_daemon_pid(pid_file) <= 0 ||
        stg_config_load(&(struct stg_config_request){ .path = path }, &config, &ignored) < 0)
        return false;
    cli_use_config(cli, config);
    return true;
}

static void flush_all(struct cli *cli, int64_t deadline_ms)
{
    STG_AUTO_JSON json_t *datasets = ask(cli, "/v1/datasets");
    for (size_t i = 0; i < json_array_size(datasets) && !cli_interrupted(); i++) {
        const json_t *output = json_array_get(datasets, i);
        if (!cli_is_output(output) || !is_waiting(output))
            continue;
        STG_AUTO(cli_flush_clear)
        struct cli_flush flush = { .name = stg_json_string(output, "name"),
                                   .hurried = true,
                                   .limited = true,
                                   .timeout_ms = STG_MAX(deadline_ms - stg_now_ms(), 0) };
        STG_AUTO_FREE char *waiting = cli_unflushed_text(output);
        struct stg_error ignored;
        cli_note("waiting for the upload of %s (%s); `shardstage down --no-wait` does not",
                 flush.name, waiting);
        cli_flush_wait(cli, &flush, &ignored);
    }
}

static void warn_of_writers(struct cli *cli)
{
    STG_AUTO_JSON json_t *datasets = ask(cli, "/v1/datasets");
    for (size_t i = 0; i < json_array_size(datasets); i++) {
        const json_t *output = json_array_get(datasets, i);
        int64_t count = stg_json_int(output, "open_files");
        if (count > 0)
            cli_warn("%s has %s open for writing; further writes will fail, and what was not "
                     "synced may be lost",
                     stg_json_string(output, "name"), cli_count_text(count, "file").text);
    }
}

static int await_uploads(struct cli *cli, int64_t timeout_ms, json_t **left, struct stg_error *err)
{
    cli_catch(SIGINT);
    flush_all(cli, stg_now_ms() + timeout_ms);
    if (cli_interrupted())
        return stg_fail(err, ECANCELED, "`shardstage down --no-wait` stops them now",
                        "stopped waiting; the daemons are still running and uploading");
    signal(SIGINT, SIG_DFL);
    json_t *now = ask_totals(cli);
    if (now) {
        json_decref(*left);
        *left = now;
    }
    return 0;
}

int cli_outputs_leave(struct cli *cli, const char *dir, int64_t timeout_ms, json_t **left,
                      struct stg_error *err)
{
    *left = connect_to(cli, dir) ? ask_totals(cli) : NULL;
    if (timeout_ms > 0 && is_waiting(*left) && await_uploads(cli, timeout_ms, left, err) < 0)
        return -err->code;
    if (*left)
        warn_of_writers(cli);
    return 0;
}

int cli_outputs_check_parting(struct cli *cli, const char *dir, const char *folder,
                              struct stg_error *err)
{
    STG_AUTO_FREE char *blobs = stg_format("%s/outputs", folder);
    if (access(blobs, F_OK) < 0)
        return 0;
    STG_AUTO_JSON json_t *totals = connect_to(cli, dir) ? ask_totals(cli) : NULL;
    if (!totals)
        cli_warn("%s may hold files that are not uploaded yet; if `shardstage status` shows any, "
                 "go back to that folder and flush",
                 blobs);
    if (!cli_has_unflushed(totals))
        return 0;
    STG_AUTO_FREE char *waiting = cli_unflushed_text(totals);
    return stg_fail(err, EBUSY, "run `shardstage flush NAME` for each output first",
                    "cannot give up the cache in %s with %s not uploaded yet", folder, waiting);
}

void cli_outputs_warn_left(const json_t *left)
{
    if (!is_waiting(left))
        return;
    STG_AUTO_FREE char *waiting = cli_unflushed_text(left);
    cli_warn("not uploaded yet: %s, which only this machine's cache holds", waiting);
    if (stg_json_string(left, "last_error")[0])
        cli_note("last error: %s", stg_json_string(left, "last_error"));
    cli_note("`shardstage up` takes the upload up again, and `shardstage flush NAME` waits for it");
}
