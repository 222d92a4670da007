#include "waiting.h"

#include "meter.h"

#include "shardstage/system.h"

#include <signal.h>

enum {
    POLL_MS = 250,
    OUTAGE_MS = 10000, /* long enough for a service manager to restart the orchestrator */
    STUCK_MARGIN_MS = 15000,
    STUCK_MAX_MS = 300000,
    FIRST_LINE_MS = 2000,
    LINE_MS = 15000,
};

struct watch {
    const struct cli_wait *wait;
    struct stg_ref ref;
    struct cli_meter meter;
    int64_t deadline_ms;
    int64_t patience_ms; /* with work that is stuck */
    int64_t answered_ms; /* when the orchestrator last did */
    int64_t next_line_ms;
    char remark[200]; /* as last shown */
};

static const char *work_name(const struct watch *watch)
{
    return watch->wait->verifying ? "the check" : "staging";
}

static void display(struct watch *watch, const char *remark)
{
    STG_AUTO_FREE char *label = stg_format("%s %s", watch->wait->verifying ? "checking" : "staging",
                                           cli_ref_text(&watch->ref).text);
    bool terminal = cli_status_possible();
    STG_AUTO_FREE char *line =
        cli_meter_line(&watch->meter, label, remark, terminal ? cli_status_width() : 0);
    bool news = remark[0] && strncmp(remark, watch->remark, sizeof watch->remark - 1) != 0;
    if (terminal) {
        cli_status_show(line);
    } else if (news || stg_now_ms() >= watch->next_line_ms) {
        cli_note("%s", line);
        watch->next_line_ms = stg_now_ms() + LINE_MS;
    }
    snprintf(watch->remark, sizeof watch->remark, "%s", remark);
}

/* Why no bytes are arriving, where a terminal can show it in passing. */
static const char *phase_of(const json_t *progress)
{
    const char *state = stg_json_string(progress, "state");
    bool all_there =
        stg_json_int(progress, "staged_bytes") == stg_json_int(progress, "reserved_bytes");
    if (!cli_status_possible())
        return "";
    if (strcmp(state, "queued") == 0)
        return "queued";
    return all_there && strcmp(state, "staging") == 0 ? "checking shards" : "";
}

static void observe(struct watch *watch, const json_t *progress)
{
    const json_t *check = json_object_get(progress, "verify");
    const char *obstacle = stg_json_string(progress, "waiting_for");
    bool verifying = watch->wait->verifying;
    cli_meter_update(
        &watch->meter, stg_now_ms(),
        verifying ? stg_json_int(check, "checked_bytes") : stg_json_int(progress, "staged_bytes"),
        verifying ? stg_json_int(check, "bytes") : stg_json_int(progress, "reserved_bytes"),
        obstacle[0]);
    STG_AUTO_FREE char *remark =
        obstacle[0] ? stg_format("waiting for %s", obstacle) : stg_copy(phase_of(progress));
    display(watch, remark);
}

static int leave_running(const struct watch *watch, int code, const char *why,
                         struct stg_error *err)
{
    struct cli_ref_text title = cli_ref_text(&watch->ref);
    stg_error_set(err, code, NULL, "%s; %s of %s goes on (%d%% done)", why, work_name(watch),
                  title.text, cli_percent(watch->meter.latest.bytes, watch->meter.total_bytes));
    stg_error_advise(err, "`shardstage wait %s` waits again", title.text);
    return -code;
}

static int check_patience(const struct watch *watch, struct stg_error *err)
{
    if (cli_interrupted())
        return leave_running(watch, ECANCELED, "stopped waiting", err);
    if (watch->wait->limited)
        return stg_now_ms() < watch->deadline_ms
                   ? 0
                   : leave_running(watch, ETIMEDOUT, "timed out", err);
    if (cli_meter_stuck_ms(&watch->meter) < watch->patience_ms)
        return 0;
    return stg_fail(
        err, ETIMEDOUT, "it goes on by itself once that is mended; see `shardstage nodes`",
        "%s of %s has not moved for %s: %s", work_name(watch), cli_ref_text(&watch->ref).text,
        stg_duration_text(watch->patience_ms).text, watch->remark);
}

/* Leaves *progress as it is when the orchestrator may only be restarting. */
static int poll_progress(struct cli *cli, struct watch *watch, json_t **progress,
                         struct stg_error *err)
{
    int64_t timeout_ms = OUTAGE_MS;
    if (watch->wait->limited)
        timeout_ms = STG_MIN(timeout_ms, STG_MAX(watch->deadline_ms - stg_now_ms(), 0) + 1000);
    STG_AUTO_FREE char *path = stg_format("/progress?wait_ms=%d", POLL_MS);
    struct cli_request request = { .ref = &watch->ref, .path = path, .timeout_ms = timeout_ms };
    json_t *reply = NULL;
    int rc = cli_call(cli, &request, &reply, err);
    if (rc == 0) {
        json_decref(*progress);
        *progress = reply;
        watch->answered_ms = stg_now_ms();
        if (!stg_json_bool(reply, "done"))
            observe(watch, reply);
    } else if ((rc == -EHOSTUNREACH || rc == -ETIMEDOUT) &&
               stg_now_ms() - watch->answered_ms < OUTAGE_MS) {
        display(watch, "waiting for the orchestrator");
        stg_sleep_ms(POLL_MS);
        return 0;
    }
    return rc == -ECANCELED ? 0 : rc;
}

static bool has_one_copy(const json_t *progress)
{
    const char *state = stg_json_string(progress, "state");
    return (strcmp(state, "degraded") == 0 || strcmp(state, "damaged") == 0) &&
           stg_json_int(progress, "staged_bytes") == stg_json_int(progress, "reserved_bytes");
}

static bool is_over(const struct cli_wait *wait, const json_t *progress)
{
    return stg_json_bool(progress, "done") ||
           (!wait->verifying && !wait->repairs && has_one_copy(progress)) ||
           (wait->hurried && stg_json_string(progress, "waiting_for")[0]);
}

int cli_wait(struct cli *cli, const struct cli_wait *wait, json_t **progress, struct stg_error *err)
{
    if (is_over(wait, *progress))
        return 0;
    struct watch watch = {
        .wait = wait,
        .ref = cli_ref_of(*progress),
        .deadline_ms = stg_now_ms() + wait->timeout_ms,
        /* After rebuild_delay, other nodes take over from one that is down. */
        .patience_ms =
            STG_MIN(cli->config->orchestrator.rebuild_delay_ms + STUCK_MARGIN_MS, STUCK_MAX_MS),
        .answered_ms = stg_now_ms(),
        .next_line_ms = stg_now_ms() + FIRST_LINE_MS,
    };
    cli_catch(SIGINT);
    observe(&watch, *progress);
    int rc = 0;
    while (rc == 0 && !is_over(wait, *progress)) {
        rc = check_patience(&watch, err);
        if (rc == 0)
            rc = poll_progress(cli, &watch, progress, err);
    }
    cli_status_clear();
    return rc;
}

int cli_staging_verdict(const json_t *progress, bool expected, struct stg_error *err)
{
    struct cli_ref_text title = cli_title(progress);
    const json_t *error = json_object_get(progress, "error");
    int64_t reserved_bytes = stg_json_int(progress, "reserved_bytes");
    if (json_is_object(error)) {
        stg_json_to_error(error, err);
        err->code = err->code == ENOSPC ? ENOSPC : EIO;
        return stg_error_wrap(err, "staging %s failed", title.text);
    }
    if (expected && reserved_bytes == 0)
        return stg_fail(err, EIO, "pin it to keep it", "%s was evicted before it was staged",
                        title.text);
    if (stg_json_int(progress, "staged_bytes") < reserved_bytes)
        return stg_fail(err, EIO, "see `shardstage status`", "staging %s ended with %s of %s",
                        title.text, cli_bytes_text(progress, "staged_bytes").text,
                        cli_bytes_text(progress, "reserved_bytes").text);
    if (strcmp(stg_json_string(progress, "state"), "damaged") != 0)
        return 0;
    stg_json_to_error(json_object_get(json_object_get(progress, "damage"), "error"), err);
    err->code = EBADMSG;
    return -EBADMSG;
}

int cli_wait_staged(struct cli *cli, const struct cli_wait *wait, json_t **progress,
                    struct stg_error *err)
{
    bool expected = stg_json_int(*progress, "reserved_bytes") > 0;
    int rc = cli_wait(cli, wait, progress, err);
    const char *obstacle = stg_json_string(*progress, "waiting_for");
    if (rc < 0 || !obstacle[0] || has_one_copy(*progress))
        return rc < 0 ? rc : cli_staging_verdict(*progress, expected, err);
    cli_warn("%s is waiting for %s; what is not cached is read from the store",
             cli_title(*progress).text, obstacle);
    return 0;
}

static void say_staged(const json_t *progress, const char *remark)
{
    struct cli_ref_text title = cli_title(progress);
    int64_t reserved_bytes = stg_json_int(progress, "reserved_bytes");
    if (!stg_json_bool(progress, "done") && !has_one_copy(progress)) {
        cli_say("%s is being staged: %s reserved%s", title.text,
                cli_bytes_text(progress, "reserved_bytes").text, remark);
        cli_note("`shardstage wait %s` waits for it", title.text);
    } else if (reserved_bytes < stg_json_int(progress, "bytes")) {
        cli_say("%s is partly cached: %s of %s%s; the rest is read from the store", title.text,
                cli_bytes_text(progress, "staged_bytes").text,
                cli_bytes_text(progress, "bytes").text, remark);
    } else {
        cli_say("%s is %s: %s cached%s", title.text, stg_json_string(progress, "state"),
                cli_bytes_text(progress, "bytes").text, remark);
    }
}

static void note_damage(const json_t *damage)
{
    const json_t *problems = json_object_get(damage, "problems");
    for (size_t i = 0; i < json_array_size(problems); i++) {
        const json_t *problem = json_array_get(problems, i);
        cli_note("%s: %s", stg_json_string(problem, "file"), stg_json_string(problem, "message"));
    }
    int64_t unlisted = stg_json_int(damage, "files") - (int64_t)json_array_size(problems);
    if (unlisted > 0)
        cli_note("and %s", cli_count_text(unlisted, "more damaged file").text);
}

static int print_dataset(struct cli *cli, const json_t *progress, struct stg_error *err)
{
    struct stg_ref ref = cli_ref_of(progress);
    STG_AUTO_JSON json_t *dataset = NULL;
    int rc = cli_get_dataset(cli, &ref, &dataset, err);
    if (rc == 0)
        cli_print_json(dataset);
    return rc;
}

int cli_finish_staging(struct cli *cli, const struct cli_wait *wait, json_t **progress,
                       const char *remark, struct stg_error *err)
{
    bool leaving = cli_args_has(&cli->args, "no-wait") && !stg_json_bool(*progress, "done");
    int rc = leaving ? 0 : cli_wait_staged(cli, wait, progress, err);
    if (rc < 0 && rc != -EBADMSG)
        return rc;
    if (cli->json)
        return print_dataset(cli, *progress, err) < 0 ? -err->code : rc;
    if (stg_json_int(*progress, "reserved_bytes") > 0 || rc == 0)
        say_staged(*progress, remark);
    note_damage(json_object_get(*progress, "damage"));
    return rc;
}

int cli_request_staging(struct cli *cli, const struct stg_ref *ref, const char *path, json_t *body,
                        json_t **progress, struct stg_error *err)
{
    json_object_set_new(body, "partial", json_boolean(cli_args_has(&cli->args, "partial")));
    struct cli_request request = {
        .method = "POST",
        .ref = ref,
        .path = path,
        .body = body,
        .timeout_ms = CLI_PLACING_TIMEOUT_MS,
        .activity = "reserving space",
    };
    return cli_call(cli, &request, progress, err);
}
