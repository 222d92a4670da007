/* args.h - a command line, checked against the tables of command.h. No I/O.
 *
 * Options may come anywhere, as --name VALUE or --name=VALUE; a command's own follow its name.
 * The strings are borrowed from argv. */
#pragma once

#include "command.h"

#include "shardstage/config.h"

struct cli_given {
    const struct cli_option *option;
    const char *value; /* "" for a switch */
};

struct cli_args {
    const struct cli_command *command; /* NULL when none was named */
    bool help;
    struct cli_given *given;
    size_t given_count;
    const char **operands; /* ends with NULL */
    size_t operand_count;
    char **program; /* the words after "--", for a command that takes them */
};

/* Fails with EINVAL. The caller clears *out either way. */
int cli_args_parse(int argc, char **argv, struct cli_args *out, struct stg_error *err);
void cli_args_clear(struct cli_args *args);

/* An option's value, or NULL if it was not given. */
const char *cli_args_value(const struct cli_args *args, const char *name);
const char *cli_args_nth(const struct cli_args *args, const char *name, size_t index);
bool cli_args_has(const struct cli_args *args, const char *name);

/* These leave *out alone when the option was not given, and name it when its value is bad. */
int cli_args_number(const struct cli_args *args, const char *name, int64_t min, int64_t max,
                    int64_t *out, struct stg_error *err);
int cli_args_duration(const struct cli_args *args, const char *name, int64_t *out_ms,
                      struct stg_error *err);
int cli_args_size(const struct cli_args *args, const char *name, uint64_t *out_bytes,
                  struct stg_error *err);

/* The index of word in choices, which ends with NULL; or EINVAL, calling the word a `what`. */
int cli_choose(const char *what, const char *word, const char *const *choices,
               struct stg_error *err);
