/* site.h - the settings that a site has made itself, in slurm.conf or a file of the same syntax. */
#pragma once

#include "shardstage/config.h"

/* Adds each KEY=VALUE of dir/name and of the files that it includes, but for the file named
 * except. Returns whether that one is included. A file that can't be read has no settings. */
bool cli_site_read(const char *dir, const char *name, const char *except, struct stg_strings *out);

/* The last value of a key, whatever its case, or NULL. */
const char *cli_site_get(const struct stg_strings *settings, const char *key);

/* Whether a list such as "Alloc,X11", which may be NULL, has an item, whatever its case. */
bool cli_site_lists(const char *list, const char *item);
