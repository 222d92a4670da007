#include "dataset.h"
#include "outputs/report.h"

static int run(struct cli *cli, struct stg_error *err)
{
    struct stg_ref ref;
    STG_AUTO_JSON json_t *body = json_object();
    if (cli_name_parse(cli->args.operands[0], &ref, err) < 0 ||
        cli_dataset_settings(&cli->args, body, err) < 0)
        return -EINVAL;
    if (json_object_size(body) == 0)
        return stg_fail(err, EINVAL, "see `shardstage set --help`", "no setting was given");
    STG_AUTO_JSON json_t *dataset = NULL;
    struct cli_request request = {
        .method = "PATCH",
        .ref = &ref,
        .body = body,
        .timeout_ms = CLI_PLACING_TIMEOUT_MS,
        .activity = "applying the settings",
    };
    int rc = cli_call(cli, &request, &dataset, err);
    if (rc < 0)
        return rc;
    STG_AUTO_FREE char *layout = cli_dataset_layout_text(dataset);
    STG_AUTO_FREE char *owner = cli_dataset_owner_text(dataset);
    if (cli->json)
        cli_print_json(dataset);
    else if (cli_is_output(dataset))
        cli_say("%s: an output, on %s until uploaded; owned by %s", ref.name,
                cli_count_text(stg_json_int(dataset, "copies"), "node").text, owner);
    else
        cli_say("%s: %s, %s; owned by %s", ref.name, stg_json_string(dataset, "format"), layout,
                owner);
    return 0;
}

const struct cli_command cli_command_set = {
    .name = "set",
    .operands = "NAME",
    .summary = "Change a dataset's layout, format, sharing or owner",
    .options =
        (const struct cli_option[]){
            CLI_OPTION_LAYOUT,
            CLI_OPTION_COPIES,
            CLI_OPTION_FORMAT,
            CLI_OPTION_GROUP,
            CLI_OPTION_PUBLIC,
            { "private", NULL, "let only its owner read it", false },
            { "owner", "USER", "give it to this user", false },
            { 0 },
        },
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
