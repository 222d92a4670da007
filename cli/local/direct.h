/* direct.h - DIR/direct/NAME@N, a folder of links to the cache's own files, for reading without
 * FUSE.
 *
 * The folder appears whole, and from then on links are replaced one by one, so that a program that
 * is inside it is not disturbed. */
#pragma once

#include "cli.h"

/* Whether to use links for this dataset: --direct was given, FUSE is missing, or the job does. */
bool cli_direct_wanted(const struct cli *cli, const char *name);

/* Fails unless this configuration and this user can have links at all. */
int cli_direct_possible(const struct cli *cli, struct stg_error *err);

/* Makes or updates the folder of a claimed dataset, waiting for it to be staged. */
int cli_direct_build(struct cli *cli, const json_t *dataset, char **path, struct stg_error *err);

/* Removes the folders of ref's versions that are gone or unclaimed. Failure is only a warning. */
void cli_direct_prune(struct cli *cli, const struct stg_ref *ref);
