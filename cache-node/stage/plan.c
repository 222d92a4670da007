/* Choosing the next piece to stage: by user and priority, within the rates and the drive's size. */
#include "shardstage/system.h"
#include "shardstage/text.h"
#include "stage/state.h"

#include <errno.h>

/* The order that frees the space may arrive with the next call to the orchestrator. */
#define ROOM_PATIENCE_MS 1500
#define ROOM_RETRY_MS 100

/* Moves the cursor to the next stripe that the job lacks. False if there is none. */
static bool seek_missing(struct stg_job *job)
{
    const struct stg_object *object = &job->order->object;
    uint64_t stripes = stg_stripe_count(object->size, object->stripe_size);
    for (; job->cursor < stripes; job->cursor++) {
        if ((job->order->slots & stg_slot_of(job->cursor)) && !stg_task_find(job, job->cursor) &&
            !(job->record.bytes && stg_drive_holds(job->bay->drive, &job->record, job->cursor)))
            return true;
    }
    return false;
}

static uint32_t piece_length(const struct stg_job *job, uint64_t stripe, uint32_t within)
{
    const struct stg_object *object = &job->order->object;
    return stg_piece_around(object, stripe * object->stripe_size + within).length;
}

static bool may_move(struct stg_pace *pace, uint32_t bytes, int64_t *delay_ms)
{
    int64_t wait_ms = stg_pace_delay_ms(pace, bytes, stg_now_ms());
    if (wait_ms > 0)
        *delay_ms = STG_MIN(*delay_ms, wait_ms);
    return wait_ms == 0;
}

/* Readers' fetches may have used the room that was reserved on one drive, leaving it on another. */
static bool move_to_room(struct stg_stager *stager, struct stg_job *job)
{
    const struct stg_order *order = job->order;
    if (job->record.bytes > 0 || !TAILQ_EMPTY(&job->tasks))
        return false;
    uint64_t need = stg_slots_charge(order->object.size, order->object.stripe_size, order->slots);
    for (size_t i = 0; i < stager->shelf->count; i++) {
        if (stg_bay_room(&stager->bays[i]) >= need) {
            job->bay = &stager->bays[i];
            return true;
        }
    }
    return false;
}

/* For a job whose next stripe does not fit. False while it has to wait. */
static bool seek_room(struct stg_stager *stager, struct stg_job *job, int64_t *delay_ms)
{
    struct stg_bay *bay = job->bay;
    if (!job->blocked_ms)
        job->blocked_ms = stg_now_ms();
    bool may_change = !bay->drive->failed && (bay->tasks > 0 || bay->trims > 0);
    if (!may_change && move_to_room(stager, job))
        return true;
    if (may_change || (!bay->drive->failed && stg_now_ms() - job->blocked_ms < ROOM_PATIENCE_MS)) {
        *delay_ms = STG_MIN(*delay_ms, ROOM_RETRY_MS);
        return false;
    }
    struct stg_error error;
    stg_error_set(&error, ENOSPC, "unpin and evict a dataset, or raise the size in cache.path",
                  "cache %s has reached its size of %s", bay->drive->path,
                  stg_size_text(bay->drive->capacity_bytes).text);
    stg_job_fail(stager, job, bay->drive->failed ? &bay->drive->failure : &error);
    stg_job_advance(stager, job);
    return true;
}

static void retire_if_planned(struct stg_stager *stager, struct stg_job *job)
{
    if (seek_missing(job))
        return;
    stg_job_stop_filling(job);
    stg_bay_consider_commit(job->bay);
    stg_job_advance(stager, job);
}

static bool open_next(struct stg_stager *stager, struct stg_job *job, struct stg_pace *pace,
                      int64_t *delay_ms)
{
    if (seek_missing(job)) {
        if (!stg_task_fits(job, job->cursor))
            return seek_room(stager, job, delay_ms);
        uint32_t length = piece_length(job, job->cursor, 0);
        if (!may_move(pace, length, delay_ms))
            return false;
        stg_pace_spend(pace, length);
        job->blocked_ms = 0;
        struct stg_task *task = stg_task_open(stager, job, job->cursor++);
        stg_queue_charge(stager, job->queue, task->length);
        stg_task_take_piece(stager, task);
    }
    retire_if_planned(stager, job);
    return true;
}

static struct stg_task *first_unfinished(struct stg_stager *stager, int kind)
{
    struct stg_task *task;
    TAILQ_FOREACH (task, &stager->unfinished, link) {
        if (task->job->order->rebuild == (kind == STG_REBUILDING))
            return task;
    }
    return NULL;
}

static bool step_kind(struct stg_stager *stager, int kind, int64_t *delay_ms)
{
    struct stg_pace *pace = &stager->paces[kind];
    struct stg_task *task = first_unfinished(stager, kind);
    if (!task) {
        struct stg_job *job = stg_queues_next(stager, kind);
        return job && stager->tasks < stager->tasks_max && open_next(stager, job, pace, delay_ms);
    }
    uint32_t length = piece_length(task->job, task->stripe, task->begun);
    if (!may_move(pace, length, delay_ms))
        return false;
    stg_pace_spend(pace, length);
    stg_task_take_piece(stager, task);
    return true;
}

bool stg_plan_step(struct stg_stager *stager, int64_t *delay_ms)
{
    const struct stg_job *staging = stg_queues_next(stager, STG_STAGING);
    const struct stg_job *rebuilding = stg_queues_next(stager, STG_REBUILDING);
    bool rebuild_first =
        staging && rebuilding && rebuilding->order->priority < staging->order->priority;
    return step_kind(stager, rebuild_first ? STG_REBUILDING : STG_STAGING, delay_ms) ||
           step_kind(stager, rebuild_first ? STG_STAGING : STG_REBUILDING, delay_ms);
}
