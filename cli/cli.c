#include "cli.h"

#include "shardstage/system.h"

#include <signal.h>

enum { ACTIVITY_QUIET_MS = 500, ACTIVITY_FIRST_LINE_MS = 5000, ACTIVITY_LINE_MS = 30000 };

static volatile sig_atomic_t caught_signal;

static void note_signal(int signal_number)
{
    caught_signal = signal_number;
}

void cli_catch(int signal_number)
{
    sigaction(signal_number, &(struct sigaction){ .sa_handler = note_signal }, NULL);
}

int cli_interrupted(void)
{
    return caught_signal;
}

void cli_end_by_signal(int signal_number)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, signal_number);
    signal(signal_number, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
    raise(signal_number);
    _exit(128 + signal_number); /* process 1 of a container cannot be ended that way */
}

static void show_activity(struct cli *cli)
{
    int64_t elapsed_ms = stg_now_ms() - cli->activity_since_ms;
    STG_AUTO_FREE char *line =
        stg_format("%s (%s)", cli->activity, stg_duration_text(elapsed_ms / 1000 * 1000).text);
    if (cli_status_possible()) {
        if (elapsed_ms >= ACTIVITY_QUIET_MS)
            cli_status_show(line);
    } else if (elapsed_ms >= (cli->activity_told_ms ? cli->activity_told_ms + ACTIVITY_LINE_MS
                                                    : ACTIVITY_FIRST_LINE_MS)) {
        cli_note("%s", line);
        cli->activity_told_ms = elapsed_ms;
    }
}

static bool while_waiting(void *context)
{
    struct cli *cli = context;
    if (cli->activity)
        show_activity(cli);
    return cli_interrupted() != 0;
}

void cli_use_config(struct cli *cli, const struct stg_config *config)
{
    struct stg_config *held = stg_config_hold(config);
    stg_api_free(cli->api);
    stg_config_release(cli->config);
    cli->config = held;
    cli->api = stg_api_new(held, NULL);
    stg_api_on_wait(cli->api, while_waiting, cli);
}

int cli_connect(struct cli *cli, struct stg_error *err)
{
    if (cli->config)
        return 0;
    STG_AUTO(stg_config_releasep) struct stg_config *config = NULL;
    struct stg_config_request request = { .path = cli_args_value(&cli->args, "config") };
    int rc = stg_config_load(&request, &config, err);
    if (rc == 0)
        cli_use_config(cli, config);
    return rc;
}

void cli_clear(struct cli *cli)
{
    stg_api_free(cli->api);
    stg_config_release(cli->config);
    cli_args_clear(&cli->args);
}

int cli_call(struct cli *cli, const struct cli_request *request, json_t **reply,
             struct stg_error *err)
{
    int rc = cli_connect(cli, err);
    if (rc < 0)
        return rc;
    STG_AUTO_FREE char *path = stg_format("%s%s%s", request->ref ? "/v1/datasets/" : "",
                                          request->ref ? cli_ref_text(request->ref).text : "",
                                          request->path ? request->path : "");
    cli->activity = request->activity;
    cli->activity_since_ms = stg_now_ms();
    cli->activity_told_ms = 0;
    rc = stg_api_call(cli->api, request->method ? request->method : "GET", path, request->body,
                      request->timeout_ms ? request->timeout_ms : CLI_CALL_TIMEOUT_MS, reply, err);
    cli->activity = NULL;
    if (request->activity)
        cli_status_clear();
    return rc;
}

int cli_get(struct cli *cli, const char *path, json_t **reply, struct stg_error *err)
{
    return cli_call(cli, &(struct cli_request){ .path = path }, reply, err);
}

int cli_get_dataset(struct cli *cli, const struct stg_ref *ref, json_t **dataset,
                    struct stg_error *err)
{
    return cli_call(cli, &(struct cli_request){ .ref = ref }, dataset, err);
}

int cli_get_operand(struct cli *cli, json_t **dataset, struct stg_error *err)
{
    struct stg_ref ref;
    int rc = cli_ref_resolve(cli->args.operands[0], &ref, err);
    return rc < 0 ? rc : cli_get_dataset(cli, &ref, dataset, err);
}

struct cli_ref_text cli_ref_text(const struct stg_ref *ref)
{
    struct cli_ref_text out;
    if (ref->version > 0)
        snprintf(out.text, sizeof out.text, "%s@%" PRId64, ref->name, ref->version);
    else
        snprintf(out.text, sizeof out.text, "%s", ref->name);
    return out;
}

struct stg_ref cli_ref_of(const json_t *object)
{
    struct stg_ref ref = { .version = stg_json_bool(object, "output")
                                          ? 0
                                          : stg_json_int(object, "version") };
    snprintf(ref.name, sizeof ref.name, "%s", stg_json_string(object, "name"));
    return ref;
}

struct cli_ref_text cli_title(const json_t *object)
{
    struct stg_ref ref = cli_ref_of(object);
    return cli_ref_text(&ref);
}

int cli_ref_resolve(const char *text, struct stg_ref *out, struct stg_error *err)
{
    int rc = stg_ref_parse(text, out, err);
    if (rc < 0 || out->version > 0)
        return rc;
    const char *path = getenv(stg_job_variable(out->name).text);
    const char *slash = path ? strrchr(path, '/') : NULL;
    struct stg_ref job;
    struct stg_error ignored;
    if (slash && stg_ref_parse(slash + 1, &job, &ignored) == 0 && strcmp(job.name, out->name) == 0)
        out->version = job.version;
    return 0;
}

int cli_name_parse(const char *text, struct stg_ref *out, struct stg_error *err)
{
    int rc = stg_ref_parse(text, out, err);
    if (rc < 0 || out->version == 0)
        return rc;
    return stg_fail(err, EINVAL, "leave out the @ and the number",
                    "%s names one version, and this applies to the whole dataset", text);
}
