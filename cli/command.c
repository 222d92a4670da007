#include "command.h"

#include "shardstage/scope.h"
#include "shardstage/text.h"

#include <errno.h>
#include <string.h>

#define CLI_ROW(name, heading) { &cli_command_##name, heading },
const struct cli_command_row cli_commands[] = { CLI_COMMANDS(CLI_ROW){ NULL, NULL } };

const struct cli_option cli_global_options[] = {
    { "config", "FILE", "read this configuration file", false },
    { "json", NULL, "print the result as JSON", false },
    { "help", NULL, "print this help", false },
    { "version", NULL, "print the version", false },
    { 0 },
};

/* What other tools call the same thing, which no edit distance would find. */
static const struct {
    const char *word;
    const char *command;
} synonyms[] = {
    { "list", "ls" },      { "remove", "rm" },      { "delete", "rm" },    { "start", "up" },
    { "mount", "up" },     { "stop", "down" },      { "info", "show" },    { "umount", "down" },
    { "warmup", "stage" }, { "prefetch", "stage" }, { "sync", "refresh" }, { "exec", "run" },
    { "upload", "flush" },
};

const struct cli_option *cli_option_at(const struct cli_command *command, size_t index)
{
    const struct cli_option *lists[] = {
        command ? command->options : NULL,
        command ? command->shared_options : NULL,
        cli_global_options,
    };
    for (size_t i = 0; i < STG_COUNT(lists); i++)
        for (const struct cli_option *option = lists[i]; option && option->name; option++)
            if (index-- == 0)
                return option;
    return NULL;
}

int cli_command_find(const char *name, const struct cli_command **out, struct stg_error *err)
{
    struct stg_suggestion suggestion = { .word = name };
    for (const struct cli_command_row *row = cli_commands; row->command; row++) {
        if (strcmp(row->command->name, name) == 0) {
            *out = row->command;
            return 0;
        }
        stg_suggestion_offer(&suggestion, row->command->name);
    }
    const char *best = suggestion.best;
    for (size_t i = 0; i < STG_COUNT(synonyms); i++)
        if (strcmp(synonyms[i].word, name) == 0)
            best = synonyms[i].command;
    stg_error_set(err, EINVAL, "`shardstage --help` lists the commands", "unknown command '%s'",
                  name);
    if (best[0])
        stg_error_advise(err, "did you mean `shardstage %s`?", best);
    return -EINVAL;
}
