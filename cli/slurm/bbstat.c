/* The answer to `scontrol show bbstat [JOB]`. */
#include "slurm/hooks.h"

#include "slurm/calls.h"
#include "slurm/outcome.h"

static char *datasets_text(const json_t *job)
{
    const json_t *datasets = json_object_get(job, "datasets");
    char *text = stg_copy("");
    for (size_t i = 0; i < json_array_size(datasets); i++) {
        const json_t *dataset = json_array_get(datasets, i);
        STG_AUTO_FREE char *so_far = text;
        text =
            stg_format("%s%s%s", so_far, i ? "," : "",
                       *stg_json_string(dataset, "name") ? cli_title(dataset).text : "(private)");
    }
    return text;
}

static void print_job(const json_t *job)
{
    const json_t *error = json_object_get(job, "error");
    const char *staging = stg_json_bool(job, "ready") ? "ready" : "staging";
    const char *cause = stg_json_string(error, "cause");
    STG_AUTO_FREE char *datasets = datasets_text(job);
    STG_AUTO_FREE char *progress = cli_outcome_progress(job);
    cli_say("job %s (%s) %s: %s, %s%s%s", stg_json_string(job, "job"),
            stg_json_string(job, "state"), datasets, json_is_object(error) ? "failed" : staging,
            progress, *cause ? "; " : "", cause);
}

static void print_jobs(const json_t *jobs, int64_t wanted)
{
    size_t shown = 0;
    for (size_t i = 0; i < json_array_size(jobs); i++) {
        const json_t *job = json_array_get(jobs, i);
        if (wanted < 0 || cli_slurm_id(stg_json_string(job, "job")) == wanted) {
            print_job(job);
            shown++;
        }
    }
    if (shown == 0 && wanted >= 0)
        cli_say("Shardstage has nothing to show for job %" PRId64, wanted);
    else if (shown == 0)
        cli_say("Shardstage has no job to show");
}

/* On 22.05 every argument is what the caller typed, so none may be believed to be a uid. */
int cli_slurm_bb_status(struct cli *cli, const char **operands, struct stg_error *err)
{
    if (cli_connect(cli, err) < 0)
        return -err->code;
    int64_t uid = cli_slurm_id(operands[0]);
    bool paired = uid >= 0 && cli_slurm_id(operands[1]) >= 0;
    bool known = paired && cli_slurm_release(cli->config) >= CLI_SLURM_RELEASE(23, 2, 0);
    STG_AUTO_FREE char *path =
        known ? stg_format("/v1/jobs?user=%" PRId64, uid) : stg_copy("/v1/jobs?anonymous=1");
    STG_AUTO_JSON json_t *reply = NULL;
    struct cli_request request = { .path = path, .timeout_ms = CLI_SLURM_PATIENCE_MS };
    if (cli_slurm_call(cli, &request, &reply, err) < 0)
        cli_say("shardstage: %s", err->cause);
    else
        print_jobs(json_object_get(reply, "jobs"), cli_slurm_id(operands[paired ? 2 : 0]));
    puts(CLI_SLURM_VERDICT "OK");
    return 0;
}
