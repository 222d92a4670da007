/* The thread that keeps time: it gives up on slow nodes and killed readers, probes the nodes that
 * failed, and takes memory back from files that nobody reads. */
#include "read/engine.h"
#include "shardstage/system.h"
#include "shardstage/text.h"

#include <errno.h>

#define QUIET_TICK_MS 250
#define ABANDON_POLL_MS 250
#define FETCH_DOUBT_MS 250
#define STORE_STALL_MS 1000
#define IDLE_STREAM_MS 30000
#define IDLE_STREAM_PRESSED_MS 2000
#define IDLE_SPARES_MS 5000
#define SUSPENSION_MS 1000

struct watch {
    struct stg_reader *reader;
    int64_t now_ms;
    int64_t awake_since_ms; /* time in which this process did not run is nobody's fault */
    int64_t read_ms;
};

static void check_hit(const struct watch *watch, const struct stg_piece *piece, int64_t since_ms)
{
    struct stg_lane *lane = piece->lane;
    int64_t waited_ms = watch->now_ms - STG_MAX(since_ms, lane->paced_ms);
    int64_t limit_ms = STG_MIN(watch->reader->node_timeout_ms, STG_DELAY_MAX_MS - piece->lost_ms);
    if (piece->patient || lane->peer->health.gone || waited_ms < limit_ms)
        return;
    struct stg_error error;
    stg_error_set(&error, ETIMEDOUT, NULL, "it kept a reader waiting for %s",
                  stg_duration_text(waited_ms).text);
    stg_peer_fail(lane->peer, &error);
}

/* The store may be off while a holder has come back, or has been placed since. */
static void rescue(struct stg_piece *piece)
{
    piece->rescues++;
    piece->patient = true;
    if (piece->state == STG_PIECE_QUEUED) {
        stg_piece_take_back(piece);
        stg_route(piece);
    } else if (piece->lane) {
        piece->recalled = true;
        stg_lane_recall(piece->lane);
    } else {
        piece->recalled = true;
        stg_fetcher_wake(piece->stream->reader->direct.fetcher);
    }
}

static void check_piece(const struct watch *watch, struct stg_piece *piece, int64_t wanted_ms)
{
    if (piece->state == STG_PIECE_ENDED || piece->recalled)
        return;
    int64_t since_ms = STG_MAX(STG_MAX(piece->moved_ms, wanted_ms), watch->awake_since_ms);
    if (piece->lane && piece->lane->kind == STG_LANE_HITS) {
        check_hit(watch, piece, since_ms);
        return;
    }
    /* A FETCH may rightly take long, so only a probe tells a slow store from a frozen node. */
    if (piece->lane && watch->now_ms - since_ms >= FETCH_DOUBT_MS)
        stg_peer_probe(piece->lane->peer, watch->now_ms);
    if (watch->now_ms - since_ms >= STORE_STALL_MS && stg_route_can_rescue(piece))
        rescue(piece);
}

static void end_abandoned(const struct watch *watch, struct stg_waiters *list)
{
    static const struct stg_error gone = { .code = EINTR, .cause = "the reader has gone" };
    for (struct stg_waiter *waiter = TAILQ_FIRST(list), *next; waiter; waiter = next) {
        next = TAILQ_NEXT(waiter, in_list);
        if (!waiter->read.abandoned || watch->now_ms - waiter->polled_ms < ABANDON_POLL_MS)
            continue;
        waiter->polled_ms = watch->now_ms;
        if (waiter->read.abandoned(waiter->read.context))
            stg_waiter_fail(waiter, list, &gone);
    }
}

static void check_waiters(const struct watch *watch, struct stg_stream *stream)
{
    end_abandoned(watch, &stream->waiters);
    /* A check can fail any waiter, which moves it to another list; the rest wait for next tick. */
    const struct stg_waiters *finished = &watch->reader->finished;
    const struct stg_waiter *last = TAILQ_LAST(finished, stg_waiters);
    for (struct stg_waiter *waiter = TAILQ_FIRST(&stream->waiters);
         waiter && last == TAILQ_LAST(finished, stg_waiters);
         waiter = TAILQ_NEXT(waiter, in_list)) {
        for (int i = 0; i < waiter->part_count; i++)
            check_piece(watch, waiter->parts[i], waiter->since_ms);
    }
}

static void check_stream(struct watch *watch, struct stg_stream *stream)
{
    const struct stg_buffers *buffers = &watch->reader->buffers;
    bool pressed = buffers->used_bytes > buffers->budget_bytes / 2 &&
                   watch->reader->streams_ahead > stream->sharing;
    watch->read_ms = STG_MAX(watch->read_ms, stream->read_ms);
    if (!TAILQ_EMPTY(&stream->waiters))
        check_waiters(watch, stream);
    else if (stream->ahead_count > 0 &&
             watch->now_ms - stream->read_ms > (pressed ? IDLE_STREAM_PRESSED_MS : IDLE_STREAM_MS))
        stg_stream_forget_ahead(stream);
}

/* A check can free any closed stream, so the next one is held before this one is let go. */
static void check_bucket(struct watch *watch, struct stg_streams *bucket)
{
    struct stg_stream *stream = LIST_FIRST(bucket);
    if (stream)
        stream->references++;
    while (stream) {
        check_stream(watch, stream);
        struct stg_stream *next = LIST_NEXT(stream, in_bucket);
        if (next)
            next->references++;
        stg_stream_release(stream);
        stream = next;
    }
}

static void tick(struct watch *watch)
{
    struct stg_reader *reader = watch->reader;
    stg_peers_refresh(reader);
    for (size_t i = 0; i < STG_STREAM_BUCKETS; i++)
        check_bucket(watch, &reader->streams[i]);
    end_abandoned(watch, &reader->starved);
    for (struct stg_peer *peer = reader->peers; peer; peer = peer->next) {
        if (peer->health.gone)
            stg_peer_probe(peer, watch->now_ms);
    }
    if (reader->buffers.used_bytes > 0)
        watch->read_ms = watch->now_ms;
    if (watch->now_ms - watch->read_ms > IDLE_SPARES_MS)
        stg_buffers_trim(&reader->buffers, 0);
    stg_reader_deliver(reader);
}

void *stg_watch_run(void *argument)
{
    struct watch watch = { .reader = argument };
    struct stg_reader *reader = watch.reader;
    STG_HOLD(&reader->lock);
    while (!reader->stopping) {
        int64_t now_ms = stg_now_ms();
        if (now_ms - watch.now_ms > SUSPENSION_MS)
            watch.awake_since_ms = now_ms;
        watch.now_ms = now_ms;
        tick(&watch);
        int pause_ms = reader->buffers.used_bytes > 0 ? STG_TICK_MS : QUIET_TICK_MS;
        if (!reader->stopping)
            stg_wait_until(&reader->watch_wake, &reader->lock, now_ms + pause_ms);
    }
    return NULL;
}
