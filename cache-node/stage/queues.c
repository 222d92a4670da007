/* The jobs that are filling: a queue for each user's staging, and one for all rebuilding. */
#include "stage/state.h"

static struct stg_queue *find_or_add(struct stg_stager *stager, int kind, int64_t user)
{
    struct stg_queue *queue;
    TAILQ_FOREACH (queue, &stager->queues, link) {
        if (queue->kind == kind && queue->backlog.user == user)
            return queue;
    }
    queue = stg_alloc(1, sizeof *queue);
    queue->kind = kind;
    queue->backlog.user = user;
    TAILQ_INIT(&queue->filling);
    TAILQ_INSERT_TAIL(&stager->queues, queue, link);
    return queue;
}

void stg_queue_join(struct stg_stager *stager, struct stg_job *job)
{
    const struct stg_order *order = job->order;
    stg_queue_leave(job);
    job->queue = order->rebuild ? find_or_add(stager, STG_REBUILDING, 0)
                                : find_or_add(stager, STG_STAGING, order->user);
    job->queue->backlog.objects++;
    if (!order->rebuild && order->slots)
        job->backlog_bytes =
            stg_slots_bytes(order->object.size, order->object.stripe_size, order->slots);
    job->queue->backlog.staging_bytes += job->backlog_bytes;
}

void stg_queue_note_begun(struct stg_job *job, uint64_t bytes)
{
    bytes = STG_MIN(bytes, job->backlog_bytes);
    job->backlog_bytes -= bytes;
    if (job->queue)
        job->queue->backlog.staging_bytes -= bytes;
}

void stg_queue_leave(struct stg_job *job)
{
    stg_queue_note_begun(job, job->backlog_bytes);
    if (job->queue)
        job->queue->backlog.objects--;
    job->queue = NULL;
}

void stg_queue_insert(struct stg_job *job)
{
    struct stg_job_list *filling = &job->queue->filling;
    struct stg_job *before = TAILQ_LAST(filling, stg_job_list);
    while (before && before->order->priority > job->order->priority)
        before = TAILQ_PREV(before, stg_job_list, link);
    if (before)
        TAILQ_INSERT_AFTER(filling, before, job, link);
    else
        TAILQ_INSERT_HEAD(filling, job, link);
}

static struct stg_turn turn_of(const struct stg_job *job)
{
    return (struct stg_turn){ job->queue->served_bytes, job->order->priority };
}

struct stg_job *stg_queues_next(const struct stg_stager *stager, int kind)
{
    struct stg_job *best = NULL;
    const struct stg_queue *queue;
    TAILQ_FOREACH (queue, &stager->queues, link) {
        struct stg_job *job = queue->kind == kind ? TAILQ_FIRST(&queue->filling) : NULL;
        if (job && (!best || stg_turn_before(turn_of(job), turn_of(best), stager->level_bytes)))
            best = job;
    }
    return best;
}

void stg_queue_charge(struct stg_stager *stager, struct stg_queue *queue, uint32_t bytes)
{
    if (queue->kind == STG_STAGING)
        stg_turn_take(&queue->served_bytes, &stager->level_bytes, bytes);
}

void stg_queues_prune(struct stg_stager *stager, bool all)
{
    for (struct stg_queue *queue = TAILQ_FIRST(&stager->queues), *next; queue; queue = next) {
        next = TAILQ_NEXT(queue, link);
        if (all || (queue->backlog.objects == 0 && queue->served_bytes <= stager->level_bytes)) {
            TAILQ_REMOVE(&stager->queues, queue, link);
            free(queue);
        }
    }
}

struct stg_backlog stg_stager_backlog(struct stg_stager *stager)
{
    STG_LOCKED(&stager->lock);
    struct stg_backlog backlog = { .objects = stager->job_count };
    const struct stg_queue *queue;
    TAILQ_FOREACH (queue, &stager->queues, link)
        backlog.staging_bytes += queue->backlog.staging_bytes;
    return backlog;
}

size_t stg_stager_users(struct stg_stager *stager, struct stg_backlog **out)
{
    STG_LOCKED(&stager->lock);
    size_t count = 0;
    const struct stg_queue *queue;
    *out = NULL;
    TAILQ_FOREACH (queue, &stager->queues, link) {
        if (queue->kind != STG_STAGING || queue->backlog.objects == 0)
            continue;
        *out = stg_resize(*out, count + 1, sizeof **out);
        (*out)[count++] = queue->backlog;
    }
    return count;
}
