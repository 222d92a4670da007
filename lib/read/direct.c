/* The thread that reads pieces straight from their stores. */
#include "read/engine.h"
#include "shardstage/system.h"

#include <errno.h>

/* Wanted pieces have far more room, so that a stalled store does not hold up the others. */
#define AHEAD_FETCHES 16
#define WANTED_FETCHES 256
#define POLL_MS 1000

static void on_progress(struct stg_fetch *fetch, size_t received)
{
    struct stg_piece *piece = fetch->context;
    struct stg_reader *reader = piece->stream->reader;
    STG_HOLD(&reader->lock);
    piece->filled = (uint32_t)(fetch->offset - piece->offset + received);
    piece->moved_ms = stg_now_ms();
    if (piece->waiters > 0) {
        stg_stream_advance(piece->stream);
        stg_reader_deliver(reader);
    }
}

static void on_done(struct stg_fetch *fetch, const struct stg_error *error)
{
    struct stg_piece *piece = fetch->context;
    struct stg_reader *reader = piece->stream->reader;
    STG_HOLD(&reader->lock);
    reader->direct.running_count--;
    stg_piece_take_back(piece);
    if (!error || piece->filled == piece->length)
        stg_piece_finish(piece, NULL);
    else if (error->code == ECANCELED)
        stg_route(piece);
    else
        stg_route_after_store(piece, error);
    stg_reader_deliver(reader);
}

static struct stg_piece *next_to_start(struct stg_reader *reader)
{
    struct stg_direct *direct = &reader->direct;
    struct stg_piece *piece = stg_queue_first(&direct->queue);
    if (!piece || direct->running_count >= (piece->waiters > 0 ? WANTED_FETCHES : AHEAD_FETCHES))
        return NULL;
    stg_piece_start(piece, &direct->running);
    direct->running_count++;
    piece->fetch = (struct stg_fetch){
        .object = &piece->stream->object,
        .offset = piece->offset + piece->filled,
        .length = piece->length - piece->filled,
        .buffer = piece->buffer + piece->filled,
        .progress = on_progress,
        .done = on_done,
        .context = piece,
    };
    return piece;
}

static struct stg_piece *next_to_cancel(struct stg_reader *reader)
{
    struct stg_piece *piece;
    TAILQ_FOREACH (piece, &reader->direct.running, in_queue) {
        if ((piece->recalled || reader->stopping) && !piece->cancelling) {
            piece->cancelling = true;
            return piece;
        }
    }
    return NULL;
}

void *stg_direct_run(void *argument)
{
    struct stg_reader *reader = argument;
    struct stg_direct *direct = &reader->direct;
    STG_HOLD(&reader->lock);
    while (!reader->stopping || direct->running_count > 0 || stg_queue_first(&direct->queue)) {
        /* Only this thread ends a running piece, so both stay valid without the lock. */
        struct stg_piece *cancel = next_to_cancel(reader);
        struct stg_piece *start = cancel ? NULL : next_to_start(reader);
        pthread_mutex_unlock(&reader->lock);
        if (cancel)
            stg_fetcher_cancel(direct->fetcher, &cancel->fetch);
        else if (start)
            stg_fetcher_start(direct->fetcher, &start->fetch);
        else
            stg_fetcher_poll(direct->fetcher, -1, POLL_MS);
        pthread_mutex_lock(&reader->lock);
    }
    return NULL;
}
