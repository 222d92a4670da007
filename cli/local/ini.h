/* ini.h - editing the text of a configuration file, keeping its comments and order. No I/O.
 *
 * It judges nothing: stg_config_load does. A section is named as in the file: "store default". */
#pragma once

#include "shardstage/config.h"

struct cli_ini_line {
    char *text;
    char *section; /* that the line is in or opens; "" before the first */
    char *key;     /* NULL for a heading, a comment or a blank line */
    char *value;
};

/* Start it zeroed. */
struct cli_ini {
    struct cli_ini_line *lines;
    size_t count;
};

void cli_ini_parse(struct cli_ini *ini, const char *text);
void cli_ini_clear(struct cli_ini *ini);
char *cli_ini_text(const struct cli_ini *ini); /* for the caller to free */

bool cli_ini_has_section(const struct cli_ini *ini, const char *section);
/* The index-th value of a key, or NULL. Good until the next change. */
const char *cli_ini_get(const struct cli_ini *ini, const char *section, const char *key,
                        size_t index);

/* False for a value that no line can hold, even in quotes. Ask before adding one. */
bool cli_ini_can_hold(const char *value);

/* These add the section if it is missing. */
void cli_ini_add_section(struct cli_ini *ini, const char *section);
void cli_ini_add(struct cli_ini *ini, const char *section, const char *key, const char *value);
void cli_ini_set(struct cli_ini *ini, const char *section, const char *key, const char *value);

/* Removes a key, or with NULL the whole section. */
void cli_ini_remove(struct cli_ini *ini, const char *section, const char *key);
