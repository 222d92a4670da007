/* report.h - what `check` prints, file by file, so that memory does not grow with their number. */
#pragma once

#include "shardstage/shard.h"

/* Start it zeroed but for json and strict. */
struct cli_report {
    bool json;
    bool strict; /* warnings count as errors */
    int64_t files, shards, samples, damaged, warned;
};

/* As text, a raw file gets a line only if it was asked for by name. */
void cli_report_add(struct cli_report *report, const char *file, struct stg_shard_result *result,
                    bool by_name);

/* Ends the output. EBADMSG if a file has an error. */
int cli_report_finish(const struct cli_report *report, struct stg_error *err);
