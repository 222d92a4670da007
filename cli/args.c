#include "args.h"

#include "shardstage/text.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static int advise_help(const struct cli_command *command, struct stg_error *err)
{
    if (command)
        stg_error_advise(err, "see `shardstage %s --help`", command->name);
    else
        stg_error_advise(err, "a command's own options follow its name; see `shardstage --help`");
    return -EINVAL;
}

static const struct cli_option *find_option(const struct cli_command *command, const char *word,
                                            struct stg_error *err)
{
    STG_AUTO_FREE char *typed = stg_format("%.*s", (int)strcspn(word, "="), word);
    const char *name = strcmp(typed, "-h") == 0 ? "help" : typed + strspn(typed, "-");
    bool well_formed = name == typed + 2 || strcmp(typed, "-h") == 0;
    struct stg_suggestion suggestion = { .word = name };
    const char *longer = NULL;
    const struct cli_option *option;
    for (size_t i = 0; (option = cli_option_at(command, i)); i++) {
        if (well_formed && strcmp(option->name, name) == 0)
            return option;
        if (!longer && name[0] && stg_starts_with(option->name, name))
            longer = option->name;
        stg_suggestion_offer(&suggestion, option->name);
    }
    stg_error_set(err, EINVAL, NULL, "unknown option %s", typed);
    advise_help(command, err);
    if (longer || suggestion.best[0])
        stg_error_advise(err, "did you mean --%s?", longer ? longer : suggestion.best);
    return NULL;
}

/* Returns how many words the option at words[0] took. */
static int take_option(struct cli_args *args, char **words, struct stg_error *err)
{
    const struct cli_option *option = find_option(args->command, words[0], err);
    if (!option && args->command && args->command->takes_program && args->operand_count > 1)
        return stg_error_advise(err, "put -- before the command to run");
    if (!option)
        return -EINVAL;
    const char *equals = strchr(words[0], '=');
    const char *value = equals ? equals + 1 : "";
    bool separate = option->value && !equals && words[1] && !stg_starts_with(words[1], "--");
    if (separate)
        value = words[1];
    if (option->value && !value[0])
        return stg_fail(err, EINVAL, NULL, "--%s needs a value: --%s %s", option->name,
                        option->name, option->value);
    if (!option->value && equals)
        return stg_fail(err, EINVAL, NULL, "--%s takes no value", option->name);
    args->given[args->given_count++] = (struct cli_given){ option, value };
    return separate ? 2 : 1;
}

static int take_word(struct cli_args *args, const char *word, struct stg_error *err)
{
    if (args->command)
        args->operands[args->operand_count++] = word;
    else if (strcmp(word, "help") == 0)
        args->help = true;
    else if (cli_command_find(word, &args->command, err) < 0)
        return -EINVAL;
    return 1;
}

static int check_operands(const struct cli_args *args, struct stg_error *err)
{
    const struct cli_command *command = args->command;
    char usage[160];
    snprintf(usage, sizeof usage, "usage: shardstage %s%s%s", command->name,
             command->operands ? " " : "", command->operands ? command->operands : "");
    bool takes_source = command->operands && strstr(command->operands, "SOURCE");
    if (takes_source && args->operand_count > 0 && strchr(args->operands[0], '/'))
        return stg_fail(err, EINVAL, usage, "a name for the dataset comes before its source '%s'",
                        args->operands[0]);
    if (args->operand_count < command->min_operands)
        return stg_fail(err, EINVAL, usage, "too few arguments for %s", command->name);
    if (command->takes_program && !(args->program && args->program[0]))
        return stg_fail(err, EINVAL, usage, "%s needs -- and then a command", command->name);
    if (args->operand_count <= command->max_operands)
        return 0;
    return stg_fail(err, EINVAL,
                    takes_source ? "put a pattern in quotes, or the shell expands it" : usage,
                    "unexpected argument '%s'", args->operands[command->max_operands]);
}

int cli_args_parse(int argc, char **argv, struct cli_args *out, struct stg_error *err)
{
    *out = (struct cli_args){
        .given = stg_alloc((size_t)argc + 1, sizeof *out->given),
        .operands = stg_alloc((size_t)argc + 2, sizeof *out->operands),
    };
    bool options_ended = false;
    for (int i = 1, taken; i < argc && !out->program; i += taken) {
        taken = 1;
        if (options_ended || argv[i][0] != '-' || !argv[i][1])
            taken = take_word(out, argv[i], err);
        else if (strcmp(argv[i], "--") != 0)
            taken = take_option(out, &argv[i], err);
        else if (out->command && out->command->takes_program)
            out->program = &argv[i + 1];
        else
            options_ended = true;
        if (taken < 0)
            return taken;
    }
    out->help |= cli_args_has(out, "help");
    if (!out->command || out->help || cli_args_has(out, "version"))
        return 0;
    return check_operands(out, err);
}

void cli_args_clear(struct cli_args *args)
{
    free(args->given);
    free((void *)args->operands);
    *args = (struct cli_args){ 0 };
}

const char *cli_args_nth(const struct cli_args *args, const char *name, size_t index)
{
    for (size_t i = 0; i < args->given_count; i++)
        if (strcmp(args->given[i].option->name, name) == 0 && index-- == 0)
            return args->given[i].value;
    return NULL;
}

const char *cli_args_value(const struct cli_args *args, const char *name)
{
    for (size_t i = args->given_count; i > 0; i--)
        if (strcmp(args->given[i - 1].option->name, name) == 0)
            return args->given[i - 1].value;
    return NULL;
}

bool cli_args_has(const struct cli_args *args, const char *name)
{
    return cli_args_value(args, name) != NULL;
}

int cli_args_number(const struct cli_args *args, const char *name, int64_t min, int64_t max,
                    int64_t *out, struct stg_error *err)
{
    const char *text = cli_args_value(args, name);
    if (text && stg_number_parse(text, min, max, out, err) < 0)
        return stg_error_wrap(err, "--%s", name);
    return 0;
}

int cli_args_duration(const struct cli_args *args, const char *name, int64_t *out_ms,
                      struct stg_error *err)
{
    const char *text = cli_args_value(args, name);
    if (text && stg_duration_parse(text, out_ms, err) < 0)
        return stg_error_wrap(err, "--%s", name);
    return 0;
}

int cli_args_size(const struct cli_args *args, const char *name, uint64_t *out_bytes,
                  struct stg_error *err)
{
    const char *text = cli_args_value(args, name);
    if (text && stg_size_parse(text, out_bytes, err) < 0)
        return stg_error_wrap(err, "--%s", name);
    return 0;
}

int cli_choose(const char *what, const char *word, const char *const *choices,
               struct stg_error *err)
{
    stg_error_set(err, EINVAL, "use", "unknown %s '%s'", what, word);
    for (int i = 0; choices[i]; i++) {
        if (strcmp(choices[i], word) == 0)
            return i;
        const char *joint = i == 0 ? "" : choices[i + 1] ? "," : " or";
        STG_AUTO_FREE char *so_far = stg_copy(err->remedy);
        stg_error_advise(err, "%s%s %s", so_far, joint, choices[i]);
    }
    return -EINVAL;
}
