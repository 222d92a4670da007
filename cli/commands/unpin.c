#include "cli.h"

static int run(struct cli *cli, struct stg_error *err)
{
    struct stg_ref ref;
    if (stg_ref_parse(cli->args.operands[0], &ref, err) < 0)
        return -EINVAL;
    const char *user = cli_args_value(&cli->args, "user");
    STG_AUTO_JSON json_t *body = json_object();
    if (user)
        json_object_set_new(body, "user", stg_json_from_text(user));
    STG_AUTO_JSON json_t *reply = NULL;
    struct cli_request request = { .method = "POST", .ref = &ref, .path = "/unpin", .body = body };
    int rc = cli_call(cli, &request, &reply, err);
    if (rc < 0)
        return rc;
    if (cli->json)
        cli_print_json(reply);
    else if (stg_json_int(reply, "removed") > 0)
        cli_say("unpinned %s; its data stays until the space is needed", cli_ref_text(&ref).text);
    else
        cli_say("%s has no pin of %s%s", cli_ref_text(&ref).text, user ? "the user " : "yours",
                user ? user : "");
    return 0;
}

const struct cli_command cli_command_unpin = {
    .name = "unpin",
    .operands = "NAME",
    .summary = "Drop your pin",
    .details = "The data stays until its space is needed. NAME drops your pins on every version, "
               "and NAME@N those on one.",
    .options =
        (const struct cli_option[]){
            { "user", "USER", "drop this user's pin (for administrators)", false },
            { 0 },
        },
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
