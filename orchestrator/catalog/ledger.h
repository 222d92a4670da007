/* ledger.h - reads one object's placement from the catalog and writes it back.
 *
 * This is the only code that changes what is reserved on a drive, an object's status or the
 * tallies of a version, so those always agree. There is one record, which each load replaces. */
#pragma once

#include "catalog/verdicts.h"

/* A file, in some version, that is this object. */
struct stg_member {
    int64_t version;
    int64_t entry;
    bool reserved;
    bool was_reserved;
    bool expected; /* an admission under way will come to it */
    bool checked;
    enum stg_layout layout;
    int copies;
    int64_t priority;
    int64_t user;
    uint64_t version_bytes;
};

struct stg_record {
    int64_t object;
    struct stg_id hash;
    enum stg_judgement judgement;
    struct stg_placement placement;
    struct stg_member *members;
    size_t member_count;
    const char *error; /* borrowed JSON, for a holding that has just failed */

    struct stg_placement loaded;
    size_t holding_room;
    size_t member_room;
    bool tagged;
    bool has_finds;
};

void stg_record_free(struct stg_record *record);

/* The number of the object with this hash, if it was ever placed; or 0. */
int64_t stg_ledger_find(struct stg_catalog *catalog, const struct stg_id *hash);

struct stg_record *stg_ledger_load(struct stg_catalog *catalog, int64_t object); /* or NULL */
/* Applies what the members ask for. It writes nothing, so the caller may give up. */
enum stg_fit stg_ledger_place(struct stg_catalog *catalog, struct stg_record *record);
void stg_ledger_save(struct stg_catalog *catalog, struct stg_record *record);
/* Places what it can, and saves. */
void stg_ledger_settle(struct stg_catalog *catalog, struct stg_record *record);

/* Deletes the object if no version names it and no node holds it. */
void stg_ledger_forget(struct stg_catalog *catalog, int64_t object);

void stg_record_reserve(struct stg_record *record, int64_t version, int64_t entry, bool reserved);
