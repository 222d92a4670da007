/* output.h - writable datasets in the catalog: their rows, their clock and their notes.
 *
 * An output is a row of `datasets` with no versions, which gives it a name and its sharing, and a
 * row of `outputs`, whose id is the number of its root inode. Everything in this folder runs inside
 * a transaction, and all but the routes and the driver take the time from `now_ms`. */
#pragma once

#include "catalog/datasets.h"

#define STG_OUTPUT_BATCH 1024 /* rows in one transaction of background work */

struct stg_outputs {
    struct stg_catalog *catalog;
    struct stg_db *db;
    int64_t now_ms; /* since the epoch */
    int64_t started_ms;
    int64_t settle_ms;
    int64_t lease_ms;
    bool listing; /* a prefix may be being listed, so deletes are remembered */

    int64_t last_stamp;
    uint64_t roster_digest;
    int64_t reviewed; /* the last blob that a review of all dirty ones has seen; -1 if none runs */
};

enum stg_output_state {
    STG_OUTPUT_LISTING, /* being added */
    STG_OUTPUT_LIVE,
    STG_OUTPUT_REMOVED, /* its rows are being swept */
    STG_OUTPUT_GONE,    /* only this row is left, so that no node brings it back */
};

struct stg_output {
    int64_t id;
    struct stg_dataset dataset; /* its scope is the prefix's URL, which ends in '/' */
    int64_t created_ms;
    int64_t flushed; /* what has this stamp or an earlier one is due at once */
};

#define STG_AUTO_OUTPUT STG_AUTO(stg_output_clear) struct stg_output
void stg_output_clear(struct stg_output *output);

int64_t stg_output_find(struct stg_db *db, const char *name);                          /* or 0 */
bool stg_output_load(struct stg_outputs *outputs, int64_t id, struct stg_output *out); /* if live */

/* Makes the row and the root folder, with a new id in place of 0. Returns the id. */
int64_t stg_output_create(struct stg_outputs *outputs, int64_t id, const struct stg_person *owner);
void stg_output_publish(struct stg_outputs *outputs, int64_t id, struct stg_dataset *dataset);
/* The live output whose prefix holds this one or lies inside it, or 0. */
int64_t stg_output_overlapping(struct stg_outputs *outputs, const struct stg_dataset *dataset);

/* Microseconds since the epoch, and always above the last. Stamps order changes, and number inodes
 * and orders, so that not even a catalog from a backup uses a number twice. */
int64_t stg_outputs_stamp(struct stg_outputs *outputs);
int64_t stg_outputs_new_ino(struct stg_outputs *outputs);
/* Random, but for the stamp in its last bytes. */
struct stg_id stg_outputs_new_blob_id(struct stg_outputs *outputs);
int64_t stg_blob_id_stamp(const struct stg_id *id);

enum stg_note { STG_NOTE_SKIPPED, STG_NOTE_WARNING };

/* What `show` lists about a path. An output keeps its latest 1,000 of each kind. */
void stg_output_note(struct stg_outputs *outputs, int64_t output, enum stg_note kind,
                     const char *path, const char *message);

/* Has the background look at outputs soon, and those who wait for a flush. */
static inline void stg_outputs_changed(struct stg_outputs *outputs)
{
    outputs->catalog->changes |= STG_CHANGED_OUTPUTS;
}
