#include "jobs.h"
#include "cli.h"

static int run(struct cli *cli, struct stg_error *err)
{
    STG_AUTO_JSON json_t *reply = NULL;
    int rc = cli_get(cli, "/v1/jobs", &reply, err);
    if (rc < 0)
        return rc;
    const json_t *jobs = json_object_get(reply, "jobs");
    if (cli->json)
        cli_print_json(jobs);
    else if (json_array_size(jobs) > 0)
        cli_jobs_print(jobs, stdout);
    else
        cli_note("no pending or running job names a dataset");
    STG_AUTO_FREE char *warning = cli_queue_warning(json_object_get(reply, "queue"));
    if (warning)
        cli_warn("%s", warning);
    return 0;
}

const struct cli_command cli_command_jobs = {
    .name = "jobs",
    .summary = "List Slurm jobs, and what their data is waiting for",
    .details = "It shows your pending and running jobs that name a dataset, nearest first. An "
               "administrator sees everyone's.",
    .run = run,
};
