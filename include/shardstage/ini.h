/* ini.h - INI text, line by line, as people save it.
 *
 * It takes a UTF-8 byte order mark, CRLF, blank lines, indentation, and comments that start with
 * ';' or '#' at the start of a line or after white space. A value in double quotes is literal. */
#pragma once

#include "shardstage/error.h"

#include <stddef.h>

struct stg_ini_line {
    unsigned number;
    const char *section; /* "" before the first */
    const char *key;     /* NULL for the line that opens a section */
    const char *value;
};

typedef int (*stg_ini_visitor)(void *context, const struct stg_ini_line *line,
                               struct stg_error *err);

/* Stops at the first failure, whose cause it prefixes with "label:LINE". */
int stg_ini_parse(const char *label, const char *text, size_t size, stg_ini_visitor visit,
                  void *context, struct stg_error *err);
