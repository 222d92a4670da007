#include "outputs/flush.h"

#include "outputs/blobs.h"
#include "outputs/changes.h"
#include "outputs/leases.h"
#include "policy/uploads.h"
#include "shardstage/api.h"
#include "shardstage/system.h"

#define LINGER_MS 5000 /* by when a node has noticed that a file has no writer */

/* Some rows of the output ?1 that have failed, from ?2 and before ?3 by path. */
#define FAILED                                                                                     \
    "FROM changes c INDEXED BY failed_changes WHERE output = ?1 AND error IS NOT NULL"             \
    " AND path >= ?2 AND path < ?3"

void stg_flush_begin(struct stg_outputs *outputs, struct stg_flush *flush)
{
    STG_AUTO_FREE char *end = stg_path_end(flush->under);
    flush->mark = stg_outputs_stamp(outputs);
    stg_db_run(outputs->db, "UPDATE outputs SET flushed = ? WHERE id = ?", flush->mark,
               flush->output);
    stg_db_run(outputs->db,
               "UPDATE changes SET retry = 0, error = NULL WHERE output = ?1 AND path IN"
               " (SELECT path " FAILED " LIMIT ?4)",
               flush->output, flush->under, end, STG_OUTPUT_BATCH);
    stg_outputs_changed(outputs);
}

void stg_flush_overwrite(struct stg_outputs *outputs, const struct stg_flush *flush)
{
    STG_AUTO_FREE char *end = stg_path_end(flush->under);
    if (stg_db_run(
            outputs->db,
            "UPDATE changes SET force = 1, retry = 0, error = NULL WHERE output = ?1 AND path IN"
            " (SELECT path " FAILED " AND NOT force AND first <= ?4 AND ?5 ="
            "  (SELECT state FROM keys WHERE output = ?1 AND path = c.path) LIMIT ?6)",
            flush->output, flush->under, end, stg_hold_end(outputs, flush->output, flush->mark),
            STG_KEY_FOREIGN, STG_OUTPUT_BATCH))
        stg_outputs_changed(outputs);
}

/* A closed file seems open until its view and its node have both told of the close, and either may
 * be late or dead. So a file counts as open only once its view has said so, at ?6 or later. */
#define SEEN_OPEN(ino)                                                                             \
    "EXISTS (SELECT 1 FROM deadlines d WHERE d.ino = " ino " AND seen_open >= ?6)"
#define KEY_INO "(SELECT k.ino FROM keys k WHERE k.output = ?1 AND k.path = c.path)"

/* A file that was written just before the mark is given time to be released. An old name waits
 * while the file under the new one is open, and so is not waited for. */
#define AWAITED                                                                                    \
    "first <= ?4 AND (touched > ?5 OR NOT iif(put, " SEEN_OPEN(                                    \
        "c.ino") ", status = 2 AND " SEEN_OPEN(KEY_INO) "))"

char *stg_flush_pending(struct stg_outputs *outputs, const struct stg_flush *flush)
{
    if (stg_changes_walking(outputs, flush->output))
        return stg_copy("a folder that was renamed");
    STG_AUTO_FREE char *end = stg_path_end(flush->under);
    int64_t mark = stg_hold_end(outputs, flush->output, flush->mark);
    int64_t mark_ms = flush->mark / 1000;
    int64_t fresh_ms =
        outputs->now_ms < mark_ms + STG_RELEASE_LAG_MS ? mark_ms - STG_RELEASE_LAG_MS : INT64_MAX;
    STG_AUTO(stg_row_end)
    struct stg_row row =
        *flush->under
            ? STG_DB_QUERY(outputs->db,
                           "SELECT path FROM changes c WHERE output = ?1 AND path >= ?2"
                           " AND path < ?3 AND " AWAITED,
                           flush->output, flush->under, end, mark, fresh_ms,
                           mark_ms + STG_TRANSIT_MS)
            : STG_DB_QUERY(outputs->db,
                           "SELECT path FROM changes c INDEXED BY changes_by_age WHERE output = ?1"
                           " AND put IN (1, 0) AND " AWAITED " ORDER BY put DESC, first DESC",
                           flush->output, flush->under, end, mark, fresh_ms,
                           mark_ms + STG_TRANSIT_MS);
    return stg_row_next(&row) ? stg_row_copy(&row, 0) : NULL;
}

bool stg_flush_lingers(struct stg_outputs *outputs, const struct stg_flush *flush, const char *path)
{
    return outputs->now_ms >= flush->mark / 1000 + LINGER_MS &&
           stg_db_number(
               outputs->db,
               "SELECT 1 FROM changes c WHERE output = ? AND path = ? AND NOT EXISTS"
               " (SELECT 1 FROM deadlines d WHERE d.ino = c.ino) AND " STG_BEING_WRITTEN("c.ino"),
               flush->output, path);
}

int stg_flush_check(struct stg_outputs *outputs, const struct stg_flush *flush, bool lasting,
                    struct stg_error *err)
{
    STG_AUTO_FREE char *end = stg_path_end(flush->under);
    STG_EACH_ROW (outputs->db,
                  "SELECT path, error " FAILED " AND first <= ?4 AND job IS NULL LIMIT ?5",
                  flush->output, flush->under, end,
                  stg_hold_end(outputs, flush->output, flush->mark), STG_OUTPUT_BATCH) {
        STG_AUTO_JSON json_t *json = json_loads(stg_row_text(&row, 1), 0, NULL);
        if (stg_upload_error_lasts(-stg_json_to_error(json, err)) == lasting)
            return stg_error_wrap(err, "%s", stg_row_text(&row, 0));
    }
    return 0;
}
