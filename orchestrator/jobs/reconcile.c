#include "jobs/reconcile.h"

#include "shardstage/hostlist.h"
#include "work/directory.h"

#include <string.h>

#define DAY_MS INT64_C(86400000)
#define REMEMBER_MS DAY_MS /* an ended job's versions, for a requeue or the rest of its array */
#define UNHEARD_MS (30 * DAY_MS)

static void record_error(struct stg_db *db, int64_t job, const struct stg_error *error)
{
    STG_AUTO_FREE char *text = stg_catalog_error_text(error);
    stg_db_run(db, "UPDATE jobs SET error = ?1 WHERE id = ?2 AND error IS NOT ?1", text, job);
}

/* The owner can edit a comment while the job waits. */
static void drop_other_wants(struct stg_db *db, int64_t job, const struct stg_directive *directive)
{
    char names[STG_JOB_DATASETS_MAX * (STG_NAME_MAX + 1) + 2] = ",";
    char *end = names + 1;
    for (size_t i = 0; i < directive->count; i++)
        end = stpcpy(stpcpy(end, directive->datasets[i].name), ",");
    stg_db_run(
        db, "DELETE FROM wants WHERE job = ? AND NOT frozen AND NOT instr(?, ',' || name || ',')",
        job, names);
}

static void follow_request(struct stg_service *service, const struct stg_queued_job *job,
                           const char *words)
{
    STG_AUTO(stg_caller_clear) struct stg_caller owner = { 0 };
    struct stg_directive directive;
    struct stg_error error;
    if (stg_caller_of(service, job->user, job->group, &owner, &error) < 0)
        return; /* until a later reading */
    int rc = stg_directive_parse(words, &directive, &error);
    if (rc == 0)
        rc = stg_job_want(service, job->id, &owner, &directive, job->state == STG_JOB_RUNNING,
                          &error);
    if (rc < 0)
        directive.count = 0;
    drop_other_wants(service->catalog->db, job->id, &directive);
    record_error(service->catalog->db, job->id, rc < 0 ? &error : NULL);
}

static void mirror_on_nodes(struct stg_catalog *catalog, const struct stg_queued_job *job)
{
    STG_AUTO(stg_strings_clear) struct stg_strings hosts = { 0 };
    struct stg_error ignored;
    if (!stg_job_has_mirrors(catalog, job->id) ||
        stg_hostlist_expand(job->nodes, &hosts, &ignored) < 0)
        return;
    for (size_t i = 0; i < hosts.count; i++)
        stg_job_mirror(catalog, job->id, hosts.items[i]);
}

static char *request_of(const struct stg_queued_job *job)
{
    char *words = stg_directive_of_script(job->burst_buffer);
    return words ? words : stg_directive_of_comment(job->comment);
}

bool stg_jobs_need_owners(struct stg_service *service, const struct stg_queue_listing *listing)
{
    bool missing = false;
    for (size_t i = 0; i < listing->count; i++) {
        const struct stg_queued_job *job = &listing->jobs[i];
        STG_AUTO_FREE char *words = job->state == STG_JOB_ENDED ? NULL : request_of(job);
        struct stg_error unused;
        missing |= words && stg_directory_need_user(service->directory, job->user, &unused) < 0;
    }
    return missing;
}

static void update_job(struct stg_service *service, const struct stg_queued_job *job,
                       int64_t began_wall_ms)
{
    struct stg_catalog *catalog = service->catalog;
    struct stg_db *db = catalog->db;
    STG_AUTO_FREE char *words = job->state == STG_JOB_ENDED ? NULL : request_of(job);
    if (words)
        stg_job_open(catalog, job->id, job->user);
    if (stg_db_run(db,
                   "UPDATE jobs SET array = ?1, expected = ?2, gone = 0 WHERE id = ?3 AND user = ?4"
                   " AND touched < ?5",
                   job->array, job->start_ms, job->id, job->user, began_wall_ms) == 0)
        return;
    int64_t asked_ms = stg_db_number(db, "SELECT asked FROM jobs WHERE id = ?", job->id);
    bool hooked = stg_db_number(db, "SELECT touched FROM jobs WHERE id = ?", job->id);
    stg_db_run(db, "INSERT OR IGNORE INTO listed VALUES (?)", job->id);
    stg_job_set_state(catalog, job->id, job->state, stg_job_rank(job, asked_ms));
    if (words && !hooked)
        follow_request(service, job, words);
    else if (!hooked && job->state == STG_JOB_PENDING)
        stg_db_run(db, "DELETE FROM wants WHERE job = ? AND NOT frozen", job->id);
    if (job->state == STG_JOB_RUNNING)
        mirror_on_nodes(catalog, job);
}

static void end_jobs(struct stg_catalog *catalog, struct stg_numbers jobs)
{
    for (size_t i = 0; i < jobs.count; i++)
        stg_job_set_state(catalog, jobs.items[i], STG_JOB_ENDED, 0);
    stg_numbers_clear(&jobs);
}

void stg_jobs_reconcile(struct stg_service *service, const struct stg_queue_listing *listing,
                        int64_t began_wall_ms)
{
    struct stg_db *db = service->catalog->db;
    /* First, so that any task can find the versions of those that came before it. */
    for (size_t i = 0; i < listing->count; i++)
        stg_db_run(db, "UPDATE jobs SET array = ? WHERE id = ? AND user = ? AND array IS NULL",
                   listing->jobs[i].array, listing->jobs[i].id, listing->jobs[i].user);
    for (size_t i = 0; i < listing->count; i++)
        update_job(service, &listing->jobs[i], began_wall_ms);
    end_jobs(service->catalog,
             stg_db_numbers(
                 db, "SELECT id FROM jobs WHERE state < ? AND touched < ? AND id NOT IN listed",
                 STG_JOB_ENDED, began_wall_ms));
    stg_db_run(db, "DELETE FROM listed");
}

void stg_jobs_believe_hooks(struct stg_catalog *catalog)
{
    end_jobs(catalog, stg_db_numbers(catalog->db, "SELECT id FROM jobs WHERE state < ? AND gone",
                                     STG_JOB_ENDED));
}

void stg_jobs_expire(struct stg_catalog *catalog, bool queue_usable, int64_t wall_ms)
{
    stg_db_run(catalog->db, "DELETE FROM jobs WHERE state = ? AND changed < ?", STG_JOB_ENDED,
               wall_ms - REMEMBER_MS);
    if (!queue_usable)
        end_jobs(catalog,
                 stg_db_numbers(
                     catalog->db,
                     "SELECT id FROM jobs WHERE state IN (?, ?) AND changed < ?3 AND touched < ?3",
                     STG_JOB_PENDING, STG_JOB_RUNNING, wall_ms - UNHEARD_MS));
}
