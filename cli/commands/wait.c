#include "waiting.h"

enum { ANSWER_MS = 1000 }; /* even --timeout 0 gets one look */

static bool is_idle(const json_t *progress)
{
    struct stg_error ignored;
    return stg_json_bool(progress, "done") && stg_json_int(progress, "reserved_bytes") == 0 &&
           stg_json_int(progress, "bytes") > 0 &&
           cli_staging_verdict(progress, false, &ignored) == 0;
}

static int run(struct cli *cli, struct stg_error *err)
{
    struct stg_ref ref;
    struct cli_wait wait = { .repairs = true, .limited = cli_args_has(&cli->args, "timeout") };
    if (cli_ref_resolve(cli->args.operands[0], &ref, err) < 0 ||
        cli_args_duration(&cli->args, "timeout", &wait.timeout_ms, err) < 0)
        return -EINVAL;
    STG_AUTO_JSON json_t *progress = NULL;
    struct cli_request request = { .ref = &ref, .path = "/progress" };
    if (wait.limited)
        request.timeout_ms = STG_MIN(wait.timeout_ms + ANSWER_MS, CLI_CALL_TIMEOUT_MS);
    int rc = cli_call(cli, &request, &progress, err);
    if (rc < 0)
        return rc;
    if (is_idle(progress)) {
        cli_note("nothing to wait for: %s is %s, and no staging is under way or reserved",
                 cli_title(progress).text, stg_json_string(progress, "state"));
        cli_note("`shardstage pin %s` stages it", cli->args.operands[0]);
        if (!cli->json)
            return 0;
    }
    return cli_finish_staging(cli, &wait, &progress, "", err);
}

const struct cli_command cli_command_wait = {
    .name = "wait",
    .operands = "NAME",
    .summary = "Wait for staging that is under way",
    .options =
        (const struct cli_option[]){
            { "timeout", "DURATION", "give up after this long, with exit status 7", false },
            { 0 },
        },
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
