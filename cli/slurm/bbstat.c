/* The answer to `scontrol show bbstat [JOB]`. */
#include "slurm/hooks.h"

#include "jobs.h"
#include "slurm/calls.h"

static void print_jobs(const json_t *reply, int64_t wanted)
{
    const json_t *jobs = json_object_get(reply, "jobs");
    STG_AUTO_JSON json_t *shown = json_array();
    for (size_t i = 0; i < json_array_size(jobs); i++) {
        json_t *job = json_array_get(jobs, i);
        if (wanted < 0 || cli_slurm_id(stg_json_string(job, "job")) == wanted)
            json_array_append(shown, job);
    }
    if (json_array_size(shown) > 0)
        cli_jobs_print(shown, stdout);
    else if (wanted >= 0)
        cli_say("Shardstage has nothing to show for job %" PRId64, wanted);
    else
        cli_say("Shardstage has no job to show");
    STG_AUTO_FREE char *warning = cli_queue_warning(json_object_get(reply, "queue"));
    if (warning)
        cli_say("warning: %s", warning);
}

/* On 22.05 every argument is what the caller typed, so none may be believed to be a uid. Root gets
 * the anonymous list too, since SlurmUser may not list as root would. */
int cli_slurm_bb_status(struct cli *cli, const char **operands, struct stg_error *err)
{
    if (cli_connect(cli, err) < 0)
        return -err->code;
    int64_t uid = cli_slurm_id(operands[0]);
    bool paired = uid >= 0 && cli_slurm_id(operands[1]) >= 0;
    bool known = paired && uid > 0 && cli_slurm_release(cli->config) >= CLI_SLURM_RELEASE(23, 2, 0);
    STG_AUTO_FREE char *path =
        known ? stg_format("/v1/jobs?user=%" PRId64, uid) : stg_copy("/v1/jobs?anonymous=1");
    STG_AUTO_JSON json_t *reply = NULL;
    struct cli_request request = { .path = path, .timeout_ms = CLI_SLURM_PATIENCE_MS };
    if (cli_slurm_call(cli, &request, &reply, err) < 0)
        cli_say("shardstage: %s", err->cause);
    else
        print_jobs(reply, cli_slurm_id(operands[paired ? 2 : 0]));
    puts(CLI_SLURM_VERDICT "OK");
    return 0;
}
