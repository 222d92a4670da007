/* standing.h - a version's state, from the sums over its files, and which version to evict. */
#pragma once

#include "policy/placement.h"

struct stg_sums {
    int64_t files[STG_STATUSES]; /* of those that have space reserved */
    uint64_t bytes;
    uint64_t cached_bytes;
    uint64_t reserved_bytes;
    uint64_t staged_bytes;    /* cached and reserved */
    uint64_t unchecked_bytes; /* that a verify has still to read */
    int64_t unjudged_files;   /* these two are 0 unless its shards are checked */
    int64_t damaged_files;
    bool settling; /* its placement is being changed */
    bool behind;   /* one that its user asked for earlier is being staged */
};

struct stg_standing {
    const char *state;
    bool done;    /* there is nothing to wait for */
    bool failed;  /* and not all is staged */
    bool stalled; /* only a node or free space can move it on */
};

struct stg_standing stg_standing_of(const struct stg_sums *sums);

/* A version that has space reserved and that may be evicted. */
struct stg_candidate {
    int64_t version;
    bool superseded;
    bool staging;
    int64_t used_ms;
    int64_t rank; /* of the nearest job that waits for it, or 0 */
};

/* Superseded versions go first, those being staged last, and otherwise the least recently used.
 * What jobs wait for goes after all that, the farthest job's first. */
bool stg_evicts_before(const struct stg_candidate *one, const struct stg_candidate *other);
