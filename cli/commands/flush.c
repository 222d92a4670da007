#include "outputs/flushing.h"

#include <signal.h>

/* "a/b/", as the orchestrator compares it with paths. NULL on failure. */
static char *folder_within(const char *text, struct stg_error *err)
{
    STG_AUTO_FREE char *copy = stg_copy(text);
    STG_AUTO_FREE char *folder = stg_copy("");
    STG_AUTO_FREE char *utf8 = stg_text_utf8(text);
    for (char *rest = copy; rest;) {
        const char *name = strsep(&rest, "/");
        if (strcmp(name, "..") == 0 || strcmp(utf8, text) != 0) {
            stg_error_set(err, EINVAL, "flush a folder above it", "'%s' has .. or is not UTF-8",
                          text);
            return NULL;
        }
        STG_AUTO_FREE char *before = folder;
        bool named = *name && strcmp(name, ".") != 0;
        folder = stg_format("%s%s%s", before, named ? name : "", named ? "/" : "");
    }
    return STG_TAKE(folder);
}

static int run(struct cli *cli, struct stg_error *err)
{
    struct stg_ref ref;
    STG_AUTO_FREE char *operand = stg_copy(cli->args.operands[0]);
    char *under = operand;
    STG_AUTO(cli_flush_clear)
    struct cli_flush flush = { .name = ref.name,
                               .overwrite = cli_args_has(&cli->args, "overwrite"),
                               .limited = cli_args_has(&cli->args, "timeout") };
    if (cli_name_parse(strsep(&under, "/"), &ref, err) < 0 ||
        cli_args_duration(&cli->args, "timeout", &flush.timeout_ms, err) < 0)
        return -EINVAL;
    STG_AUTO_FREE char *folder = under ? folder_within(under, err) : NULL;
    if (under && !folder)
        return -EINVAL;
    flush.under = folder;
    cli_catch(SIGINT);
    int rc = cli_flush_wait(cli, &flush, err);
    if (cli->json && flush.reply)
        cli_print_json(flush.reply);
    if (rc < 0)
        return rc;
    if (!stg_json_bool(flush.reply, "found"))
        return stg_fail(err, ENOENT, "name a folder, or the whole output", "%s has no folder %s",
                        ref.name, folder);
    if (!cli->json)
        cli_say("%s is in the store", cli->args.operands[0]);
    if (stg_json_int(flush.reply, "open_files") > 0)
        cli_warn("%s still open for writing will be uploaded once closed",
                 cli_count_text(stg_json_int(flush.reply, "open_files"), "file").text);
    return 0;
}

const struct cli_command cli_command_flush = {
    .name = "flush",
    .operands = "NAME[/FOLDER]",
    .summary = "Wait until the store has every closed file of an output",
    .details =
        "Renames and deletes count too; what is closed after flush starts does not. It exits "
        "with 0 only when the store has it all. Uploading goes on without it.",
    .options =
        (const struct cli_option[]){
            { "timeout", "DURATION", "give up after this long, with exit status 7", false },
            { "overwrite", NULL, "replace objects that someone else has changed", false },
            { 0 },
        },
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
