#include "local/direct.h"

static int run(struct cli *cli, struct stg_error *err)
{
    struct stg_ref ref;
    if (stg_ref_parse(cli->args.operands[0], &ref, err) < 0)
        return -EINVAL;
    struct cli_request request = {
        .method = "DELETE",
        .ref = &ref,
        .timeout_ms = CLI_PLACING_TIMEOUT_MS,
        .activity = "removing",
    };
    int rc = cli_call(cli, &request, NULL, err);
    if (rc < 0)
        return rc;
    cli_direct_prune(cli, &ref);
    STG_AUTO_JSON json_t *result = json_pack("{s:s}", "removed", cli_ref_text(&ref).text);
    if (cli->json)
        cli_print_json(result);
    else
        cli_say("removed %s; its store is untouched", cli_ref_text(&ref).text);
    return 0;
}

const struct cli_command cli_command_rm = {
    .name = "rm",
    .operands = "NAME",
    .summary = "Forget a dataset that nothing claims",
    .details = "NAME@N forgets one superseded version. An output must be flushed first. Nothing is "
               "ever deleted from the store.",
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
