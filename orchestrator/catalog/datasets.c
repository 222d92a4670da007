#include "catalog/datasets.h"

#include "catalog/tallies.h"
#include "shardstage/system.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

void stg_dataset_clear(struct stg_dataset *dataset)
{
    free(dataset->name);
    free(dataset->source);
    free(dataset->list);
    free(dataset->store);
    free(dataset->scope);
    free(dataset->format);
    *dataset = (struct stg_dataset){ 0 };
}

int64_t stg_dataset_find(struct stg_catalog *catalog, const char *name)
{
    return stg_db_number(catalog->db, "SELECT id FROM datasets WHERE name = ?", name);
}

bool stg_dataset_load(struct stg_catalog *catalog, int64_t id, struct stg_dataset *out)
{
    STG_EACH_ROW (catalog->db,
                  "SELECT name, source, list, store, scope, format, owner, owner_granted, share,"
                  " share_gid, share_granted, layout, copies, stripe_size FROM datasets"
                  " WHERE id = ?",
                  id) {
        stg_dataset_clear(out);
        out->id = id;
        out->name = stg_row_copy(&row, 0);
        out->source = stg_row_copy(&row, 1);
        out->list = stg_row_copy(&row, 2);
        out->store = stg_row_copy(&row, 3);
        out->scope = stg_row_copy(&row, 4);
        out->format = stg_row_copy(&row, 5);
        out->sharing = (struct stg_sharing){
            .store = out->store,
            .scope = out->scope,
            .owner = stg_row_int(&row, 6),
            .owner_granted = stg_row_int(&row, 7),
            .share = stg_row_int(&row, 8),
            .gid = stg_row_int(&row, 9),
            .share_granted = stg_row_int(&row, 10),
        };
        out->layout = stg_row_int(&row, 11);
        out->copies = stg_row_int(&row, 12);
        out->stripe_size = stg_row_int(&row, 13);
        return true;
    }
    return false;
}

/* A list that its dataset has let go of expires at once. */
static void take_list(struct stg_db *db, const struct stg_dataset *dataset, const char *token)
{
    stg_db_run(
        db, "UPDATE lists SET expires = 0 WHERE token = (SELECT list FROM datasets WHERE id = ?)",
        dataset->id);
    stg_db_run(db, "UPDATE lists SET expires = NULL WHERE token = ?", token);
}

static bool is_checked(const struct stg_dataset *dataset)
{
    return !dataset->format || strcmp(dataset->format, "raw") != 0;
}

void stg_dataset_save(struct stg_catalog *catalog, struct stg_dataset *dataset)
{
    const struct stg_sharing *sharing = &dataset->sharing;
    struct stg_variable variable = stg_job_variable(dataset->name);
    take_list(catalog->db, dataset, dataset->list);
    int64_t id = stg_db_insert(
        catalog->db,
        "REPLACE INTO datasets (id, name, variable, source, list, store, scope, format, owner,"
        " owner_granted, share, share_gid, share_granted, layout, copies, stripe_size)"
        " VALUES (nullif(?, 0), ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        dataset->id, dataset->name, variable.text, dataset->source, dataset->list, dataset->store,
        dataset->scope, dataset->format, sharing->owner, sharing->owner_granted, sharing->share,
        sharing->gid, sharing->share_granted, dataset->layout, dataset->copies,
        dataset->stripe_size);
    dataset->id = id;
    stg_db_run(
        catalog->db,
        "UPDATE versions SET layout = ?1, copies = ?2, unsettled = iif(kept > 0, 0, unsettled)"
        " WHERE dataset = ?3 AND (layout != ?1 OR copies != ?2)",
        dataset->layout, dataset->copies, id);
    stg_db_run(
        catalog->db,
        "UPDATE versions SET checked = ?1, unsettled = 0 WHERE dataset = ?2 AND checked != ?1",
        is_checked(dataset), id);
    catalog->changes |= STG_CHANGED_NAMES | STG_CHANGED_WORK;
}

void stg_dataset_remove(struct stg_catalog *catalog, const struct stg_dataset *dataset)
{
    STG_AUTO_NUMBERS versions =
        stg_db_numbers(catalog->db, "SELECT id FROM versions WHERE dataset = ?", dataset->id);
    for (size_t i = 0; i < versions.count; i++)
        stg_version_remove(catalog, versions.items[i]);
    take_list(catalog->db, dataset, NULL);
    stg_db_run(catalog->db, "DELETE FROM datasets WHERE id = ?", dataset->id);
}

int64_t stg_version_find(struct stg_catalog *catalog, int64_t dataset, int64_t number)
{
    return stg_db_number(catalog->db,
                         "SELECT id FROM versions WHERE dataset = ?1 AND (?2 = 0 OR number = ?2)"
                         " ORDER BY number DESC",
                         dataset, number);
}

bool stg_version_load(struct stg_catalog *catalog, int64_t id, struct stg_version *out)
{
    stg_tallies_flush(catalog); /* for the epoch */
    STG_EACH_ROW (catalog->db,
                  "SELECT uid, digest, dataset, number, name, v.layout, created, entries, files,"
                  " bytes, skipped, v.copies, kept, epoch, verify_bytes, damaged_stripes, goal"
                  " FROM versions v JOIN datasets d ON d.id = v.dataset WHERE v.id = ?",
                  id) {
        *out = (struct stg_version){
            .id = id,
            .uid = stg_row_id(&row, 0),
            .digest = stg_row_id(&row, 1),
            .dataset = stg_row_int(&row, 2),
            .ref.version = stg_row_int(&row, 3),
            .created_ms = stg_row_int(&row, 6),
            .entries = stg_row_int(&row, 7),
            .files = stg_row_int(&row, 8),
            .bytes = stg_row_int(&row, 9),
            .skipped = stg_row_int(&row, 10),
            .copies = stg_row_int(&row, 11),
            .kept = stg_row_int(&row, 12),
            .epoch = stg_row_int(&row, 13),
            .verify_bytes = stg_row_int(&row, 14),
            .damaged_stripes = stg_row_int(&row, 15),
            .layout = stg_row_int(&row, 5),
            .goal = stg_row_int(&row, 16),
        };
        snprintf(out->ref.name, sizeof out->ref.name, "%s", stg_row_text(&row, 4));
        return true;
    }
    return false;
}

void stg_version_publish(struct stg_catalog *catalog, const struct stg_dataset *dataset,
                         int64_t version)
{
    stg_db_run(catalog->db,
               "INSERT INTO names VALUES (?, (SELECT floor + 1 FROM term)) ON CONFLICT"
               " DO UPDATE SET last_version = max(last_version + 1, excluded.last_version)",
               dataset->name);
    stg_db_run(catalog->db,
               "UPDATE versions SET dataset = ?, layout = ?, copies = ?, used = ?, checked = ?,"
               " number = (SELECT last_version FROM names WHERE name = ?) WHERE id = ?",
               dataset->id, dataset->layout, dataset->copies, stg_wall_ms(), is_checked(dataset),
               dataset->name, version);
    /* What was cached only for unchecked versions has no verdicts yet. */
    if (stg_db_run(
            catalog->db,
            "UPDATE versions SET unsettled = 0 WHERE id = ?1 AND checked AND EXISTS (SELECT 1"
            " FROM overlaps JOIN versions w ON w.id = other WHERE version = ?1"
            " AND NOT w.checked)",
            version))
        catalog->changes |= STG_CHANGED_WORK;
    catalog->changes |= STG_CHANGED_NAMES;
}

void stg_version_unsettle(struct stg_catalog *catalog, int64_t version)
{
    stg_db_run(catalog->db, "UPDATE versions SET unsettled = 0 WHERE id = ? AND kept > 0", version);
    catalog->changes |= STG_CHANGED_WORK;
}

/* Orders that wait must be rewritten for it, so a small change is not worth making. */
void stg_version_prioritise(struct stg_catalog *catalog, int64_t version, int64_t priority,
                            bool may_delay)
{
    const int64_t small_ms = 60000;
    if (stg_db_run(catalog->db,
                   "UPDATE versions SET priority = ?1 WHERE id = ?2 AND"
                   " (kept = 0 OR ?1 < priority - ?3 OR (?4 AND ?1 > priority + ?3))",
                   priority, version, small_ms, may_delay) > 0 &&
        stg_tallies_sum(catalog, version).files[STG_FILLING] > 0)
        stg_version_unsettle(catalog, version);
}

static int64_t bytes_ahead(struct stg_db *db, int64_t version, int64_t user)
{
    return stg_db_number(db,
                         "SELECT total(t.bytes - t.cached) FROM versions v CROSS JOIN tallies t"
                         " ON t.version = v.id AND reserved AND status = ?1 WHERE asker = ?2 AND"
                         " id != ?3 AND priority <= (SELECT priority FROM versions WHERE id = ?3)",
                         STG_FILLING, user, version);
}

void stg_version_assign(struct stg_catalog *catalog, int64_t version, uid_t user)
{
    struct stg_db *db = catalog->db;
    int64_t asker = stg_db_number(db, "SELECT asker FROM versions WHERE id = ?", version);
    if (asker == user)
        return;
    bool filling = stg_tallies_sum(catalog, version).files[STG_FILLING] > 0;
    if (filling && bytes_ahead(db, version, asker) <= bytes_ahead(db, version, user))
        return;
    stg_db_run(db, "UPDATE versions SET asker = ? WHERE id = ?", user, version);
    if (filling)
        stg_version_unsettle(catalog, version);
}

void stg_version_evict(struct stg_catalog *catalog, int64_t version)
{
    stg_db_run(catalog->db, "UPDATE versions SET goal = 0 WHERE id = ?", version);
    catalog->changes |= STG_CHANGED_WORK;
}

void stg_version_remove(struct stg_catalog *catalog, int64_t version)
{
    stg_version_evict(catalog, version);
    stg_db_run(catalog->db, "UPDATE versions SET dataset = NULL WHERE id = ?", version);
    catalog->changes |= STG_CHANGED_NAMES;
}

struct stg_title stg_version_title(const struct stg_version *version)
{
    struct stg_title title;
    snprintf(title.text, sizeof title.text, "%s@%" PRId64, version->ref.name, version->ref.version);
    return title;
}
