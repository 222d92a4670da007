/* Which inspection goes next. Only a few are open at a time, and those take turns. */
#include "inspect/inspection.h"

#define OPEN_MAX 16 /* each may have a decompressor's window; more than there are threads */

static struct stg_inspection_list *queue_of(const struct stg_inspection *inspection)
{
    return inspection->open ? &inspection->stager->to_inspect : &inspection->stager->to_open;
}

static void close_pass(struct stg_inspection *inspection)
{
    struct stg_stager *stager = inspection->stager;
    stg_pass_free(STG_TAKE(inspection->pass));
    if (!inspection->open)
        return;
    inspection->open = false;
    TAILQ_REMOVE(&stager->open_inspections, inspection, open_link);
    stager->open_inspection_count--;
    if (!TAILQ_EMPTY(&stager->to_open))
        pthread_cond_signal(&stager->inspector_wanted);
}

void stg_inspection_free(struct stg_inspection *inspection)
{
    if (!inspection)
        return;
    if (inspection->state == STG_INSPECTION_QUEUED)
        TAILQ_REMOVE(queue_of(inspection), inspection, link);
    close_pass(inspection);
    json_decref(inspection->verdict);
    free(inspection);
}

void stg_inspection_follow_order(struct stg_stager *stager, struct stg_job *job)
{
    if (!job->order->inspect) {
        stg_inspection_free(STG_TAKE(job->inspection));
    } else if (!job->inspection) {
        job->inspection = stg_alloc(1, sizeof *job->inspection);
        *job->inspection =
            (struct stg_inspection){ .stager = stager, .job = job, .read_bytes = STG_BLOCK_BYTES };
    }
}

bool stg_inspection_wants(const struct stg_inspection *inspection, struct stg_range range)
{
    return inspection && inspection->offset < range.offset + range.length;
}

bool stg_inspection_holds_job(const struct stg_inspection *inspection)
{
    if (!inspection || inspection->state == STG_INSPECTION_PARKED)
        return false;
    const struct stg_job *job = inspection->job;
    return inspection->state == STG_INSPECTION_BUSY || (!job->error && !job->successor);
}

enum stg_source stg_inspection_source(const struct stg_inspection *inspection)
{
    const struct stg_job *job = inspection->job;
    const struct stg_object *object = &job->order->object;
    if (inspection->verdict || job->error || job->successor || job->state == STG_JOB_UPKEEP)
        return STG_FROM_NOWHERE;
    const struct stg_piece *piece = stg_piece_find(inspection->stager, object, inspection->offset);
    uint64_t stripe = inspection->offset / object->stripe_size;
    if (piece && piece->state == STG_PIECE_READY)
        return STG_FROM_MEMORY;
    if (!(job->order->slots & stg_slot_of(stripe)))
        return STG_FROM_PEER;
    bool held = job->record.bytes > 0 && stg_drive_holds(job->bay->drive, &job->record, stripe);
    return held ? STG_FROM_DRIVE : STG_FROM_NOWHERE;
}

static bool enqueue(struct stg_inspection *inspection)
{
    if (stg_inspection_source(inspection) == STG_FROM_NOWHERE)
        return false;
    inspection->state = STG_INSPECTION_QUEUED;
    TAILQ_INSERT_TAIL(queue_of(inspection), inspection, link);
    return true;
}

void stg_inspection_wake(struct stg_inspection *inspection)
{
    if (inspection && inspection->state == STG_INSPECTION_PARKED && enqueue(inspection))
        pthread_cond_signal(&inspection->stager->inspector_wanted);
}

static bool has_one_open(const struct stg_stager *stager, int64_t user)
{
    const struct stg_inspection *inspection;
    TAILQ_FOREACH (inspection, &stager->open_inspections, open_link) {
        if (inspection->job->order->user == user)
            return true;
    }
    return false;
}

/* A user who has none open goes first, so that slow shards hold up only their own user. */
static struct stg_inspection *next_to_open(const struct stg_stager *stager)
{
    int64_t passed_user = -1;
    struct stg_inspection *inspection;
    TAILQ_FOREACH (inspection, &stager->to_open, link) {
        int64_t user = inspection->job->order->user;
        if (user != passed_user && !has_one_open(stager, user))
            return inspection;
        passed_user = user;
    }
    return TAILQ_FIRST(&stager->to_open);
}

struct stg_inspection *stg_inspections_take(struct stg_stager *stager)
{
    struct stg_inspection *inspection =
        stager->open_inspection_count < OPEN_MAX ? next_to_open(stager) : NULL;
    if (!inspection && !(inspection = TAILQ_FIRST(&stager->to_inspect)))
        return NULL;
    TAILQ_REMOVE(queue_of(inspection), inspection, link);
    inspection->state = STG_INSPECTION_BUSY;
    if (!inspection->open) {
        inspection->open = true;
        TAILQ_INSERT_TAIL(&stager->open_inspections, inspection, open_link);
        stager->open_inspection_count++;
    }
    if (!TAILQ_EMPTY(&stager->to_inspect))
        pthread_cond_signal(&stager->inspector_wanted);
    return inspection;
}

void stg_inspection_give_back(struct stg_inspection *inspection)
{
    inspection->state = STG_INSPECTION_PARKED;
    if (inspection->verdict || !inspection->pass)
        close_pass(inspection);
    enqueue(inspection);
    stg_job_advance(inspection->stager, inspection->job);
}
