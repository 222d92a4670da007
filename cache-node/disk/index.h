/* index.h - one drive's record of its complete stripes and their checksums, in SQLite.
 *
 * Any thread may look things up, without waiting for a commit. Changes are made by one thread at
 * a time, between stg_index_begin and stg_index_commit. The first failure among them is kept and
 * reported by the commit, which then changes nothing. A full disk is ENOSPC. */
#pragma once

#include "shardstage/error.h"
#include "shardstage/object.h"

/* An object has a record while it has a complete stripe. */
struct stg_record {
    struct stg_id id;
    uint64_t size;
    uint32_t stripe_size;
    uint64_t slots; /* those whose every stripe is complete */
    uint64_t bytes; /* of all complete stripes */
    bool sealed;    /* it has been whole, so the kernel may be reading its file without us */
};

static inline bool stg_record_whole(const struct stg_record *record)
{
    return record->bytes == record->size;
}

struct stg_index;

int stg_index_open(const char *path, struct stg_index **out, struct stg_error *err);
void stg_index_close(struct stg_index *index); /* accepts NULL */

/* What the records count against the drive's capacity. */
uint64_t stg_index_used(const struct stg_index *index);

/* These return 1 if there is such a record or stripe, 0 if not, or a negative errno. */
int stg_index_find(struct stg_index *index, const struct stg_id *id, struct stg_record *out,
                   struct stg_error *err);
/* first counts blocks from the start of the stripe. count may be 0. */
int stg_index_sums(struct stg_index *index, const struct stg_id *id, uint64_t stripe,
                   uint32_t first, uint32_t count, uint32_t *sums, struct stg_error *err);

/* Returns how many records it stored, in the order of their ids. after may be NULL. */
int stg_index_scan(struct stg_index *index, const struct stg_id *after, struct stg_record *out,
                   int max, struct stg_error *err);

void stg_index_begin(struct stg_index *index);
/* Each of these three is harmless when repeated. */
void stg_index_add(struct stg_index *index, const struct stg_object *object, uint64_t stripe,
                   const uint32_t *sums);
void stg_index_remove(struct stg_index *index, const struct stg_id *id, uint64_t stripe);
void stg_index_erase(struct stg_index *index, const struct stg_id *id);
int stg_index_commit(struct stg_index *index, struct stg_error *err); /* durable on return */
