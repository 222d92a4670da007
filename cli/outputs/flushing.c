#include "outputs/flushing.h"

#include "meter.h"
#include "outputs/report.h"

#include "shardstage/system.h"

enum {
    POLL_MS = 500,
    ANSWER_MS = 5000,
    OUTAGE_MS = 20000, /* of the store, a node or the orchestrator */
    FIRST_LINE_MS = 2000,
    LINE_MS = 15000,
};

struct watch {
    struct cli_flush *flush;
    struct cli_meter meter;
    struct stg_error trouble; /* that may pass; its code is 0 while there is none */
    /* When the first came since a file arrived, or 0. A failure shows only between attempts.
     */
    int64_t troubled_ms;
    int64_t left_bytes;
    int64_t deadline_ms, next_line_ms;
    char remark[sizeof((struct stg_error *)0)->cause]; /* as last shown */
};

void cli_flush_clear(struct cli_flush *flush)
{
    json_decref(flush->reply);
}

static bool is_outage(int code)
{
    return stg_exit_status(code) == stg_exit_status(ETIMEDOUT);
}

static void find_trouble(const json_t *reply, struct stg_error *trouble)
{
    const json_t *error = json_object_get(reply, "retrying");
    const char *obstacle = stg_json_string(reply, "waiting_for");
    trouble->code = 0;
    if (json_is_object(error))
        stg_json_to_error(error, trouble);
    else if (obstacle[0])
        stg_error_set(trouble, ETIMEDOUT, "see `shardstage nodes`", "waiting for %s", obstacle);
}

/* Leaves the reply as it is when the orchestrator may only be restarting. */
static int ask(struct cli *cli, struct watch *watch, struct stg_error *err)
{
    struct cli_flush *flush = watch->flush;
    struct stg_ref ref = { 0 };
    snprintf(ref.name, sizeof ref.name, "%s", flush->name);
    int64_t left_ms = flush->limited ? STG_MAX(watch->deadline_ms - stg_now_ms(), 0) : POLL_MS;
    STG_AUTO_FREE char *path = stg_format("/flush?wait_ms=%" PRId64, STG_MIN(left_ms, POLL_MS));
    json_t *mark = json_object_get(flush->reply, "mark");
    STG_AUTO_JSON json_t *body =
        json_pack("{s:b, s:s*, s:O*}", "overwrite", flush->overwrite, "under", flush->under, "mark",
                  json_is_null(mark) ? NULL : mark);
    struct cli_request request = { .method = "POST",
                                   .ref = &ref,
                                   .path = path,
                                   .body = body,
                                   .timeout_ms = STG_MIN(left_ms + 1000, ANSWER_MS) + POLL_MS };
    json_t *reply = NULL;
    int rc = cli_call(cli, &request, &reply, err);
    if (rc == 0) {
        json_decref(flush->reply);
        flush->reply = reply;
        find_trouble(reply, &watch->trouble);
    } else if (is_outage(-rc) && (flush->reply || flush->limited)) {
        watch->trouble = *err;
        stg_sleep_ms(STG_MIN(left_ms, POLL_MS));
        return 0;
    }
    return rc == -ECANCELED ? 0 : rc;
}

static void measure(struct watch *watch)
{
    int64_t left_bytes = stg_json_int(watch->flush->reply, "unflushed_bytes");
    int64_t total_bytes = STG_MAX(watch->meter.total_bytes, left_bytes);
    int64_t done_bytes = total_bytes - left_bytes +
                         STG_MIN(stg_json_int(watch->flush->reply, "sent_bytes"), left_bytes);
    if (left_bytes < watch->left_bytes)
        watch->troubled_ms = 0;
    watch->left_bytes = left_bytes;
    if (watch->trouble.code && !watch->troubled_ms)
        watch->troubled_ms = stg_now_ms();
    cli_meter_update(&watch->meter, stg_now_ms(), done_bytes, total_bytes, false);
}

static void display(struct watch *watch)
{
    const char *remark = watch->trouble.code ? watch->trouble.cause : "";
    STG_AUTO_FREE char *label = stg_format("uploading %s", watch->flush->name);
    bool terminal = cli_status_possible();
    STG_AUTO_FREE char *line =
        cli_meter_line(&watch->meter, label, remark, terminal ? cli_status_width() : 0);
    if (terminal) {
        cli_status_show(line);
    } else if ((remark[0] && strcmp(remark, watch->remark) != 0) ||
               stg_now_ms() >= watch->next_line_ms) {
        cli_note("%s", line);
        watch->next_line_ms = stg_now_ms() + LINE_MS;
    }
    snprintf(watch->remark, sizeof watch->remark, "%s", remark);
}

static int leave_running(const struct watch *watch, int code, const char *why,
                         struct stg_error *err)
{
    const char *name = watch->flush->name;
    STG_AUTO_FREE char *left = cli_unflushed_text(watch->flush->reply);
    stg_error_set(err, code, NULL, "%s; the upload of %s goes on, with %s left", why, name, left);
    stg_error_advise(err, "`shardstage flush %s` waits again", name);
    return -code;
}

static int fail_with(const struct watch *watch, int code, struct stg_error *err)
{
    err->code = code;
    return stg_error_wrap(err, "%s is not all in the store", watch->flush->name);
}

static int check_patience(const struct watch *watch, struct stg_error *err)
{
    const struct cli_flush *flush = watch->flush;
    const json_t *error = json_object_get(flush->reply, "error");
    bool late = flush->limited && stg_now_ms() >= watch->deadline_ms;
    bool stuck = !flush->limited && stg_now_ms() - watch->troubled_ms >= OUTAGE_MS;
    if (cli_interrupted())
        return leave_running(watch, ECANCELED, "stopped waiting", err);
    if (json_is_object(error)) {
        stg_json_to_error(error, err);
        return fail_with(watch, EIO, err);
    }
    if (watch->trouble.code && (late || stuck || flush->hurried)) {
        *err = watch->trouble;
        return fail_with(watch, ETIMEDOUT, err);
    }
    return late ? leave_running(watch, ETIMEDOUT, "timed out", err) : 0;
}

int cli_flush_wait(struct cli *cli, struct cli_flush *flush, struct stg_error *err)
{
    struct watch watch = { .flush = flush,
                           .deadline_ms = stg_now_ms() + flush->timeout_ms,
                           .next_line_ms = stg_now_ms() + FIRST_LINE_MS };
    int rc = ask(cli, &watch, err);
    while (rc == 0 && !stg_json_bool(flush->reply, "done")) {
        measure(&watch);
        rc = check_patience(&watch, err);
        if (rc == 0 && !flush->quiet)
            display(&watch);
        if (rc == 0)
            rc = ask(cli, &watch, err);
    }
    cli_status_clear();
    return rc;
}
