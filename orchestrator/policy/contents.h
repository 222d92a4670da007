/* contents.h - what the verdicts on a version's files add up to, and what that means for training.
 */
#pragma once

#include "shardstage/config.h"
#include "shardstage/shard.h"

#define STG_FORMATS (STG_SHARD_TFRECORD + 1)
#define STG_READERS_DEFAULT 8 /* one for each GPU of a usual host */

/* The files of one format. */
struct stg_stock {
    int64_t files;
    int64_t bytes;
    int64_t samples;
    int64_t damaged_files;
    int64_t empty_files; /* of those that are not damaged */
    int64_t least_bytes;
    int64_t most_bytes;
    int64_t most_samples;
};

struct stg_contents {
    int64_t files; /* with a verdict or without */
    int64_t bytes;
    bool declared; /* the format is the dataset's own setting, and not a guess from names */
    enum stg_shard_format named_format;
    struct stg_stock stocks[STG_FORMATS];
};

/* RAW for a name that is none of the three. */
enum stg_shard_format stg_format_parse(const char *name);

int64_t stg_contents_checked_files(const struct stg_contents *contents);
int64_t stg_contents_damaged_files(const struct stg_contents *contents);

/* The declared format; else the one that most bytes of shards have; else what the names suggest,
 * until every file has turned out to be sound and no shard. */
enum stg_shard_format stg_contents_format(const struct stg_contents *contents);

/* Adds a sentence for each thing that would hurt training with that many loader processes. */
void stg_contents_warn(const struct stg_contents *contents, int64_t readers,
                       struct stg_strings *warnings);
