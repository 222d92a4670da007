/* Fetching for readers, and keeping on disk what is this node's to keep. */
#include "shardstage/system.h"
#include "stage/state.h"

#include <errno.h>

#define PREFETCH_MAX 256
/* A store gives up by itself. This bounds the wait for memory and for a turn as well. */
#define PATIENCE_MS (10 * 60 * 1000)

void stg_stager_note_read(struct stg_stager *stager)
{
    atomic_store_explicit(&stager->last_read_ms, stg_now_ms(), memory_order_relaxed);
}

bool stg_stager_has_readers(const struct stg_stager *stager)
{
    return stg_now_ms() - stager->last_read_ms < STG_READERS_GONE_MS;
}

static uint64_t stripe_of(const struct stg_link_read *read)
{
    return read->offset / read->object->stripe_size;
}

static bool is_on_disk(const struct stg_stager *stager, const struct stg_link_read *read)
{
    struct stg_record record;
    struct stg_drive *drive = stg_shelf_find(stager->shelf, &read->object->id, &record);
    return drive && record.size == read->object->size &&
           stg_drive_holds(drive, &record, read->offset / record.stripe_size);
}

/* The drive on which the bytes wait for their commit, or NULL. */
static struct stg_bay *awaits_commit(struct stg_stager *stager, const struct stg_link_read *read)
{
    const struct stg_job *job = stg_job_find(stager, &read->object->id);
    if (!job || TAILQ_EMPTY(&job->tasks))
        return NULL;
    const struct stg_task *task = stg_task_find(job, read->offset / job->order->object.stripe_size);
    return task && task->written == task->length ? job->bay : NULL;
}

static bool accepts(const struct stg_job *job, const struct stg_link_read *read)
{
    const struct stg_order *order = job->order;
    uint32_t stripe_size = read->object->stripe_size;
    bool wanted = order->number ? job->state == STG_JOB_FILLING &&
                                      (order->slots & stg_slot_of(stripe_of(read)))
                                : read->flags & STG_READ_KEEP;
    return wanted && job->bay && !job->error && !job->successor &&
           order->object.stripe_size == stripe_size &&
           (job->record.bytes == 0 || job->record.stripe_size == stripe_size);
}

/* Stages the reader's stripe now, if an order wants it or the reader says that one will. */
static void keep(struct stg_stager *stager, const struct stg_link_read *read)
{
    struct stg_job *job = stg_job_find(stager, &read->object->id);
    if (!job && (read->flags & STG_READ_KEEP))
        job = stg_job_improvise(stager, read->object);
    if (!job)
        return;
    uint64_t stripe = stripe_of(read);
    if (accepts(job, read) && stager->tasks < stager->tasks_max && !stg_task_find(job, stripe) &&
        stg_task_fits(job, stripe) && !is_on_disk(stager, read)) {
        stg_task_take_piece(stager, stg_task_open(stager, job, stripe));
        stg_movers_wake(stager);
    }
    stg_job_advance(stager, job);
}

/* NULL if the bytes are on a drive or about to be. A stripe is in the index before its task
 * closes, so under the lock there is no moment at which it would be fetched again. */
static struct stg_piece *demand(struct stg_stager *stager, const struct stg_link_read *read)
{
    if (!stg_piece_find(stager, read->object, read->offset) &&
        (awaits_commit(stager, read) || is_on_disk(stager, read)))
        return NULL;
    struct stg_piece *piece = stg_piece_hold(stager, read->object, read->offset, true);
    keep(stager, read);
    return piece;
}

void stg_stager_prefetch(struct stg_stager *stager, const struct stg_link_read *read)
{
    STG_LOCKED(&stager->lock);
    struct stg_piece *piece =
        stager->waiting < PREFETCH_MAX && !stager->stopping ? demand(stager, read) : NULL;
    if (piece)
        stg_piece_release(stager, piece);
}

static int await_commit(struct stg_stager *stager, const struct stg_link_read *read,
                        int64_t deadline_ms, struct stg_error *err)
{
    for (struct stg_bay *bay; (bay = awaits_commit(stager, read)) && stg_now_ms() < deadline_ms;) {
        bay->commit_awaited = true;
        stg_bay_consider_commit(bay);
        stg_wait_until(&stager->task_closed, &stager->lock, deadline_ms);
    }
    return stg_fail(err, EAGAIN, NULL, "cannot read %s from the cache", read->object->url);
}

static int await_bytes(struct stg_stager *stager, struct stg_piece *piece, uint32_t end,
                       int64_t deadline_ms, struct stg_error *err)
{
    for (;;) {
        piece->awaited = STG_MIN(piece->awaited, end);
        if (piece->received >= end)
            return 0;
        if (piece->state == STG_PIECE_FAILED) {
            *err = piece->error;
            return -err->code;
        }
        if (stg_now_ms() >= deadline_ms)
            return stg_fail(err, ETIMEDOUT, "raise cache.memory or cache.fetches",
                            "the cache node is too busy to fetch %s", piece->object.url);
        stg_wait_until(&piece->grown, &stager->lock, deadline_ms);
    }
}

int stg_stager_borrow(struct stg_stager *stager, const struct stg_link_read *read,
                      struct stg_loan *out, struct stg_error *err)
{
    int64_t deadline_ms = stg_now_ms() + PATIENCE_MS;
    STG_LOCKED(&stager->lock);
    if (stager->stopping)
        return stg_fail(err, ECANCELED, NULL, "the cache node is stopping");
    struct stg_piece *piece = demand(stager, read);
    if (!piece)
        return await_commit(stager, read, deadline_ms, err);
    uint32_t start = read->offset - piece->range.offset;
    uint32_t length = STG_MIN(read->length, piece->range.length - start);
    int rc = await_bytes(stager, piece, start + length, deadline_ms, err);
    if (rc < 0)
        stg_piece_release(stager, piece);
    else
        *out = (struct stg_loan){ piece->buffer + start, length, piece };
    return rc;
}

void stg_stager_give_back(struct stg_stager *stager, const struct stg_loan *loan)
{
    STG_LOCKED(&stager->lock);
    stg_piece_release(stager, loan->piece);
}
