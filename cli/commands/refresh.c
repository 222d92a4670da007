#include "dataset.h"
#include "list.h"
#include "waiting.h"

#include <pwd.h>

static bool caller_owns(const json_t *dataset)
{
    const struct passwd *account = getpwuid(geteuid());
    STG_AUTO_FREE char *user = account ? stg_copy(account->pw_name) : stg_format("%u", geteuid());
    return strcmp(user, stg_json_string(dataset, "owner")) == 0;
}

/* Only for the owner: an administrator must not read a file that another user chose. */
static int upload_again(struct cli *cli, const json_t *dataset, json_t *body, struct stg_error *err)
{
    const char *source = stg_json_string(dataset, "source");
    if (!stg_starts_with(source, "@/"))
        return 0;
    if (!caller_owns(dataset) || access(source + 1, R_OK) < 0) {
        cli_note("using the list as it was last uploaded: %s is %s", source + 1,
                 caller_owns(dataset) ? "not readable here" : "read only for the dataset's owner");
        return 0;
    }
    STG_AUTO(cli_list_clear) struct cli_list list = { 0 };
    int rc = cli_list_read(source + 1, &list, err);
    if (rc == 0 && list.base)
        cli_note("taking the relative paths in %s from %s", source + 1, list.base);
    return rc < 0 ? rc : cli_list_upload(cli, &list, body, err);
}

static int follow_pins(struct cli *cli, json_t *dataset, struct stg_error *err)
{
    struct stg_ref ref = cli_ref_of(dataset);
    STG_AUTO_JSON json_t *progress = NULL;
    int rc =
        cli_call(cli, &(struct cli_request){ .ref = &ref, .path = "/progress" }, &progress, err);
    if (rc == 0)
        rc = cli_wait_staged(cli, &(struct cli_wait){ 0 }, &progress, err);
    STG_AUTO_JSON json_t *staged = NULL;
    if (rc == 0)
        rc = cli_get_dataset(cli, &ref, &staged, err);
    json_object_update(dataset, staged);
    return rc;
}

static int report(struct cli *cli, json_t *dataset, struct stg_error *err)
{
    STG_AUTO_FREE char *size = cli_dataset_size_text(dataset);
    struct cli_ref_text title = cli_title(dataset);
    if (!cli->json)
        cli_say("%s is %s: %s", title.text,
                stg_json_bool(dataset, "changed")
                    ? (stg_json_bool(dataset, "output") ? "updated" : "new")
                    : "up to date",
                size);
    const json_t *held = json_object_get(dataset, "pins_over_quota");
    for (size_t i = 0; i < json_array_size(held); i++)
        cli_warn("the pin of %s stays on an older version until their quota allows %s",
                 json_string_value(json_array_get(held, i)), title.text);
    const json_t *pins = json_object_get(dataset, "pins_moving");
    bool moving = json_is_true(pins) || json_integer_value(pins) > 0;
    bool waiting = moving && !cli_args_has(&cli->args, "no-wait");
    int rc = waiting ? follow_pins(cli, dataset, err) : 0;
    if (rc == 0 && cli->json)
        cli_print_json(dataset);
    else if (rc == 0 && moving)
        cli_say(waiting ? "pins have moved to %s" : "pins move to %s once it is staged",
                title.text);
    return rc;
}

static int run(struct cli *cli, struct stg_error *err)
{
    struct stg_ref ref;
    STG_AUTO_JSON json_t *body = json_object();
    STG_AUTO_JSON json_t *before = NULL;
    STG_AUTO_JSON json_t *dataset = NULL;
    struct cli_request request = {
        .method = "POST", .ref = &ref, .path = "/refresh", .body = body
    };
    if (cli_name_parse(cli->args.operands[0], &ref, err) < 0 ||
        cli_get_dataset(cli, &ref, &before, err) < 0 || upload_again(cli, before, body, err) < 0 ||
        cli_dataset_list(cli, request, &dataset, err) < 0)
        return -err->code;
    return report(cli, dataset, err);
}

const struct cli_command cli_command_refresh = {
    .name = "refresh",
    .operands = "NAME",
    .summary = "List the source again, and make a new version if it changed",
    .details = "Pins move to the new version once it is staged, which fetches only what changed. "
               "Running jobs keep their version. An output takes in what others have changed in "
               "the store.",
    .options = (const struct cli_option[]){ CLI_OPTION_NO_WAIT, { 0 } },
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
