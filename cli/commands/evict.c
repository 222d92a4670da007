#include "local/direct.h"

static void say_result(const struct stg_ref *ref, const json_t *reply)
{
    struct cli_ref_text title = cli_ref_text(ref);
    bool freed = stg_json_int(reply, "freed_bytes") > 0;
    const char *reason = stg_json_string(reply, "kept_because");
    if (reason[0] || stg_json_int(reply, "kept_bytes") > 0)
        cli_say("freed %s of %s and kept %s%s%s",
                freed ? cli_bytes_text(reply, "freed_bytes").text : "nothing", title.text,
                cli_bytes_text(reply, "kept_bytes").text, reason[0] ? ": " : "", reason);
    else if (freed)
        cli_say("freed %s of %s", cli_bytes_text(reply, "freed_bytes").text, title.text);
    else
        cli_say("nothing of %s is cached", title.text);
}

static int run(struct cli *cli, struct stg_error *err)
{
    struct stg_ref ref;
    if (cli_ref_resolve(cli->args.operands[0], &ref, err) < 0)
        return -EINVAL;
    STG_AUTO_JSON json_t *reply = NULL;
    struct cli_request request = {
        .method = "POST",
        .ref = &ref,
        .path = "/evict",
        .timeout_ms = CLI_PLACING_TIMEOUT_MS,
        .activity = "freeing space",
    };
    int rc = cli_call(cli, &request, &reply, err);
    if (rc < 0)
        return rc;
    cli_direct_prune(cli, &ref);
    if (cli->json)
        cli_print_json(reply);
    else
        say_result(&ref, reply);
    return 0;
}

const struct cli_command cli_command_evict = {
    .name = "evict",
    .operands = "NAME",
    .summary = "Free now what no pin, job or open file claims",
    .details = "The dataset stays readable, from the store. NAME means every version, and NAME@N "
               "one.",
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
