#include "slurm/stage_out.h"

#include "outputs/flushing.h"
#include "slurm/calls.h"

#include "shardstage/system.h"

enum {
    BRIEF_MS = 1000,
    ENDING_MAX_MS = 300000, /* past KillWait and the epilog; a node that hangs never gets there */
    PAUSE_FIRST_MS = 100,
    PAUSE_MAX_MS = 10000,
};

enum cli_job_phase cli_job_phase_of(const char *state)
{
    static const char *const waiting[] = { "PENDING", "REQUEUE", "SPECIAL_EXIT" };
    for (size_t i = 0; state && i < STG_COUNT(waiting); i++)
        if (stg_starts_with(state, waiting[i]))
            return CLI_JOB_REQUEUED;
    return state && stg_starts_with(state, "COMPLETING") ? CLI_JOB_ENDING : CLI_JOB_OVER;
}

/* Slurm starts stage-out while the job's processes are still being ended. */
static enum cli_job_phase await_end(const struct cli *cli, int64_t id, int64_t until_ms, bool brief)
{
    for (int64_t pause_ms = PAUSE_FIRST_MS;; pause_ms = STG_MIN(2 * pause_ms, PAUSE_MAX_MS)) {
        STG_AUTO_FREE char *state = cli_slurm_job_fields(cli->config, id, "State");
        enum cli_job_phase phase = cli_job_phase_of(state);
        if (phase == CLI_JOB_ENDING && stg_wall_ms() >= until_ms)
            return CLI_JOB_OVER;
        if (phase != CLI_JOB_ENDING || brief)
            return phase;
        stg_sleep_ms(pause_ms);
    }
}

static json_t *progress_in(json_t *note)
{
    if (!json_object_get(note, "stage_out"))
        json_object_set_new(note, "stage_out",
                            json_pack("{s:I}", "since_ms", (json_int_t)stg_wall_ms()));
    return json_object_get(note, "stage_out");
}

int cli_stage_out(struct cli *cli, int64_t id, const struct stg_directive *directive, bool brief,
                  json_t *note, struct stg_error *err)
{
    int64_t wait_ms = cli->config->slurm.upload_wait_ms;
    if (wait_ms == 0)
        return 0;
    json_t *progress = progress_in(note);
    int64_t since_ms = stg_json_int(progress, "since_ms");
    enum cli_job_phase phase =
        json_object_get(progress, "mark")
            ? CLI_JOB_OVER
            : await_end(cli, id, since_ms + STG_MIN(wait_ms, ENDING_MAX_MS), brief);
    if (phase != CLI_JOB_OVER)
        return phase == CLI_JOB_REQUEUED ? 0
                                         : stg_fail(err, EINPROGRESS, NULL, "the job is ending");
    int64_t left_ms = STG_MAX(since_ms + wait_ms - stg_wall_ms(), 0);
    STG_AUTO(cli_flush_clear)
    struct cli_flush flush = { .name = directive->output,
                               .under = *directive->subdir ? directive->subdir : NULL,
                               .quiet = true,
                               .limited = true,
                               .timeout_ms = brief ? STG_MIN(left_ms, BRIEF_MS) : left_ms,
                               .reply = json_incref(progress) };
    int rc = cli_flush_wait(cli, &flush, err);
    json_t *mark = json_object_get(flush.reply, "mark");
    if (json_is_integer(mark))
        json_object_set(progress, "mark", mark);
    if (rc == -ETIMEDOUT && flush.timeout_ms < left_ms)
        err->code = EINPROGRESS;
    return rc < 0 ? -err->code : 0;
}
