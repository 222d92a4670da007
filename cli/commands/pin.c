#include "dataset.h"
#include "waiting.h"

static int refuse_options_of_add(const struct cli_args *args, struct stg_error *err)
{
    for (const struct cli_option *option = cli_add_options; option->name; option++)
        if (cli_args_has(args, option->name))
            return stg_fail(err, EINVAL, "`shardstage set` changes a dataset that exists",
                            "--%s needs a SOURCE", option->name);
    return 0;
}

static int add_first(struct cli *cli, struct stg_error *err)
{
    STG_AUTO_JSON json_t *dataset = NULL;
    int rc = cli_dataset_add(cli, &dataset, err);
    if (rc < 0)
        return rc;
    STG_AUTO_FREE char *size = cli_dataset_size_text(dataset);
    if (stg_json_bool(dataset, "created"))
        cli_note("added %s: %s", cli_title(dataset).text, size);
    return 0;
}

static int run(struct cli *cli, struct stg_error *err)
{
    int64_t for_ms = -1;
    if (cli_args_duration(&cli->args, "for", &for_ms, err) < 0)
        return -EINVAL;
    if (for_ms == 0)
        return stg_fail(err, EINVAL, "leave it out for a pin that never expires",
                        "--for must be longer than 0");
    struct stg_ref ref;
    int rc = cli_ref_resolve(cli->args.operands[0], &ref, err);
    if (rc == 0)
        rc = cli->args.operands[1] ? add_first(cli, err) : refuse_options_of_add(&cli->args, err);
    if (rc < 0)
        return rc;
    STG_AUTO_JSON json_t *body =
        for_ms > 0 ? json_pack("{s:I}", "for_ms", (json_int_t)for_ms) : json_object();
    STG_AUTO_JSON json_t *progress = NULL;
    rc = cli_request_staging(cli, &ref, "/pin", body, &progress, err);
    if (rc < 0)
        return rc;
    int64_t granted_ms = stg_json_int(progress, "for_ms");
    struct stg_label granted = stg_duration_text(granted_ms);
    if (for_ms < 0 && granted_ms > 0)
        cli_note("the pin lasts %s, the longest that your quota allows; pin again to renew it",
                 granted.text);
    const char *length = for_ms > 0 ? cli_args_value(&cli->args, "for") : granted.text;
    STG_AUTO_FREE char *remark =
        for_ms > 0 || granted_ms > 0 ? stg_format(", pinned for %s", length) : stg_copy(", pinned");
    return cli_finish_staging(cli, &(struct cli_wait){ 0 }, &progress, remark, err);
}

const struct cli_command cli_command_pin = {
    .name = "pin",
    .operands = "NAME [SOURCE]",
    .summary = "Stage a dataset, keep it cached, and wait until it is",
    .details =
        "With SOURCE it adds the dataset first, and takes the options of `add`. A pin on NAME "
        "moves to each new version; a pin on NAME@N stays. Ctrl-C stops the waiting, not "
        "the staging.",
    .options =
        (const struct cli_option[]){
            { "for", "DURATION", "let the pin expire, as in 90s, 30m or 7d", false },
            CLI_OPTION_NO_WAIT,
            CLI_OPTION_PARTIAL,
            { 0 },
        },
    .shared_options = cli_add_options,
    .min_operands = 1,
    .max_operands = 2,
    .run = run,
};
