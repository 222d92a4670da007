/* scan.h - checking one file after another, with progress on stderr. */
#pragma once

#include "meter.h"

#include "shardstage/shard.h"

/* Start it zeroed but for label and total_bytes. */
struct cli_scan {
    const char *label;
    int64_t total_bytes;
    int64_t done_bytes;
    struct cli_meter meter;
    int64_t next_line_ms;
    char *info_path; /* of the dataset_info.json that was last looked for */
    struct stg_shard_counts *counts;
};

void cli_scan_clear(struct cli_scan *scan);

/* Holds a TFRecord file to the dataset_info.json beside it, too. observer may be NULL. */
int cli_scan_file(struct cli_scan *scan, const char *path,
                  const struct stg_shard_observer *observer, struct stg_shard_result *out,
                  struct stg_error *err);

/* Counts so many bytes as done, and shows the progress if it is time to. */
void cli_scan_advance(struct cli_scan *scan, uint64_t bytes);
