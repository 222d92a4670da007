/* select.h - which of a version's files are its shards. */
#pragma once

#include "cli.h"

#include "shardstage/manifest.h"

struct cli_shards {
    struct stg_manifest *manifest;
    uint32_t *entries; /* rising */
    uint32_t count;
};

/* Goes by the verdicts once every file has one, and until then by names, so that ranks that ask at
 * different moments of staging get the same. only_good leaves out files that have an error. Clear
 * *out either way. */
int cli_shards_select(struct cli *cli, const json_t *dataset, bool only_good,
                      struct cli_shards *out, struct stg_error *err);
void cli_shards_clear(struct cli_shards *shards);
