/* The routes of Slurm's hooks, and the list of jobs. */
#include "routes/routes.h"

#include "http/fields.h"
#include "jobs/describe.h"
#include "jobs/queue.h"
#include "jobs/reconcile.h"
#include "metrics/monitor.h"
#include "outputs/job.h"
#include "shardstage/system.h"
#include "shardstage/text.h"

#include <errno.h>

#define WAIT_MAX_MS 10000
#define ARRAY_WAIT_MS 1200 /* within the time that a hook gives the call */
#define JOBS_MAX 10000     /* in one list */

struct request {
    struct stg_directive directive;
    int64_t user; /* -1 if it is not given */
    struct stg_caller owner;
};

static void clear_request(struct request *request)
{
    stg_caller_clear(&request->owner);
}

static int read_request(struct stg_service *service, const struct stg_call *call,
                        struct request *out, struct stg_error *err)
{
    const char *words = "";
    int64_t group = STG_NOBODY;
    out->user = -1;
    if (stg_field_text(call, "request", &words, err) < 0 ||
        stg_field_number(call, "user", 0, UINT32_MAX - 1, &out->user, err) < 0 ||
        stg_field_number(call, "group", 0, UINT32_MAX - 1, &group, err) < 0 ||
        stg_directive_parse(words, &out->directive, err) < 0)
        return -EINVAL;
    return stg_caller_of(service, out->user < 0 ? STG_NOBODY : out->user, group, &out->owner, err);
}

static int read_id(const struct stg_call *call, int64_t *job, struct stg_error *err)
{
    if (stg_number_parse(call->parts[0], 1, UINT32_MAX, job, err) < 0)
        return stg_fail(err, EINVAL, NULL, "'%s' is not the id of a job", call->parts[0]);
    return 0;
}

int stg_route_job_check(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    STG_AUTO(clear_request) struct request request = { 0 };
    if (read_request(service, call, &request, err) < 0)
        return -err->code;
    for (size_t i = 0; i < request.directive.count; i++) {
        STG_AUTO_TARGET target = { .ref = request.directive.datasets[i] };
        struct stg_caller checker = request.owner;
        checker.admin |= request.user < 0 && stg_dataset_find(service->catalog, target.ref.name);
        if (stg_target_resolve(service, &checker, STG_TO_READ, &target, err) < 0 ||
            (!request.directive.partial &&
             stg_job_check_size(service->catalog, &target.version, err) < 0))
            return -err->code;
    }
    struct stg_caller checker = request.owner;
    checker.admin |=
        request.user < 0 && stg_dataset_find(service->catalog, request.directive.output);
    return stg_job_check_output(service, &checker, &request.directive, err);
}

static void note_hook(struct stg_catalog *catalog, int64_t job, bool running, int64_t array,
                      const char *node)
{
    struct stg_db *db = catalog->db;
    int64_t wall_ms = stg_wall_ms();
    stg_db_run(
        db,
        "UPDATE jobs SET touched = ?1, gone = 0, error = NULL, array = coalesce(nullif(?2, 0),"
        " array), asked = iif(asked = 0 AND NOT ?3, ?1, asked) WHERE id = ?4",
        wall_ms, array, running, job);
    /* The burst buffer asks only for a job that is free to start. */
    int64_t rank =
        stg_db_number(db, "SELECT iif(expected > 0, expected, asked) FROM jobs WHERE id = ?", job);
    stg_job_set_state(catalog, job, running ? STG_JOB_RUNNING : STG_JOB_PENDING,
                      running ? STG_RANK_RUNNING : rank);
    if (running && node)
        stg_db_run(db, "INSERT OR IGNORE INTO job_nodes VALUES (?, ?)", job, node);
}

int stg_route_job_put(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    struct stg_catalog *catalog = service->catalog;
    STG_AUTO(clear_request) struct request request = { 0 };
    int64_t job = 0;
    int64_t array = 0;
    bool running = false;
    const char *node = NULL;
    if (read_id(call, &job, err) < 0 || read_request(service, call, &request, err) < 0 ||
        stg_field_number(call, "array", 0, UINT32_MAX, &array, err) < 0 ||
        stg_field_flag(call, "running", &running, err) < 0 ||
        stg_field_text(call, "node", &node, err) < 0)
        return -err->code;
    if (request.user < 0)
        return stg_fail(err, EINVAL, NULL, "a job needs a user");
    stg_job_open(catalog, job, request.user);
    note_hook(catalog, job, running, array, node);

    /* Hooks are not told the array, and Slurm forgets a job soon after it ends. */
    if (!call->mark++ && !stg_db_number(catalog->db, "SELECT array FROM jobs WHERE id = ?", job))
        stg_queue_hurry(service->queue);
    int64_t deadline_ms = call->arrived_ms + ARRAY_WAIT_MS;
    if (stg_queue_usable(service->queue) && stg_now_ms() < deadline_ms &&
        !stg_queue_read_since(service->queue, call->arrived_ms) &&
        stg_job_needs_array(catalog, job, &request.directive)) {
        stg_queue_demand(service->queue);
        return stg_call_wait(call, STG_TOPIC_THREADS, deadline_ms, stg_route_job_put);
    }

    if (stg_job_want(service, job, &request.owner, &request.directive, true, err) < 0)
        return -err->code;
    if (running && node)
        stg_job_mirror(catalog, job, node);
    call->reply = stg_describe_job(service, job, &request.owner);
    if (request.directive.count > 0)
        stg_wait_for_job(&service->monitor->waits, job, call->arrived_ms);
    stg_waits_tell_job(&service->monitor->waits, job, call->reply, stg_now_ms());
    return 0;
}

int stg_route_job_end(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    struct stg_db *db = service->catalog->db;
    int64_t job = 0;
    const char *node = NULL;
    if (read_id(call, &job, err) < 0 || stg_field_text(call, "node", &node, err) < 0)
        return -EINVAL;
    stg_db_run(db, "DELETE FROM job_nodes WHERE job = ?1 AND (?2 IS NULL OR node = ?2)", job, node);
    if (stg_db_run(db,
                   "UPDATE jobs SET gone = 1, touched = ?2 WHERE id = ?1 AND state < ?3"
                   " AND NOT EXISTS (SELECT 1 FROM job_nodes WHERE job = ?1)",
                   job, stg_wall_ms() - 1, STG_JOB_ENDED) == 0)
        return 0;
    if (stg_queue_usable(service->queue))
        stg_queue_hurry(service->queue);
    else
        stg_jobs_believe_hooks(service->catalog);
    return 0;
}

int stg_route_job(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    int64_t job = 0;
    if (read_id(call, &job, err) < 0)
        return -EINVAL;
    struct stg_caller reader = call->caller;
    reader.admin |= reader.slurm;
    STG_AUTO_JSON json_t *reply =
        stg_db_number(service->catalog->db, "SELECT ? OR user = ? FROM jobs WHERE id = ?",
                      reader.admin, reader.person.uid, job)
            ? stg_describe_job(service, job, &reader)
            : NULL;
    if (!reply)
        return stg_fail(err, ENOENT, "`shardstage jobs` lists yours",
                        "no job %s has asked for data", call->parts[0]);
    int64_t wait_ms = stg_call_query(call, "wait_ms");
    int64_t deadline_ms = call->arrived_ms + STG_MIN(wait_ms, WAIT_MAX_MS);
    if (!stg_json_bool(reply, "ready") && json_is_null(json_object_get(reply, "error")) &&
        stg_now_ms() < deadline_ms)
        return stg_call_wait(call, STG_TOPIC_PROGRESS, deadline_ms, stg_route_job);
    if (call->caller.slurm)
        stg_waits_tell_job(&service->monitor->waits, job, reply, stg_now_ms());
    call->reply = STG_TAKE(reply);
    return 0;
}

int stg_route_jobs(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    bool anonymous = call->caller.slurm && stg_call_query(call, "anonymous");
    uid_t user = anonymous ? STG_NOBODY : call->caller.slurm ? stg_call_query(call, "user") : 0;
    STG_AUTO(stg_caller_clear) struct stg_caller other = { 0 };
    if (user && stg_caller_of(service, user, STG_NOBODY, &other, err) < 0)
        return -err->code;
    const struct stg_caller *reader = user ? &other : &call->caller;
    json_t *jobs = json_array();
    STG_EACH_ROW (service->catalog->db,
                  "SELECT id FROM jobs WHERE " STG_JOBS_LISTED " ORDER BY rank, id LIMIT ?",
                  STG_JOB_ENDED, anonymous || reader->admin, reader->person.uid, JOBS_MAX)
        json_array_append_new(jobs, stg_describe_job(service, stg_row_int(&row, 0), reader));
    call->reply =
        json_pack("{s:o, s:o}", "jobs", jobs, "queue", stg_queue_describe(service->queue));
    return 0;
}
