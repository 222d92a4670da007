/* version.h - one version as a reader needs it: its folder, its files and where they are. */
#pragma once

#include "cli.h"

#include "shardstage/hints.h"
#include "shardstage/manifest.h"

#define CLI_OPTION_DIRECT                                                                          \
    {                                                                                              \
        "direct", NULL, "use links to the cache's files in place of the mount", false              \
    }

/* The frozen path of the version that dataset describes, for the caller to free. Warns if nothing
 * is mounted there. */
int cli_version_path(struct cli *cli, const json_t *dataset, char **path, struct stg_error *err);

int cli_version_manifest(struct cli *cli, const struct stg_ref *ref, struct stg_manifest **out,
                         struct stg_error *err);
int cli_version_hints(struct cli *cli, const struct stg_ref *ref, struct stg_hints **out,
                      struct stg_error *err);
