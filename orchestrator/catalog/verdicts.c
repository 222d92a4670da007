#include "catalog/verdicts.h"

#include "shardstage/api.h"
#include "shardstage/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define TRAITS_MAX 64 /* of one kind in one version, since a field's name can be anything */

struct file {
    int64_t version;
    int64_t entry;
    int64_t size_bytes;
    struct stg_shard_result result;
};

static void clear_result(struct stg_shard_result *result)
{
    result->format = STG_SHARD_RAW;
    result->compression = STG_SHARD_PLAIN;
    result->samples = result->field_count = result->problem_count = 0;
}

static void warn_of_absent(struct stg_shard_result *result, int64_t absent)
{
    if (absent == 0 || result->problem_count == STG_SHARD_PROBLEMS_MAX)
        return;
    struct stg_shard_problem *problem = &result->problems[result->problem_count++];
    *problem = (struct stg_shard_problem){
        .kind = "missing-shards",
        .offset = STG_SHARD_NO_OFFSET,
        .remedy = "if they belong to it, upload them and refresh",
    };
    snprintf(problem->message, sizeof problem->message,
             "it lists %" PRId64 " shard%s that the dataset lacks", absent, absent == 1 ? "" : "s");
}

/* Fills in all but version and entry. False if the file has no verdict. */
static bool load_file(struct stg_db *db, struct file *file)
{
    STG_EACH_ROW (db,
                  "SELECT size, result, p.samples IS NOT NULL, p.samples, p.absent"
                  " FROM files f CROSS JOIN objects o ON o.id = f.object"
                  " LEFT JOIN verdicts v ON v.object = o.id"
                  " LEFT JOIN promises p ON p.version = f.version AND p.entry = f.entry"
                  " WHERE f.version = ? AND f.entry = ? AND judgement > 0",
                  file->version, file->entry) {
        const char *text = stg_row_text(&row, 1);
        STG_AUTO_JSON json_t *json = text ? json_loads(text, 0, NULL) : NULL;
        struct stg_error ignored;
        file->size_bytes = stg_row_int(&row, 0);
        if (!json || stg_shard_result_from_json(json, &file->result, &ignored) < 0)
            clear_result(&file->result);
        if (stg_row_int(&row, 2))
            stg_shard_expect_records(&file->result, stg_row_int(&row, 3));
        warn_of_absent(&file->result, stg_row_int(&row, 4));
        return true;
    }
    return false;
}

bool stg_verdict_load(struct stg_catalog *catalog, int64_t version, int64_t entry,
                      struct stg_shard_result *out)
{
    struct file file = { .version = version, .entry = entry };
    bool found = load_file(catalog->db, &file);
    *out = file.result;
    return found;
}

static void add_trait(struct stg_db *db, const struct file *file, enum stg_trait kind,
                      const char *name)
{
    stg_db_run(db,
               "INSERT OR IGNORE INTO traits SELECT ?1, ?2, ?3 WHERE"
               " (SELECT count(*) FROM traits WHERE version = ?1 AND kind = ?2) < ?4",
               file->version, kind, name, TRAITS_MAX);
}

/* These cannot be taken back, but a verdict that is given anew has the same size and no fewer
 * samples. */
static void note_extremes(struct stg_db *db, const struct file *file)
{
    const struct stg_shard_result *result = &file->result;
    if (result->format == STG_SHARD_RAW)
        return;
    stg_db_run(db,
               "UPDATE stocks SET least_bytes = min(coalesce(least_bytes, ?1), ?1),"
               " most_bytes = max(most_bytes, ?1), most_samples = max(most_samples, ?2)"
               " WHERE version = ?3 AND format = ?4",
               file->size_bytes, result->samples, file->version, result->format);
    add_trait(db, file, STG_TRAIT_COMPRESSION, stg_shard_compression_name(result->compression));
    for (size_t i = 0; i < result->field_count; i++)
        add_trait(db, file, STG_TRAIT_FIELD, result->fields[i].name);
}

/* Counts a file into its version's sums (sign is 1) or out of them (-1), if it has a verdict. */
static void count_file(struct stg_catalog *catalog, int64_t version, int64_t entry, int sign)
{
    struct stg_db *db = catalog->db;
    struct file file = { .version = version, .entry = entry };
    if (!load_file(db, &file))
        return;
    bool damaged = stg_shard_is_damaged(&file.result);
    stg_db_run(db,
               "INSERT INTO stocks (version, format, files, bytes, samples, damaged, empty)"
               " VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT DO UPDATE SET files = files + ?3,"
               " bytes = bytes + ?4, samples = samples + ?5, damaged = damaged + ?6,"
               " empty = empty + ?7",
               version, file.result.format, sign, sign * file.size_bytes,
               sign * (int64_t)file.result.samples, sign * damaged,
               sign * (!damaged && file.result.samples == 0));
    catalog->changes |= STG_CHANGED_PROGRESS;
    if (sign < 0) {
        stg_db_run(db,
                   "DELETE FROM findings WHERE version = ? AND severity IN (?, ?) AND entry = ?",
                   version, STG_FINDING_WARNING, STG_FINDING_ERROR, entry);
        return;
    }
    note_extremes(db, &file);
    if (file.result.problem_count > 0)
        stg_db_run(db, "REPLACE INTO findings VALUES (?, ?, ?)", version,
                   damaged ? STG_FINDING_ERROR : STG_FINDING_WARNING, entry);
}

static void count_members(struct stg_catalog *catalog, int64_t object, int sign)
{
    STG_EACH_ROW (catalog->db, "SELECT version, entry FROM files WHERE object = ?", object)
        count_file(catalog, stg_row_int(&row, 0), stg_row_int(&row, 1), sign);
}

/* Entries are in the order of their paths. Returns -1 if there is no such file. */
static int64_t find_entry(struct stg_db *db, int64_t version, const char *path)
{
    int64_t low = 0;
    int64_t high = stg_db_number(db, "SELECT entries FROM versions WHERE id = ?", version);
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        int64_t order = stg_db_number(
            db, "SELECT (path > ?1) - (path < ?1) + 2 FROM files WHERE version = ?2 AND entry = ?3",
            path, version, middle);
        if (order == 2)
            return middle;
        if (order == 1)
            low = middle + 1;
        else /* above, or not yet imported */
            high = middle;
    }
    return -1;
}

/* samples is negative for the dataset_info.json itself. */
static void promise(struct stg_catalog *catalog, int64_t version, int64_t entry, int64_t samples,
                    int64_t absent)
{
    count_file(catalog, version, entry, -1);
    stg_db_run(catalog->db, "REPLACE INTO promises VALUES (?1, ?2, iif(?3 < 0, NULL, ?3), ?4)",
               version, entry, samples, absent);
    count_file(catalog, version, entry, 1);
}

/* Holds the files beside a dataset_info.json to its counts. Repeating it is harmless. */
static void apply_counts(struct stg_catalog *catalog, int64_t version, int64_t info_entry,
                         const char *info_path, json_t *counts)
{
    const char *slash = strrchr(info_path, '/');
    int folder_length = slash ? (int)(slash + 1 - info_path) : 0;
    int64_t absent = 0;
    const char *name;
    const json_t *count;
    json_object_foreach (counts, name, count) {
        STG_AUTO_FREE char *path = stg_format("%.*s%s", folder_length, info_path, name);
        int64_t entry = find_entry(catalog->db, version, path);
        absent += entry < 0;
        if (entry >= 0)
            promise(catalog, version, entry, json_integer_value(count), 0);
    }
    promise(catalog, version, info_entry, -1, absent);
}

/* A raw file with nothing to say of it, as most files are, gets no row of its own. */
static void save(struct stg_catalog *catalog, int64_t object, const struct stg_shard_result *result,
                 const json_t *counts)
{
    if (!stg_db_run(catalog->db, "UPDATE objects SET judgement = ? WHERE id = ? AND judgement = 0",
                    stg_shard_is_damaged(result) ? STG_JUDGED_BAD : STG_JUDGED_SOUND, object))
        return;
    if (result->format != STG_SHARD_RAW || result->problem_count > 0 || counts) {
        STG_AUTO_JSON json_t *json = stg_shard_result_to_json(result);
        STG_AUTO_FREE char *result_text = json_dumps(json, JSON_COMPACT);
        STG_AUTO_FREE char *counts_text = counts ? json_dumps(counts, JSON_COMPACT) : NULL;
        stg_db_run(catalog->db, "REPLACE INTO verdicts VALUES (?, ?, ?, ?)", object, result->format,
                   result_text, counts_text);
    }
    count_members(catalog, object, 1);
}

void stg_verdict_take(struct stg_catalog *catalog, int64_t object, const json_t *verdict)
{
    struct stg_shard_result result;
    struct stg_error ignored; /* the order fails for want of a verdict */
    json_t *counts = json_object_get(verdict, "counts");
    if (!verdict || stg_shard_result_from_json(verdict, &result, &ignored) < 0)
        return;
    save(catalog, object, &result, json_is_object(counts) ? counts : NULL);
    if (!json_is_object(counts))
        return;
    STG_EACH_ROW (catalog->db, "SELECT version, entry, path FROM files WHERE object = ?", object)
        apply_counts(catalog, stg_row_int(&row, 0), stg_row_int(&row, 1), stg_row_text(&row, 2),
                     counts);
}

void stg_verdict_retract(struct stg_catalog *catalog, int64_t object)
{
    count_members(catalog, object, -1);
    stg_db_run(catalog->db, "DELETE FROM verdicts WHERE object = ?", object);
    stg_db_run(catalog->db, "UPDATE objects SET judgement = 0 WHERE id = ?", object);
}

void stg_verdicts_judge_empty(struct stg_catalog *catalog)
{
    STG_AUTO_NUMBERS objects = stg_db_numbers(
        catalog->db, "SELECT id FROM objects INDEXED BY empties WHERE size = 0 AND judgement = 0");
    for (size_t i = 0; i < objects.count; i++) {
        struct stg_shard_result result;
        clear_result(&result);
        STG_EACH_ROW (catalog->db, "SELECT url FROM objects WHERE id = ?", objects.items[i]) {
            STG_AUTO(stg_shard_checker_freep)
            struct stg_shard_checker *checker =
                stg_shard_checker_new(stg_row_text(&row, 0), 0, NULL);
            stg_shard_finish(checker, &result);
        }
        save(catalog, objects.items[i], &result, NULL);
    }
}

void stg_verdicts_import_file(struct stg_catalog *catalog, int64_t version, int64_t entry)
{
    count_file(catalog, version, entry, 1);
}

void stg_verdicts_import_end(struct stg_catalog *catalog, int64_t version)
{
    STG_EACH_ROW (catalog->db,
                  "SELECT entry, path, counts FROM verdicts v INDEXED BY infos"
                  " CROSS JOIN files f ON f.object = v.object AND version = ?"
                  " WHERE counts IS NOT NULL",
                  version) {
        STG_AUTO_JSON json_t *counts = json_loads(stg_row_text(&row, 2), 0, NULL);
        apply_counts(catalog, version, stg_row_int(&row, 0), stg_row_text(&row, 1), counts);
    }
}

void stg_verdicts_forget_version(struct stg_catalog *catalog, int64_t version)
{
    stg_db_run(catalog->db, "DELETE FROM stocks WHERE version = ?", version);
    stg_db_run(catalog->db, "DELETE FROM traits WHERE version = ?", version);
    stg_db_run(catalog->db, "DELETE FROM findings WHERE version = ?", version);
    stg_db_run(catalog->db, "DELETE FROM promises WHERE version = ?", version);
}

struct stg_contents stg_contents_load(struct stg_catalog *catalog, int64_t version)
{
    struct stg_contents contents = { 0 };
    STG_EACH_ROW (catalog->db,
                  "SELECT files, bytes, d.format IS NOT NULL, coalesce(d.format, v.format)"
                  " FROM versions v JOIN datasets d ON d.id = v.dataset WHERE v.id = ?",
                  version) {
        contents.files = stg_row_int(&row, 0);
        contents.bytes = stg_row_int(&row, 1);
        contents.declared = stg_row_int(&row, 2);
        contents.named_format = stg_format_parse(stg_row_text(&row, 3));
    }
    STG_EACH_ROW (catalog->db,
                  "SELECT s.format, s.files, s.bytes, samples, damaged, empty, least_bytes,"
                  " most_bytes, most_samples FROM versions v CROSS JOIN stocks s ON version = v.id"
                  " WHERE v.id = ? AND checked",
                  version)
        contents.stocks[stg_row_int(&row, 0) % STG_FORMATS] = (struct stg_stock){
            stg_row_int(&row, 1), stg_row_int(&row, 2), stg_row_int(&row, 3), stg_row_int(&row, 4),
            stg_row_int(&row, 5), stg_row_int(&row, 6), stg_row_int(&row, 7), stg_row_int(&row, 8),
        };
    return contents;
}
