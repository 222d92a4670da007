/* space.h - reserving and releasing space, one entry of a version at a time.
 *
 * A version's reserved entries are always its first ones, so a part that is kept stays the same
 * part. Nothing here touches a version that is claimed, unless told to release it. */
#pragma once

#include "catalog/ledger.h"

#define STG_BATCH 4096 /* objects in one transaction, between which requests are served */

/* The state of one batch. Start it as { catalog }. */
struct stg_batch {
    struct stg_catalog *catalog;
    bool spare_staging; /* leaves alone unclaimed versions that are still being staged */
    int64_t rank; /* of the job that room is made for, which may displace farther ones; or 0 */
    int done;
    int64_t victim;
};

static inline bool stg_batch_full(const struct stg_batch *batch)
{
    return batch->done >= STG_BATCH;
}

/* stg_ledger_load, counted against the batch. */
struct stg_record *stg_batch_load(struct stg_batch *batch, int64_t object);

int64_t stg_space_object(struct stg_catalog *catalog, int64_t version, int64_t entry); /* or 0 */

/* Reserves entry, which must be the first that is not. Changes nothing unless it fits. */
enum stg_fit stg_space_reserve(struct stg_batch *batch, int64_t version, int64_t entry);

/* Releases the last reserved entry. False if there is none. */
bool stg_space_release(struct stg_batch *batch, int64_t version);

/* Releases one entry of the version that should go first. False if all must stay. */
bool stg_space_trim(struct stg_batch *batch);

/* Places an object again, evicting for it if need be. False if the batch filled up first. */
bool stg_space_settle(struct stg_batch *batch, int64_t object);

/* The further bytes that the version's first entries would take with this many copies. */
uint64_t stg_space_needed(struct stg_catalog *catalog, int64_t version, int64_t entries,
                          int copies);

/* What evicting all that is neither claimed nor shared with this version would free. */
uint64_t stg_space_evictable(struct stg_catalog *catalog, int64_t version, int64_t rank);

/* What one set of copies of all claimed data takes. */
uint64_t stg_space_claimed(struct stg_catalog *catalog);
