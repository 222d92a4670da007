#include "jobs/book.h"

#include "catalog/roster.h"
#include "outputs/job.h"
#include "shardstage/system.h"
#include "shardstage/text.h"
#include "work/directory.h"

#include <errno.h>
#include <string.h>

/* The frozen wants, as w, whose version still exists, with their jobs as j. */
#define FROZEN                                                                                     \
    "FROM jobs j CROSS JOIN wants w ON w.job = j.id AND w.frozen"                                  \
    " JOIN versions v ON v.id = w.version AND v.dataset = ?1"

int stg_caller_of(struct stg_service *service, uid_t user, gid_t group, struct stg_caller *out,
                  struct stg_error *err)
{
    if (stg_directory_need_user(service->directory, user, err) < 0)
        return -err->code;
    *out = (struct stg_caller){ .person = { user, stg_alloc(1, sizeof(gid_t)), 1 } };
    out->person.gids[0] = group;
    stg_service_recognise(service, out);
    return 0;
}

void stg_caller_clear(struct stg_caller *caller)
{
    free(caller->person.gids);
}

int stg_job_check_size(const struct stg_catalog *catalog, const struct stg_version *version,
                       struct stg_error *err)
{
    uint64_t capacity_bytes = 0;
    for (size_t i = 0; i < catalog->cluster.count; i++)
        capacity_bytes += stg_node_usage(catalog->cluster.nodes[i]).capacity_bytes;
    if (capacity_bytes == 0 || version->bytes <= capacity_bytes / version->copies)
        return 0;
    return stg_fail(err, ENOSPC, "add partial=yes to stage a part and read the rest from the store",
                    "%s needs %s%s, and the whole cache holds %s", version->ref.name,
                    stg_size_text(version->bytes * version->copies).text,
                    version->copies > 1 ? " with its copies" : "",
                    stg_size_text(capacity_bytes).text);
}

void stg_job_open(struct stg_catalog *catalog, int64_t job, uid_t user)
{
    stg_db_run(catalog->db, "DELETE FROM jobs WHERE id = ? AND user != ?", job, user);
    stg_db_run(catalog->db, "INSERT OR IGNORE INTO jobs (id, user, changed) VALUES (?, ?, ?)", job,
               user, stg_wall_ms());
}

void stg_job_set_state(struct stg_catalog *catalog, int64_t job, enum stg_job_state state,
                       int64_t rank)
{
    struct stg_db *db = catalog->db;
    int64_t wall_ms = stg_wall_ms();
    if (stg_db_run(db, "UPDATE jobs SET rank = ?1 WHERE id = ?2 AND rank != ?1", rank, job) > 0)
        catalog->changes |= STG_CHANGED_JOBS;
    if (stg_db_run(db, "UPDATE jobs SET state = ?1, changed = ?2 WHERE id = ?3 AND state != ?1",
                   state, wall_ms, job) == 0)
        return;
    if (state != STG_JOB_RUNNING)
        stg_db_run(db, "DELETE FROM job_nodes WHERE job = ?", job);
    stg_db_run(db, "UPDATE wants SET state = ? WHERE job = ?", STG_WANT_NEW, job);
    stg_db_run(db,
               "UPDATE versions SET used = ? WHERE id IN (SELECT version FROM wants WHERE job = ?)",
               wall_ms, job);
    catalog->changes |= STG_CHANGED_JOBS | STG_CHANGED_PROGRESS;
    catalog->changes |= state == STG_JOB_ENDED ? STG_CHANGED_ROOM : 0;
}

/* The job's own, or else that of another task of its array; or 0. */
static int64_t frozen_version(struct stg_db *db, int64_t job, int64_t dataset)
{
    int64_t own = stg_db_number(db, "SELECT w.version " FROZEN " WHERE j.id = ?2", dataset, job);
    return own ? own
               : stg_db_number(db,
                               "SELECT w.version " FROZEN " WHERE (j.array, j.user) ="
                               " (SELECT array, user FROM jobs WHERE id = ?2)",
                               dataset, job);
}

static int choose_version(struct stg_service *service, int64_t job, const struct stg_caller *owner,
                          const struct stg_ref *ref, struct stg_version *out, struct stg_error *err)
{
    STG_AUTO_TARGET target = { .ref = *ref };
    int rc = stg_target_resolve(service, owner, STG_TO_READ, &target, err);
    if (rc < 0)
        return rc;
    *out = target.version;
    int64_t frozen = ref->version ? 0 : frozen_version(service->catalog->db, job, out->dataset);
    if (frozen)
        stg_version_load(service->catalog, frozen, out);
    return 0;
}

int stg_job_want(struct stg_service *service, int64_t job, const struct stg_caller *owner,
                 const struct stg_directive *directive, bool freeze, struct stg_error *err)
{
    struct stg_catalog *catalog = service->catalog;
    struct stg_version versions[STG_JOB_DATASETS_MAX];
    /* A job that is already running needs its versions, whether or not they can be staged. */
    bool must_fit = !directive->partial &&
                    stg_db_number(catalog->db, "SELECT state != ? FROM jobs WHERE id = ?",
                                  STG_JOB_RUNNING, job);
    for (size_t i = 0; i < directive->count; i++)
        if (choose_version(service, job, owner, &directive->datasets[i], &versions[i], err) < 0 ||
            (must_fit && stg_job_check_size(catalog, &versions[i], err) < 0))
            return -err->code;
    if (stg_job_set_output(service, job, owner, directive, freeze, err) < 0)
        return -err->code;
    for (size_t i = 0; i < directive->count; i++)
        if (stg_db_run(catalog->db,
                       "INSERT INTO wants (job, name, version, partial, frozen, position) VALUES"
                       " (?1, ?2, ?3, ?4, ?5, (SELECT count(*) FROM wants WHERE job = ?1))"
                       " ON CONFLICT DO UPDATE SET version = ?3, partial = ?4, frozen = ?5,"
                       " state = ?6 WHERE version != ?3 OR partial != ?4 OR frozen < ?5",
                       job, versions[i].ref.name, versions[i].id, directive->partial, freeze,
                       STG_WANT_NEW) > 0)
            catalog->changes |= STG_CHANGED_JOBS;
    return 0;
}

bool stg_job_needs_array(struct stg_catalog *catalog, int64_t job,
                         const struct stg_directive *directive)
{
    struct stg_db *db = catalog->db;
    if (stg_db_number(db, "SELECT array FROM jobs WHERE id = ?", job))
        return false;
    for (size_t i = 0; i < directive->count; i++) {
        int64_t dataset = stg_dataset_find(catalog, directive->datasets[i].name);
        /* An array's own id goes to its last task, so an ended job with that id has no siblings. */
        if (!directive->datasets[i].version && !frozen_version(db, job, dataset) &&
            stg_db_number(db,
                          "SELECT 1 FROM versions v CROSS JOIN wants w ON w.version = v.id"
                          " JOIN jobs j ON j.id = w.job WHERE v.dataset = ?1 AND v.id != ?2"
                          " AND w.frozen AND j.user = (SELECT user FROM jobs WHERE id = ?3)"
                          " AND (j.state != ?4 OR j.array IS NOT j.id)",
                          dataset, stg_version_find(catalog, dataset, 0), job, STG_JOB_ENDED))
            return true;
    }
    return false;
}

bool stg_job_has_mirrors(struct stg_catalog *catalog, int64_t job)
{
    return stg_db_number(
        catalog->db,
        "SELECT 1 FROM wants JOIN versions v ON v.id = version WHERE job = ? AND layout = ?", job,
        STG_MIRRORED);
}

static const struct stg_node *node_on(const struct stg_catalog *catalog, const char *host)
{
    const struct stg_node *node = stg_roster_find(catalog, host);
    for (size_t i = 0; !node && i < catalog->cluster.count; i++)
        if (catalog->cluster.nodes[i]->host && strcmp(catalog->cluster.nodes[i]->host, host) == 0)
            node = catalog->cluster.nodes[i];
    return node;
}

void stg_job_mirror(struct stg_catalog *catalog, int64_t job, const char *host)
{
    const struct stg_node *node = node_on(catalog, host);
    STG_AUTO_NUMBERS versions =
        stg_db_numbers(catalog->db,
                       "INSERT OR IGNORE INTO mirrors SELECT version, ?1 FROM wants JOIN versions v"
                       " ON v.id = version WHERE ?1 AND job = ?2 AND layout = ?3 RETURNING version",
                       node ? node->id : 0, job, STG_MIRRORED);
    for (size_t i = 0; i < versions.count; i++)
        stg_version_unsettle(catalog, versions.items[i]);
}
