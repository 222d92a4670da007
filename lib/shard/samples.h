/* samples.h - groups a tar's members into samples, as the webdataset library does. */
#pragma once

#include "shard/findings.h"
#include "shard/hash_set.h"

struct stg_sample {
    char *key; /* NULL when there is no sample */
    uint64_t offset;
    uint64_t signature; /* the sum of its fields' hashes */
    uint32_t listed;    /* which of the result's fields it has */
    bool is_dropped;
};

/* Start it zeroed. */
struct stg_samples {
    struct stg_sample open;
    struct stg_sample first;
    struct stg_sample first_odd; /* the first whose fields are not those of the first */
    uint64_t odd_count;
    struct stg_hash_set fields; /* of the open sample */
    struct stg_hash_set keys;
    uint64_t listed_hashes[STG_SHARD_FIELDS_MAX];
};

/* Takes a regular file whose payload is whole, and sets its key_length and starts_sample. */
void stg_samples_add(struct stg_samples *samples, struct stg_shard_member *member,
                     struct stg_shard_result *result);

/* Counts the open sample. The library does so when it takes the tar to be over, not if it fails. */
void stg_samples_close(struct stg_samples *samples, struct stg_shard_result *result);

/* Warns of what can be seen only when all samples are known. */
void stg_samples_review(const struct stg_samples *samples, struct stg_shard_result *result);
void stg_samples_clear(struct stg_samples *samples);
