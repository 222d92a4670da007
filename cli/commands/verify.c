#include "waiting.h"

static int judge(const json_t *progress, struct stg_error *err)
{
    int64_t damaged = stg_json_int(json_object_get(progress, "verify"), "damaged_stripes");
    int rc = cli_staging_verdict(progress, false, err);
    if (rc == 0 || damaged == 0)
        return rc;
    const json_t *error = json_object_get(progress, "error");
    if (json_is_object(error))
        stg_json_to_error(error, err);
    err->code = EBADMSG;
    return stg_error_wrap(err, "%s has %s, and repair failed", cli_title(progress).text,
                          cli_count_text(damaged, "damaged stripe").text);
}

static void say_result(const json_t *progress)
{
    const json_t *check = json_object_get(progress, "verify");
    int64_t damaged = stg_json_int(check, "damaged_stripes");
    struct cli_ref_text title = cli_title(progress);
    if (damaged > 0)
        cli_say("%s: checked %s, and repaired %s", title.text,
                cli_bytes_text(check, "checked_bytes").text,
                cli_count_text(damaged, "damaged stripe").text);
    else if (stg_json_int(check, "bytes") > 0)
        cli_say("%s: checked %s, and all is good", title.text,
                cli_bytes_text(check, "checked_bytes").text);
    else
        cli_say("nothing of %s is cached, so there is nothing to check", title.text);
}

static void print_json_result(const json_t *progress, bool good)
{
    STG_AUTO_JSON json_t *result =
        json_pack("{s:O?, s:O?, s:b}", "name", json_object_get(progress, "name"), "version",
                  json_object_get(progress, "version"), "ok", good);
    json_object_update(result, json_object_get(progress, "verify"));
    cli_print_json(result);
}

static int run(struct cli *cli, struct stg_error *err)
{
    struct stg_ref ref;
    STG_AUTO_JSON json_t *progress = NULL;
    struct cli_request request = {
        .method = "POST",
        .ref = &ref,
        .path = "/verify",
        .timeout_ms = CLI_PLACING_TIMEOUT_MS,
    };
    if (cli_ref_resolve(cli->args.operands[0], &ref, err) < 0 ||
        cli_call(cli, &request, &progress, err) < 0 ||
        cli_wait(cli, &(struct cli_wait){ .verifying = true }, &progress, err) < 0)
        return -err->code;
    int rc = judge(progress, err);
    if (cli->json)
        print_json_result(progress, rc == 0);
    else if (rc == 0)
        say_result(progress);
    return rc;
}

const struct cli_command cli_command_verify = {
    .name = "verify",
    .operands = "NAME",
    .summary = "Check cached bytes against their checksums, and repair them",
    .details = "Exits 0 when all is good or was repaired, and 6 when damage could not be.",
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
