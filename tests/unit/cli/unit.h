/* unit.h - what the command's unit tests share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "cli.h"

#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        if (!strstr(text, part))                                                                   \
            fail_msg("\"%s\" lacks \"%s\"", text, part);                                           \
    } while (0)

/* Parses "shardstage WORD...". The words live as long as the enclosing block. */
#define PARSE(args, err, ...) parse_words((char *[]){ "shardstage", __VA_ARGS__, NULL }, args, err)

static inline int parse_words(char **words, struct cli_args *args, struct stg_error *err)
{
    int count = 0;
    while (words[count])
        count++;
    cli_args_clear(args);
    return cli_args_parse(count, words, args, err);
}
