/* One stripe on its way to a drive, from reserving its space to its commit. */
#include "inspect/inspection.h"
#include "shardstage/system.h"
#include "shardstage/wire.h"
#include "stage/state.h"

static uint32_t stripe_length(const struct stg_job *job, uint64_t stripe)
{
    return stg_stripe_length(job->order->object.size, job->order->object.stripe_size, stripe);
}

static uint64_t task_offset(const struct stg_task *task)
{
    return task->stripe * task->job->order->object.stripe_size;
}

struct stg_task *stg_task_find(const struct stg_job *job, uint64_t stripe)
{
    struct stg_task *task;
    TAILQ_FOREACH (task, &job->tasks, job_link) {
        if (task->stripe == stripe)
            return task;
    }
    return NULL;
}

uint64_t stg_bay_room(const struct stg_bay *bay)
{
    uint64_t capacity = bay->drive->failed ? 0 : bay->drive->capacity_bytes;
    uint64_t claimed = stg_drive_used(bay->drive) + bay->reserved_bytes;
    return capacity - STG_MIN(claimed, capacity);
}

bool stg_task_fits(const struct stg_job *job, uint64_t stripe)
{
    return stg_io_round_up(stripe_length(job, stripe)) <= stg_bay_room(job->bay);
}

struct stg_task *stg_task_open(struct stg_stager *stager, struct stg_job *job, uint64_t stripe)
{
    uint32_t length = stripe_length(job, stripe);
    struct stg_task *task =
        stg_alloc(1, sizeof *task + stg_wire_blocks(0, length) * sizeof *task->sums);
    task->job = job;
    task->stripe = stripe;
    task->length = length;
    TAILQ_INSERT_TAIL(&job->tasks, task, job_link);
    TAILQ_INSERT_TAIL(&stager->unfinished, task, link);
    stager->tasks++;
    job->bay->tasks++;
    job->bay->reserved_bytes += stg_io_round_up(length);
    stg_queue_note_begun(job, length);
    return task;
}

static void name_peers(struct stg_piece *piece, const struct stg_task *task)
{
    const struct stg_order *order = task->job->order;
    stg_strings_clear(&piece->peers);
    for (size_t i = 0; i < order->peer_count; i++) {
        if (order->peers[i].slots & stg_slot_of(task->stripe))
            stg_strings_add(&piece->peers, order->peers[i].address);
    }
}

void stg_task_take_piece(struct stg_stager *stager, struct stg_task *task)
{
    struct stg_job *job = task->job;
    struct stg_piece *piece =
        stg_piece_hold(stager, &job->order->object, task_offset(task) + task->begun, false);
    piece->task = task;
    task->pieces++;
    task->begun += piece->range.length;
    if (task->begun == task->length)
        TAILQ_REMOVE(&stager->unfinished, task, link);
    if (piece->state == STG_PIECE_WAITING)
        name_peers(piece, task);
    if (piece->state == STG_PIECE_READY)
        stg_piece_hand_to_writer(stager, piece);
}

void stg_task_close(struct stg_stager *stager, struct stg_task *task)
{
    struct stg_job *job = task->job;
    TAILQ_REMOVE(&job->tasks, task, job_link);
    stager->tasks--;
    job->bay->tasks--;
    job->bay->reserved_bytes -= stg_io_round_up(task->length);
    free(task);
    if (TAILQ_EMPTY(&job->tasks))
        stg_draft_close(job->bay->drive, &job->id, &job->draft);
    pthread_cond_broadcast(&stager->task_closed);
    stg_bay_consider_commit(job->bay);
    stg_movers_wake(stager);
}

static void queue_for_commit(struct stg_task *task)
{
    struct stg_bay *bay = task->job->bay;
    TAILQ_INSERT_TAIL(&bay->written, task, link);
    if (bay->written_count++ == 0) {
        bay->first_written_ms = stg_now_ms();
        pthread_cond_signal(&bay->wake[STG_COMMITTER]); /* to set its alarm */
    }
    stg_bay_consider_commit(bay);
}

static void let_go(struct stg_stager *stager, struct stg_piece *piece)
{
    piece->task->pieces--;
    piece->task = NULL;
    stg_piece_release(stager, piece);
}

void stg_task_piece_done(struct stg_stager *stager, struct stg_piece *piece, bool written)
{
    struct stg_task *task = piece->task;
    if (written) {
        memcpy(&task->sums[(piece->range.offset - task_offset(task)) / STG_BLOCK_BYTES],
               piece->sums, stg_wire_blocks(0, piece->range.length) * sizeof *piece->sums);
        task->written += piece->range.length;
        /* Readers can wait for a stripe's commit, but not for the rest of a long stripe. */
        bool unwanted = piece->range.length == task->length && !piece->demanded;
        piece->kept_for_inspection =
            unwanted && stg_inspection_wants(task->job->inspection, piece->range);
        piece->spent = unwanted && !piece->kept_for_inspection;
    }
    let_go(stager, piece);
    if (task->written == task->length)
        queue_for_commit(task);
    else if (task->pieces == 0 && task->begun == task->length)
        stg_task_close(stager, task);
}

void stg_task_abandon(struct stg_stager *stager, struct stg_task *task)
{
    if (task->written == task->length)
        return;
    for (uint32_t at = 0; at < task->begun; at += STG_PIECE_BYTES) {
        struct stg_piece *piece =
            stg_piece_find(stager, &task->job->order->object, task_offset(task) + at);
        if (piece && piece->task == task && piece->state != STG_PIECE_READY)
            let_go(stager, piece);
    }
    if (task->begun < task->length)
        TAILQ_REMOVE(&stager->unfinished, task, link);
    task->begun = task->length;
    if (task->pieces == 0)
        stg_task_close(stager, task);
}
