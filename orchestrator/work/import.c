#include "work/import.h"

#include "catalog/finds.h"
#include "catalog/tallies.h"
#include "catalog/verdicts.h"
#include "shardstage/system.h"
#include "work/tasks.h"

#define ENTRIES_PER_STEP 16384
#define SKIPPED_KEPT 10000 /* the rest are only counted */

static void create_version(struct stg_db *db, struct stg_dataset_listing *listing)
{
    const struct stg_survey *survey = &listing->survey;
    struct stg_id uid;
    stg_random(&uid, sizeof uid);
    listing->version = stg_db_insert(
        db,
        "INSERT INTO versions (uid, digest, store, format, created, entries, files, bytes, skipped)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        &uid, &survey->digest, survey->store, survey->format, stg_wall_ms(), survey->entries,
        survey->files, survey->bytes, survey->skipped);
    STG_EACH_ROW (survey->db, "SELECT key, reason FROM skipped LIMIT ?", SKIPPED_KEPT)
        stg_db_run(db, "INSERT INTO skipped VALUES (?, ?, ?)", listing->version,
                   stg_row_text(&row, 0), stg_row_text(&row, 1));
}

/* An object that is already known keeps its stripe size, and brings what is cached of it. */
static int64_t import_object(struct stg_catalog *catalog, const struct stg_object *object,
                             int64_t version, bool *judged)
{
    struct stg_tally tally = { .version = version, .bytes = object->size };
    int64_t id = 0;
    STG_EACH_ROW (catalog->db,
                  "SELECT id, status, cached, judgement FROM objects WHERE url = ? AND hash = ?",
                  object->url, &object->id) {
        id = stg_row_int(&row, 0);
        tally.status = stg_row_int(&row, 1);
        tally.cached_bytes = stg_row_int(&row, 2);
        *judged = stg_row_int(&row, 3) != STG_UNJUDGED;
    }
    uint32_t found_size = id ? 0 : stg_finds_stripe_size(catalog, &object->id);
    if (!id)
        id = stg_db_insert(catalog->db,
                           "INSERT INTO objects (hash, store, url, etag, size, stripe_size)"
                           " VALUES (?, ?, ?, ?, ?, ?)",
                           &object->id, object->store, object->url, object->etag, object->size,
                           found_size ? found_size : object->stripe_size);
    stg_tallies_add(catalog, &tally, 1);
    return id;
}

static void note_overlaps(struct stg_db *db, int64_t version, int64_t first_entry)
{
    STG_AUTO_NUMBERS others = stg_db_numbers(
        db,
        "SELECT DISTINCT b.version FROM files a CROSS JOIN files b ON b.object = a.object"
        " WHERE a.version = ?1 AND a.entry >= ?2 AND b.version != ?1",
        version, first_entry);
    for (size_t i = 0; i < others.count; i++)
        stg_db_run(db, "INSERT OR IGNORE INTO overlaps VALUES (?1, ?2), (?2, ?1)", version,
                   others.items[i]);
}

static int step(struct stg_service *service, struct stg_task *task, struct stg_error *err)
{
    struct stg_dataset_listing *listing = task->call->state;
    struct stg_catalog *catalog = service->catalog;
    if (!listing->version)
        create_version(catalog->db, listing);
    STG_AUTO_FREE char *after = STG_TAKE(listing->imported_path);
    int64_t last = listing->imported + ENTRIES_PER_STEP;
    STG_EACH_ROW (listing->survey.db,
                  "SELECT path, url, etag, size, mtime_ns, hash, hash IS NOT NULL FROM entries"
                  " WHERE path > ? ORDER BY path LIMIT ?",
                  after ? after : "", ENTRIES_PER_STEP) {
        const struct stg_object object = {
            .id = stg_row_id(&row, 5),
            .store = listing->dataset.store,
            .url = stg_row_text(&row, 1),
            .etag = stg_row_text(&row, 2),
            .size = stg_row_int(&row, 3),
            .stripe_size = listing->dataset.stripe_size,
        };
        bool judged = false;
        int64_t id =
            stg_row_int(&row, 6) ? import_object(catalog, &object, listing->version, &judged) : 0;
        stg_db_run(catalog->db, "INSERT INTO files VALUES (?, ?, ?, nullif(?, 0), ?)",
                   listing->version, listing->imported, stg_row_text(&row, 0), id,
                   stg_row_int(&row, 4));
        if (judged)
            stg_verdicts_import_file(catalog, listing->version, listing->imported);
        if (++listing->imported == last)
            listing->imported_path = stg_row_copy(&row, 0);
    }
    note_overlaps(catalog->db, listing->version, last - ENTRIES_PER_STEP);
    stg_verdicts_judge_empty(catalog);
    if (!listing->imported_path)
        stg_verdicts_import_end(catalog, listing->version);
    int rc = stg_db_check(listing->survey.db, err);
    return rc < 0 ? rc : listing->imported_path ? STG_TASK_GOES_ON : 0;
}

void stg_import_start(struct stg_service *service, struct stg_dataset_listing *listing)
{
    struct stg_task *task = stg_alloc(1, sizeof *task);
    *task = (struct stg_task){ .step = step, .call = listing->call, .then = listing->then };
    stg_tasks_add(service->tasks, STG_LANE_OTHER, task);
}
