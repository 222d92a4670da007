/* table.h - columns that line up. */
#pragma once

#include "shardstage/config.h"

#include <stdio.h>

#define CLI_TABLE_COLUMNS_MAX 12

/* Start it with the titles; one that begins with '>' aligns its column on the right. */
struct cli_table {
    const char *titles[CLI_TABLE_COLUMNS_MAX];
    struct stg_strings cells;
};

/* Adds the next cell, row by row. Control characters are escaped, and an empty cell shows "-". */
void cli_table_add(struct cli_table *table, const char *fmt, ...)
    __attribute__((format(printf, 2, 3)));

/* Prints the table and frees its cells. */
void cli_table_finish(struct cli_table *table, FILE *out);
