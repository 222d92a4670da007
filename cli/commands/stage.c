#include "waiting.h"

static int run(struct cli *cli, struct stg_error *err)
{
    struct stg_ref ref;
    STG_AUTO_JSON json_t *body = json_object();
    STG_AUTO_JSON json_t *progress = NULL;
    int rc = cli_ref_resolve(cli->args.operands[0], &ref, err);
    if (rc == 0)
        rc = cli_request_staging(cli, &ref, "/stage", body, &progress, err);
    return rc < 0 ? rc : cli_finish_staging(cli, &(struct cli_wait){ 0 }, &progress, "", err);
}

const struct cli_command cli_command_stage = {
    .name = "stage",
    .operands = "NAME",
    .summary = "Warm the cache with a dataset, without a pin",
    .details = "The data may be dropped again when its space is needed.",
    .options = (const struct cli_option[]){ CLI_OPTION_NO_WAIT, CLI_OPTION_PARTIAL, { 0 } },
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
