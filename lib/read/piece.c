/* The life of a piece: queued, running, ended, and freed once nobody can want it. */
#include "read/engine.h"
#include "shardstage/system.h"

void stg_queue_init(struct stg_queue *queue)
{
    TAILQ_INIT(&queue->wanted);
    TAILQ_INIT(&queue->ahead);
}

struct stg_piece *stg_queue_first(const struct stg_queue *queue)
{
    return TAILQ_EMPTY(&queue->wanted) ? TAILQ_FIRST(&queue->ahead) : TAILQ_FIRST(&queue->wanted);
}

struct stg_piece *stg_piece_new(struct stg_stream *stream, uint64_t offset, uint32_t length,
                                bool ahead)
{
    uint8_t *buffer = stg_buffer_take(&stream->reader->buffers, length);
    if (!buffer)
        return NULL;
    struct stg_piece *piece = stg_alloc(1, sizeof *piece);
    piece->stream = stream;
    piece->buffer = buffer;
    piece->offset = offset;
    piece->length = length;
    piece->state = STG_PIECE_ENDED;
    piece->listed = true;
    piece->ahead = ahead;
    TAILQ_INSERT_TAIL(&stream->pieces, piece, in_stream);
    stream->references++;
    stream->ahead_count += ahead;
    stg_stream_recount(stream);
    return piece;
}

void stg_piece_take_back(struct stg_piece *piece)
{
    if (piece->queued_in && piece->lane)
        piece->lane->backlog_bytes -= piece->length;
    if (piece->queued_in)
        TAILQ_REMOVE(piece->queued_in, piece, in_queue);
    piece->queued_in = NULL;
    piece->state = STG_PIECE_ENDED;
}

static void move(struct stg_piece *piece, struct stg_pieces *list, enum stg_piece_state state)
{
    stg_piece_take_back(piece);
    TAILQ_INSERT_TAIL(list, piece, in_queue);
    piece->queued_in = list;
    piece->state = state;
    if (piece->lane)
        piece->lane->backlog_bytes += piece->length;
}

void stg_piece_enqueue(struct stg_piece *piece, struct stg_queue *queue)
{
    piece->queue = queue;
    piece->moved_ms = stg_now_ms();
    move(piece, piece->waiters > 0 ? &queue->wanted : &queue->ahead, STG_PIECE_QUEUED);
}

void stg_piece_start(struct stg_piece *piece, struct stg_pieces *running)
{
    move(piece, running, STG_PIECE_RUNNING);
}

void stg_piece_want(struct stg_piece *piece)
{
    if (piece->waiters++ > 0 || piece->state != STG_PIECE_QUEUED)
        return;
    move(piece, &piece->queue->wanted, STG_PIECE_QUEUED);
    if (!piece->lane)
        stg_fetcher_wake(piece->stream->reader->direct.fetcher);
}

static void free_if_unwanted(struct stg_piece *piece)
{
    struct stg_stream *stream = piece->stream;
    if (piece->listed || piece->waiters > 0)
        return;
    /* A link cannot take a read back, but a fetch from the store can be cancelled. */
    if (piece->state == STG_PIECE_RUNNING) {
        piece->recalled = true;
        if (!piece->lane)
            stg_fetcher_wake(stream->reader->direct.fetcher);
        return;
    }
    stg_piece_take_back(piece);
    stg_buffer_give(&stream->reader->buffers, piece->buffer, piece->length);
    free(piece);
    stg_stream_release(stream);
}

static void unlist(struct stg_piece *piece)
{
    struct stg_stream *stream = piece->stream;
    if (!piece->listed)
        return;
    TAILQ_REMOVE(&stream->pieces, piece, in_stream);
    piece->listed = false;
    stream->ahead_count -= piece->ahead;
    stg_stream_recount(stream);
}

void stg_piece_drop(struct stg_piece *piece)
{
    unlist(piece);
    free_if_unwanted(piece);
}

void stg_piece_unwant(struct stg_piece *piece)
{
    /* Another reader of the file may be just behind, so shared read-ahead stays a little longer. */
    bool spent = piece->served >= piece->length && piece->stream->opens <= 1;
    if (--piece->waiters == 0 && (!piece->ahead || spent))
        unlist(piece);
    free_if_unwanted(piece);
}

static bool waits_for(const struct stg_waiter *waiter, const struct stg_piece *piece)
{
    for (int i = 0; i < waiter->part_count; i++) {
        if (waiter->parts[i] == piece)
            return true;
    }
    return false;
}

static void fail_waiters(const struct stg_piece *piece, const struct stg_error *error)
{
    struct stg_waiters *waiters = &piece->stream->waiters;
    for (struct stg_waiter *waiter = TAILQ_FIRST(waiters), *next; waiter; waiter = next) {
        next = TAILQ_NEXT(waiter, in_list);
        if (waits_for(waiter, piece))
            stg_waiter_fail(waiter, waiters, error);
    }
}

void stg_piece_finish(struct stg_piece *piece, const struct stg_error *error)
{
    stg_piece_take_back(piece);
    if (error) {
        fail_waiters(piece, error);
        unlist(piece);
    } else {
        piece->filled = piece->length;
        stg_stream_advance(piece->stream);
    }
    free_if_unwanted(piece);
}
