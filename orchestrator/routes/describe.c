#include "routes/describe.h"

#include "catalog/tallies.h"
#include "outputs/describe.h"
#include "policy/jobs.h"
#include "routes/contents.h"
#include "work/directory.h"

#include <errno.h>
#include <string.h>
#include <time.h>

#define ITEMS_MAX 1000

/* What has failed in the version ?1: orders, and reads by a mount. */
#define FAILED_ORDERS                                                                              \
    "SELECT entry, path, error FROM holdings h INDEXED BY failures"                                \
    " CROSS JOIN files f ON f.object = h.object AND version = ?1 WHERE error IS NOT NULL"
#define FAILED_READS                                                                               \
    "SELECT entry, path, problem FROM objects o INDEXED BY objects_with_problems"                  \
    " CROSS JOIN files f ON f.object = o.id AND version = ?1"                                      \
    " WHERE problem IS NOT NULL AND cached < size"

const char *const stg_layout_names[] = { "striped", "whole", "mirrored", NULL };
const char *const stg_share_names[] = { "rule", "private", "group", "public", NULL };

static void put(json_t *object, const char *key, int64_t number)
{
    json_object_set_new(object, key, json_integer(number));
}

json_t *stg_describe_time(int64_t wall_ms)
{
    time_t seconds = wall_ms / 1000;
    struct tm parts;
    char text[32];
    if (wall_ms == 0 || !gmtime_r(&seconds, &parts) ||
        !strftime(text, sizeof text, "%FT%TZ", &parts))
        return json_null();
    return json_string(text);
}

static struct stg_error parse_failure(const char *text, const struct stg_version *version)
{
    STG_AUTO_JSON json_t *json = json_loads(text, 0, NULL);
    struct stg_error error;
    stg_json_to_error(json, &error);
    if (error.code == ESTALE)
        stg_error_advise(&error, "run `shardstage refresh %s` to take the store as it is now",
                         version->ref.name);
    return error;
}

static json_t *describe_problems(struct stg_catalog *catalog, const struct stg_version *version)
{
    json_t *problems = json_array();
    STG_EACH_ROW (catalog->db,
                  "SELECT path, error FROM (SELECT * FROM (" FAILED_ORDERS " LIMIT ?2)"
                  " UNION ALL SELECT * FROM (" FAILED_READS " LIMIT ?3)) GROUP BY entry LIMIT ?3",
                  version->id,
                  stg_tallies_failing(catalog, version->id) ? ITEMS_MAX * STG_STRIPE_WIDTH : 0,
                  ITEMS_MAX) {
        struct stg_error error = parse_failure(stg_row_text(&row, 1), version);
        STG_AUTO_FREE char *message =
            stg_format("%s%s%s", error.cause, *error.remedy ? "; " : "", error.remedy);
        json_array_append_new(problems,
                              json_pack("{s:o, s:s, s:o}", "file",
                                        stg_json_from_text(stg_row_text(&row, 0)), "severity",
                                        "error", "message", stg_json_from_text(message)));
    }
    stg_describe_findings(catalog, version->id, ITEMS_MAX, problems);
    return problems;
}

json_t *stg_describe_skip(const char *key, const char *reason)
{
    return json_pack("{s:o, s:o}", "key", stg_json_from_text(key), "reason",
                     stg_json_from_text(reason));
}

static json_t *describe_skipped(struct stg_db *db, int64_t version)
{
    json_t *skipped = json_array();
    STG_EACH_ROW (db, "SELECT key, reason FROM skipped WHERE version = ? LIMIT ?", version,
                  ITEMS_MAX)
        json_array_append_new(skipped,
                              stg_describe_skip(stg_row_text(&row, 0), stg_row_text(&row, 1)));
    return skipped;
}

static json_t *describe_user(struct stg_service *service, int64_t uid)
{
    return stg_json_from_text(stg_people_name(service->people, (uid_t)uid));
}

static json_t *describe_pins(struct stg_service *service, int64_t dataset)
{
    json_t *pins = json_array();
    STG_EACH_ROW (service->catalog->db,
                  "SELECT user, expires, number, follows, partial FROM versions v"
                  " JOIN pins ON version = v.id WHERE dataset = ? ORDER BY number, user",
                  dataset)
        json_array_append_new(pins, json_pack("{s:o, s:o, s:I, s:b, s:b}", "user",
                                              describe_user(service, stg_row_int(&row, 0)),
                                              "expires", stg_describe_time(stg_row_int(&row, 1)),
                                              "version", (json_int_t)stg_row_int(&row, 2),
                                              "follows", (int)stg_row_int(&row, 3), "partial",
                                              (int)stg_row_int(&row, 4)));
    return pins;
}

static json_t *describe_leases(struct stg_service *service, int64_t dataset)
{
    json_t *leases = json_array();
    STG_EACH_ROW (service->catalog->db,
                  "SELECT job, user, number, 0 FROM versions v JOIN leases ON version = v.id"
                  " WHERE dataset = ?1 UNION ALL SELECT job, user, number, j.state = ?2"
                  " FROM versions v JOIN wants ON version = v.id JOIN jobs j ON j.id = job"
                  " WHERE dataset = ?1 AND j.state != ?3 ORDER BY 4, 3, 1 LIMIT ?4",
                  dataset, STG_JOB_PENDING, STG_JOB_ENDED, ITEMS_MAX)
        json_array_append_new(leases, json_pack("{s:o, s:o, s:I, s:b}", "job",
                                                stg_json_from_text(stg_row_text(&row, 0)), "user",
                                                describe_user(service, stg_row_int(&row, 1)),
                                                "version", (json_int_t)stg_row_int(&row, 2),
                                                "pending", (int)stg_row_int(&row, 3)));
    return leases;
}

static json_t *describe_versions(struct stg_db *db, int64_t dataset)
{
    json_t *numbers = json_array();
    STG_EACH_ROW (db, "SELECT number FROM versions WHERE dataset = ? ORDER BY number", dataset)
        json_array_append_new(numbers, json_integer(stg_row_int(&row, 0)));
    return numbers;
}

json_t *stg_describe_settings(struct stg_service *service, const struct stg_dataset *dataset)
{
    const struct stg_sharing *sharing = &dataset->sharing;
    const char *group = sharing->share == STG_SHARE_GROUP
                            ? stg_directory_name(service->directory, true, sharing->gid)
                            : NULL;
    return json_pack("{s:s, s:o, s:s, s:o, s:s, s:o, s:s, s:i, s:i}", "name", dataset->name,
                     "source", stg_json_from_text(dataset->source), "store", dataset->store,
                     "owner", describe_user(service, sharing->owner), "share",
                     stg_share_names[sharing->share], "group", stg_json_from_text(group), "layout",
                     stg_layout_names[dataset->layout], "copies", dataset->copies, "stripe_size",
                     (int)dataset->stripe_size);
}

json_t *stg_describe_dataset(struct stg_service *service, const struct stg_target *target)
{
    if (target->output)
        return stg_describe_output(service, target->output);
    struct stg_db *db = service->catalog->db;
    const struct stg_dataset *dataset = &target->dataset;
    const struct stg_version *version = &target->version;
    struct stg_sums sums = stg_tallies_sum(service->catalog, version->id);
    json_t *json = stg_describe_settings(service, dataset);
    json_object_update_new(json, json_pack("{s:b, s:I, s:o, s:o, s:s}", "output", false, "version",
                                           (json_int_t)version->ref.version, "versions",
                                           describe_versions(db, dataset->id), "created",
                                           stg_describe_time(version->created_ms), "state",
                                           stg_standing_of(&sums).state));
    put(json, "files", version->files);
    put(json, "bytes", (int64_t)version->bytes);
    put(json, "reserved_bytes", (int64_t)sums.reserved_bytes);
    put(json, "cached_bytes", (int64_t)sums.cached_bytes);
    stg_describe_contents(service->catalog, version->id, 0, json);
    /* These two are for outputs; all of an input is in its store. */
    put(json, "unflushed_bytes", 0);
    put(json, "unprotected_bytes", 0);
    json_object_set_new(json, "pins", describe_pins(service, dataset->id));
    json_object_set_new(json, "leases", describe_leases(service, dataset->id));
    json_object_set_new(json, "skipped", describe_skipped(db, version->id));
    put(json, "skipped_count", version->skipped);
    json_object_set_new(json, "problems", describe_problems(service->catalog, version));
    return json;
}

static json_t *describe_failure(struct stg_db *db, const struct stg_version *version)
{
    STG_EACH_ROW (db, FAILED_ORDERS, version->id) {
        struct stg_error error = parse_failure(stg_row_text(&row, 2), version);
        return stg_json_from_error(&error);
    }
    return json_null();
}

static json_t *describe_obstacle(const struct stg_cluster *cluster)
{
    for (size_t i = 0; i < cluster->count; i++) {
        const struct stg_node *node = cluster->nodes[i];
        if (node->health != STG_UP && stg_node_usage(node).reserved_bytes > 0)
            return json_sprintf("node %s, which is down", node->name);
    }
    return json_string(stg_cluster_usage(cluster, NULL).capacity_bytes > 0
                           ? "room in the cache"
                           : "a cache node with a working drive");
}

json_t *stg_describe_progress(struct stg_catalog *catalog, const struct stg_version *version)
{
    struct stg_sums sums = stg_tallies_sum(catalog, version->id);
    struct stg_standing standing = stg_standing_of(&sums);
    bool damaged = strcmp(standing.state, "damaged") == 0;
    json_t *verify = json_object();
    put(verify, "bytes", (int64_t)version->verify_bytes);
    put(verify, "checked_bytes",
        (int64_t)(version->verify_bytes - STG_MIN(sums.unchecked_bytes, version->verify_bytes)));
    put(verify, "damaged_stripes", version->damaged_stripes);
    return json_pack(
        "{s:s, s:I, s:s, s:b, s:I, s:I, s:I, s:o, s:o, s:o, s:o?}", "name", version->ref.name,
        "version", (json_int_t)version->ref.version, "state", standing.state, "done", standing.done,
        "bytes", (json_int_t)version->bytes, "reserved_bytes", (json_int_t)sums.reserved_bytes,
        "staged_bytes", (json_int_t)sums.staged_bytes, "waiting_for",
        standing.stalled ? describe_obstacle(&catalog->cluster) : json_null(), "error",
        standing.failed ? describe_failure(catalog->db, version) : json_null(), "verify", verify,
        "damage", damaged ? stg_describe_damage(catalog, version) : NULL);
}

char *stg_describe_claim(struct stg_service *service, int64_t version)
{
    struct stg_db *db = service->catalog->db;
    if (!stg_db_number(db, "SELECT ? IN claimed", version))
        return NULL;
    STG_EACH_ROW (db, "SELECT user FROM pins WHERE version = ?", version)
        return stg_format("it is pinned by %s",
                          stg_people_name(service->people, (uid_t)stg_row_int(&row, 0)));
    STG_EACH_ROW (db, "SELECT job FROM leases WHERE version = ?", version)
        return stg_format("the job %s is using it", stg_row_text(&row, 0));
    STG_EACH_ROW (db,
                  "SELECT job, j.state FROM wants JOIN jobs j ON j.id = job"
                  " WHERE version = ? AND j.state != ? ORDER BY rank",
                  version, STG_JOB_ENDED)
        return stg_format("the job %s is %s it", stg_row_text(&row, 0),
                          stg_row_int(&row, 1) == STG_JOB_RUNNING ? "using" : "waiting for");
    STG_EACH_ROW (db, "SELECT view FROM in_use WHERE version = ?", version)
        return stg_format("a file of it is open on %s", stg_row_text(&row, 0));
    return stg_copy("it is about to be pinned or staged");
}
