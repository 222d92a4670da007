/* tallies.h - the sums over each version's files. Changes gather in memory until they are read or
 * committed, since a batch of thousands of objects touches only a few of the rows. */
#pragma once

#include "catalog/catalog.h"

struct stg_tally {
    int64_t version;
    bool reserved;
    enum stg_status status;
    uint64_t bytes;
    uint64_t cached_bytes;
};

struct stg_tallies *stg_tallies_new(void); /* for free() */

/* Counts one file in (files is 1) or out (-1). */
void stg_tallies_add(struct stg_catalog *catalog, const struct stg_tally *tally, int files);
/* Notes that the version's placement hints are out of date. */
void stg_tallies_moved(struct stg_catalog *catalog, int64_t version);

void stg_tallies_flush(struct stg_catalog *catalog);
void stg_tallies_discard(struct stg_catalog *catalog);

struct stg_sums stg_tallies_sum(struct stg_catalog *catalog, int64_t version);
bool stg_tallies_failing(struct stg_catalog *catalog, int64_t version); /* any of its objects */
