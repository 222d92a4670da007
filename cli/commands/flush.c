#include "outputs/flushing.h"

#include <signal.h>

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
    while (under && *under && under[strlen(under) - 1] == '/')
        under[strlen(under) - 1] = '\0';
    STG_AUTO_FREE char *encoded = under && *under ? stg_percent_encode(under, "/") : NULL;
    flush.under = encoded;
    cli_catch(SIGINT);
    int rc = cli_flush_wait(cli, &flush, err);
    if (cli->json && flush.reply)
        cli_print_json(flush.reply);
    if (rc < 0)
        return rc;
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
