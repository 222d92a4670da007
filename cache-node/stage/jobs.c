/* The life of the work on one object: check, trim, fill and inspect, report. */
#include "base/tree.h"
#include "inspect/inspection.h"
#include "shardstage/log.h"
#include "stage/state.h"

#include <errno.h>

/* A job starts over when its drive fails, or its file is damaged while it works. */
#define ATTEMPTS_MAX 3

static struct stg_log_limit failure_log;

struct stg_job *stg_job_find(struct stg_stager *stager, const struct stg_id *id)
{
    return stg_tree_find(&stager->jobs, id, stg_compare_ids);
}

static struct stg_job *add_job(struct stg_stager *stager, struct stg_order *order)
{
    struct stg_job *job = stg_alloc(1, sizeof *job);
    job->id = order->object.id;
    job->order = order;
    job->state = STG_JOB_ENDING;
    job->draft = (struct stg_draft){ -1, -1 };
    TAILQ_INIT(&job->tasks);
    stg_tree_add(&stager->jobs, job, stg_compare_ids);
    stager->job_count++;
    return job;
}

static void free_job(void *item)
{
    struct stg_job *job = item;
    for (struct stg_task *task = TAILQ_FIRST(&job->tasks), *next; task; task = next) {
        next = TAILQ_NEXT(task, job_link);
        free(task);
    }
    if (job->bay)
        stg_draft_close(job->bay->drive, &job->id, &job->draft);
    stg_inspection_free(job->inspection);
    stg_order_free(job->order);
    stg_order_free(job->successor);
    free(job->error);
    free(job);
}

void stg_jobs_free(struct stg_stager *stager)
{
    tdestroy(stager->jobs, free_job);
    stg_queues_prune(stager, true);
}

/* The drive that has the object, else the one that the order names, else the emptiest. */
static void choose_bay(struct stg_stager *stager, struct stg_job *job)
{
    const struct stg_drive *holder = stg_shelf_find(stager->shelf, &job->id, &job->record);
    job->bay = holder ? &stager->bays[holder - stager->shelf->drives] : NULL;
    if (holder)
        return;
    job->record = (struct stg_record){ 0 };
    for (size_t i = 0; i < stager->shelf->count; i++) {
        struct stg_bay *bay = &stager->bays[i];
        if (bay->drive->failed)
            continue;
        bool is_named = strcmp(bay->drive->id.text, job->order->drive.text) == 0;
        if (is_named || !job->bay || stg_bay_room(bay) > stg_bay_room(job->bay))
            job->bay = bay;
        if (is_named)
            return;
    }
}

struct stg_job *stg_job_improvise(struct stg_stager *stager, const struct stg_object *object)
{
    struct stg_job *job = add_job(stager, stg_order_new(object));
    choose_bay(stager, job);
    return job;
}

void stg_job_refresh(struct stg_job *job)
{
    if (!job->bay || !stg_drive_find(job->bay->drive, &job->id, &job->record))
        job->record = (struct stg_record){ 0 };
}

void stg_job_set_error(struct stg_job *job, const struct stg_error *error)
{
    if (!job->error)
        job->error = memcpy(stg_alloc(1, sizeof *error), error, sizeof *error);
}

void stg_job_trim(struct stg_job *job)
{
    job->state = STG_JOB_UPKEEP;
    TAILQ_INSERT_TAIL(&job->bay->to_trim, job, link);
    job->bay->trims++;
    pthread_cond_signal(&job->bay->wake[STG_KEEPER]);
}

void stg_job_fill(struct stg_stager *stager, struct stg_job *job)
{
    job->state = STG_JOB_ENDING;
    stg_inspection_wake(job->inspection);
    if (job->error || job->successor || (job->order->slots & ~job->record.slots) == 0)
        return;
    stg_queue_insert(job);
    job->state = STG_JOB_FILLING;
    stg_movers_wake(stager);
}

void stg_job_stop_filling(struct stg_job *job)
{
    if (job->state != STG_JOB_FILLING)
        return;
    TAILQ_REMOVE(&job->queue->filling, job, link);
    job->state = STG_JOB_ENDING;
}

static void wind_down(struct stg_stager *stager, struct stg_job *job, uint64_t kept_slots)
{
    stg_job_stop_filling(job);
    for (struct stg_task *task = TAILQ_FIRST(&job->tasks), *next; task; task = next) {
        next = TAILQ_NEXT(task, job_link);
        if (!(kept_slots & stg_slot_of(task->stripe)))
            stg_task_abandon(stager, task);
    }
}

static void begin(struct stg_stager *stager, struct stg_job *job)
{
    const struct stg_order *order = job->order;
    free(STG_TAKE(job->error));
    job->cursor = 0;
    job->blocked_ms = 0;
    job->attempts++;
    stg_queue_join(stager, job);
    stg_inspection_follow_order(stager, job);
    choose_bay(stager, job);
    if (!order->slots)
        stg_pieces_forget(stager, &job->id);
    else if (!job->bay)
        stg_job_set_error(job, &stager->shelf->drives[0].failure);
    if (job->record.bytes == 0) {
        stg_job_fill(stager, job);
    } else if (order->verify && order->slots) {
        job->state = STG_JOB_UPKEEP;
        TAILQ_INSERT_TAIL(&job->bay->to_check, job, link);
        pthread_cond_signal(&job->bay->wake[STG_CHECKER]);
    } else {
        stg_job_trim(job);
    }
}

static void begin_anew(struct stg_stager *stager, struct stg_order *order)
{
    struct stg_job *job = add_job(stager, order);
    begin(stager, job);
    stg_job_advance(stager, job);
}

static void conclude(struct stg_stager *stager, struct stg_job *job)
{
    if (job->error && job->error->code != ECANCELED)
        stg_log_limited(&failure_log, "cannot stage %s: %s", job->order->object.url,
                        job->error->cause);
    if (job->order->number)
        stg_reports_end_order(stager->reports, &job->id, job->order->number, job->error,
                              job->inspection ? job->inspection->verdict : NULL);
    stg_queue_leave(job);
    stager->job_count--;
    tdelete(job, &stager->jobs, stg_compare_ids);
}

static void finish(struct stg_stager *stager, struct stg_job *job)
{
    if (!job->disowned)
        conclude(stager, job);
    free_job(job);
}

void stg_job_disown(struct stg_stager *stager, struct stg_job *job, const struct stg_error *error)
{
    stg_job_set_error(job, error);
    wind_down(stager, job, 0);
    stg_pieces_forget(stager, &job->id);
    conclude(stager, job);
    job->disowned = true;
    job->attempts = ATTEMPTS_MAX;
    if (job->successor)
        begin_anew(stager, STG_TAKE(job->successor));
    stg_job_advance(stager, job);
}

static bool should_retry(struct stg_job *job)
{
    bool fell_short = !job->error && (job->order->slots & ~job->record.slots) != 0;
    bool lost_drive = job->error && job->order->slots && job->bay && job->bay->drive->failed;
    if (fell_short && job->attempts >= ATTEMPTS_MAX) {
        struct stg_error error;
        stg_error_set(&error, EIO, "check that drive, and that nothing else changes its files",
                      "the cached copy of %s keeps being damaged", job->order->object.url);
        stg_job_set_error(job, &error);
    }
    return (fell_short || lost_drive) && job->attempts < ATTEMPTS_MAX;
}

static bool is_at_rest(const struct stg_job *job)
{
    return TAILQ_EMPTY(&job->tasks) && !stg_inspection_holds_job(job->inspection);
}

void stg_job_advance(struct stg_stager *stager, struct stg_job *job)
{
    while (!stager->stopping && job->state == STG_JOB_ENDING && is_at_rest(job)) {
        if (job->successor) {
            stg_order_free(job->order);
            job->order = STG_TAKE(job->successor);
            job->attempts = 0;
        } else if (!should_retry(job)) {
            finish(stager, job);
            return;
        }
        begin(stager, job);
    }
}

static void spread_failure(struct stg_stager *stager, const struct stg_job *failed,
                           struct stg_job_list *queue)
{
    for (struct stg_job *job = TAILQ_FIRST(queue), *next; job; job = next) {
        next = TAILQ_NEXT(job, link);
        if (!TAILQ_EMPTY(&job->tasks) ||
            !stg_failure_spreads(failed->order, failed->error->code, job->order))
            continue;
        stg_job_set_error(job, failed->error);
        stg_job_stop_filling(job);
        if (is_at_rest(job))
            finish(stager, job);
    }
}

void stg_job_fail(struct stg_stager *stager, struct stg_job *job, const struct stg_error *error)
{
    bool is_news = !job->error && job->order->number;
    stg_job_set_error(job, error);
    wind_down(stager, job, 0);
    for (struct stg_queue *queue = TAILQ_FIRST(&stager->queues); is_news && queue;
         queue = TAILQ_NEXT(queue, link))
        spread_failure(stager, job, &queue->filling);
    /* The piece that is next in line has left the queues, but has not been tried either. */
    const struct stg_piece *next = TAILQ_FIRST(&stager->planned);
    struct stg_job *other = is_news && next && next->task ? next->task->job : NULL;
    if (other && other != job && stg_failure_spreads(job->order, error->code, other->order)) {
        stg_job_set_error(other, error);
        wind_down(stager, other, 0);
        stg_job_advance(stager, other);
    }
}

void stg_stager_submit(struct stg_stager *stager, struct stg_order **orders, size_t count)
{
    STG_LOCKED(&stager->lock);
    stg_queues_prune(stager, false);
    for (size_t i = 0; i < count; i++) {
        struct stg_job *job = stg_job_find(stager, &orders[i]->object.id);
        if (job) {
            stg_order_free(job->successor);
            job->successor = orders[i];
            wind_down(stager, job, orders[i]->slots);
            stg_job_advance(stager, job);
        } else {
            begin_anew(stager, orders[i]);
        }
    }
}
