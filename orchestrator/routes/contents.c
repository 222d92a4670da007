#include "routes/contents.h"

#include "catalog/verdicts.h"
#include "shardstage/api.h"
#include "shardstage/text.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#define DAMAGED_LISTED_MAX 20
#define DAMAGED_NAMED_MAX 3 /* in one sentence */

static json_t *describe_traits(struct stg_db *db, int64_t version, enum stg_trait kind)
{
    json_t *names = json_array();
    STG_EACH_ROW (db, "SELECT name FROM traits WHERE version = ? AND kind = ? ORDER BY name",
                  version, kind)
        json_array_append_new(names, stg_json_from_text(stg_row_text(&row, 0)));
    return names;
}

static json_t *describe_sizes(const struct stg_stock *shards)
{
    if (shards->files == 0)
        return json_null();
    return json_pack("{s:I, s:I, s:I}", "min", (json_int_t)shards->least_bytes, "mean",
                     (json_int_t)(shards->bytes / shards->files), "max",
                     (json_int_t)shards->most_bytes);
}

static json_t *describe_warnings(const struct stg_contents *contents, int64_t readers)
{
    STG_AUTO(stg_strings_clear) struct stg_strings warnings = { 0 };
    stg_contents_warn(contents, readers > 0 ? readers : STG_READERS_DEFAULT, &warnings);
    json_t *list = json_array();
    for (size_t i = 0; i < warnings.count; i++)
        json_array_append_new(list, json_string(warnings.items[i]));
    return list;
}

void stg_describe_contents(struct stg_catalog *catalog, int64_t version, int64_t readers,
                           json_t *dataset)
{
    struct stg_contents contents = stg_contents_load(catalog, version);
    enum stg_shard_format format = stg_contents_format(&contents);
    struct stg_stock shards =
        format == STG_SHARD_RAW ? (struct stg_stock){ 0 } : contents.stocks[format];
    json_int_t checked_files = stg_contents_checked_files(&contents);
    bool counted = format != STG_SHARD_RAW && checked_files == contents.files;
    json_t *summary = NULL;
    if (!contents.declared || format != STG_SHARD_RAW)
        summary =
            json_pack("{s:I, s:I, s:I, s:o, s:o, s:o}", "checked_files", checked_files,
                      "damaged_files", (json_int_t)stg_contents_damaged_files(&contents), "shards",
                      (json_int_t)shards.files, "shard_bytes", describe_sizes(&shards), "fields",
                      describe_traits(catalog->db, version, STG_TRAIT_FIELD), "compression",
                      describe_traits(catalog->db, version, STG_TRAIT_COMPRESSION));
    json_object_update_new(
        dataset, json_pack("{s:s, s:o?, s:o?, s:o}", "format", stg_shard_format_name(format),
                           "samples", counted ? json_integer(shards.samples) : NULL, "contents",
                           summary, "warnings", describe_warnings(&contents, readers)));
}

/* Appends the problems of files with that severity, at most per_file of each. */
static void add_problems(struct stg_catalog *catalog, int64_t version, enum stg_severity severity,
                         size_t per_file, size_t max, json_t *problems)
{
    STG_EACH_ROW (catalog->db,
                  "SELECT n.entry, path FROM versions v CROSS JOIN findings n ON n.version = v.id"
                  " CROSS JOIN files f ON f.version = v.id AND f.entry = n.entry"
                  " WHERE v.id = ? AND checked AND severity = ? ORDER BY n.entry",
                  version, severity) {
        struct stg_shard_result result;
        if (json_array_size(problems) >= max ||
            !stg_verdict_load(catalog, version, stg_row_int(&row, 0), &result))
            return;
        STG_AUTO_JSON json_t *json = stg_shard_result_to_json(&result);
        size_t count = STG_MIN(result.problem_count, per_file);
        for (size_t i = 0; i < count && json_array_size(problems) < max; i++) {
            json_t *problem = json_pack("{s:o}", "file", stg_json_from_text(stg_row_text(&row, 1)));
            json_object_update(problem, json_array_get(json_object_get(json, "problems"), i));
            json_array_append_new(problems, problem);
        }
    }
}

void stg_describe_findings(struct stg_catalog *catalog, int64_t version, size_t max,
                           json_t *problems)
{
    add_problems(catalog, version, STG_FINDING_ERROR, SIZE_MAX, max, problems);
    add_problems(catalog, version, STG_FINDING_WARNING, SIZE_MAX, max, problems);
}

static char *name_some(const json_t *problems, int64_t files)
{
    char *names = stg_copy("");
    size_t named = STG_MIN(json_array_size(problems), DAMAGED_NAMED_MAX);
    for (size_t i = 0; i < named; i++) {
        STG_AUTO_FREE char *before = names;
        names = stg_format("%s%s%s", before, i > 0 ? ", " : "",
                           stg_json_string(json_array_get(problems, i), "file"));
    }
    if (files > (int64_t)named) {
        STG_AUTO_FREE char *before = names;
        names = stg_format("%s and %" PRId64 " more", before, files - (int64_t)named);
    }
    return names;
}

json_t *stg_describe_damage(struct stg_catalog *catalog, const struct stg_version *version)
{
    struct stg_contents contents = stg_contents_load(catalog, version->id);
    json_int_t files = stg_contents_damaged_files(&contents);
    json_t *problems = json_array();
    add_problems(catalog, version->id, STG_FINDING_ERROR, 1, DAMAGED_LISTED_MAX, problems);
    STG_AUTO_FREE char *names = name_some(problems, files);
    struct stg_title title = stg_version_title(version);
    struct stg_error error;
    stg_error_set(&error, EBADMSG, NULL, "%s is damaged: %s", title.text, names);
    stg_error_advise(&error,
                     "replace %s and refresh, or train on `shardstage shards %s --good`;"
                     " `shardstage show` has the details",
                     files == 1 ? "it" : "them", title.text);
    return json_pack("{s:I, s:o, s:o}", "files", files, "problems", problems, "error",
                     stg_json_from_error(&error));
}
