/* Turning reads into pieces, reading ahead of them, and answering them. */
#include "read/engine.h"
#include "shardstage/system.h"

#include <assert.h>
#include <errno.h>

/* Small from a cache, so that a wanted piece never waits long behind read-ahead; large from a
 * store, where each request costs a round trip and money. */
#define CACHED_PIECE_BYTES STG_READ_MAX
#define FETCHED_PIECE_BYTES STG_LINK_READ_MAX

static uint64_t end_of(const struct stg_piece *piece)
{
    return piece->offset + piece->length;
}

static uint64_t next_multiple(uint64_t offset, uint64_t step)
{
    return offset - offset % step + step;
}

/* Only a piece that reaches end or a block's end will do, which bounds the parts of a read. */
static struct stg_piece *find_piece(const struct stg_stream *stream, uint64_t offset, uint64_t end)
{
    struct stg_piece *piece;
    TAILQ_FOREACH (piece, &stream->pieces, in_stream) {
        if (piece->offset <= offset && offset < end_of(piece) &&
            (end_of(piece) >= end || end_of(piece) % STG_BLOCK_BYTES == 0))
            return piece;
    }
    return NULL;
}

/* A quarter of the memory is kept from read-ahead, so wanted pieces always make progress. */
static uint64_t ahead_budget(const struct stg_reader *reader)
{
    return reader->buffers.budget_bytes / 4 * 3;
}

/* Returns where the piece ends, or offset if there is no memory for one. */
static uint64_t add_ahead(struct stg_stream *stream, uint64_t offset)
{
    const struct stg_object *object = &stream->object;
    const struct stg_piece *present = find_piece(stream, offset, object->size);
    if (present)
        return end_of(present);
    uint64_t step = stg_route_is_cached(stream, offset) ? CACHED_PIECE_BYTES : FETCHED_PIECE_BYTES;
    uint64_t stripe_start = offset - offset % object->stripe_size;
    uint64_t end = stripe_start + next_multiple(offset - stripe_start, step);
    end = STG_MIN(end, STG_MIN(stripe_start + object->stripe_size, object->size));
    if (stream->reader->buffers.used_bytes + step > ahead_budget(stream->reader))
        return offset;
    struct stg_piece *piece = stg_piece_new(stream, offset, (uint32_t)(end - offset), true);
    if (!piece)
        return offset;
    stg_route(piece);
    return end;
}

static void drop_unexpected(struct stg_stream *stream)
{
    for (struct stg_piece *piece = TAILQ_FIRST(&stream->pieces), *next; piece; piece = next) {
        next = TAILQ_NEXT(piece, in_stream);
        if (piece->ahead && !stg_pattern_expects(&stream->pattern, piece->offset, piece->length))
            stg_piece_drop(piece);
    }
}

static void read_ahead(struct stg_stream *stream, const struct stg_read *read)
{
    const struct stg_reader *reader = stream->reader;
    struct stg_run *run =
        stg_pattern_note(&stream->pattern, stream->opens, read->offset, read->length);
    drop_unexpected(stream);
    uint64_t share = ahead_budget(reader) / (reader->streams_ahead + (stream->ahead_count == 0));
    uint64_t limit = STG_MIN(reader->config->view.read_ahead_bytes, share);
    uint64_t window = stg_pattern_window(&stream->pattern, run, limit);
    /* A small file is worth one round trip, not one for each step of the kernel's read-ahead. */
    if (read->offset == 0 && stream->object.size <= STG_MIN(limit, CACHED_PIECE_BYTES))
        window = stream->object.size;
    if (window == 0 || stg_now_ms() < stream->failed_until_ms)
        return;
    uint64_t target = STG_MIN(run->next + window, stream->object.size);
    run->issued = STG_MAX(run->issued, read->offset);
    for (uint64_t from = UINT64_MAX; run->issued < target && run->issued != from;) {
        from = run->issued;
        run->issued = add_ahead(stream, from);
    }
}

void stg_stream_forget_ahead(struct stg_stream *stream)
{
    stream->pattern = (struct stg_pattern){ 0 };
    stream->references++;
    drop_unexpected(stream);
    stg_stream_release(stream);
}

/* The span of a waiter's part within that piece's buffer, given where the part starts. */
static struct iovec span_of(const struct stg_waiter *waiter, const struct stg_piece *piece,
                            uint64_t offset)
{
    uint64_t end = STG_MIN(end_of(piece), waiter->read.offset + waiter->read.length);
    return (struct iovec){ piece->buffer + (offset - piece->offset), end - offset };
}

static bool is_satisfied(const struct stg_waiter *waiter)
{
    uint64_t end = waiter->read.offset + waiter->read.length;
    for (int i = 0; i < waiter->part_count; i++) {
        const struct stg_piece *piece = waiter->parts[i];
        if (piece->offset + piece->filled < STG_MIN(end_of(piece), end))
            return false;
    }
    return true;
}

void stg_stream_advance(struct stg_stream *stream)
{
    for (struct stg_waiter *waiter = TAILQ_FIRST(&stream->waiters), *next; waiter; waiter = next) {
        next = TAILQ_NEXT(waiter, in_list);
        if (is_satisfied(waiter)) {
            TAILQ_REMOVE(&stream->waiters, waiter, in_list);
            TAILQ_INSERT_TAIL(&stream->reader->finished, waiter, in_list);
        }
    }
}

void stg_waiter_fail(struct stg_waiter *waiter, struct stg_waiters *list,
                     const struct stg_error *error)
{
    waiter->error = stg_alloc(1, sizeof *waiter->error);
    *waiter->error = *error;
    TAILQ_REMOVE(list, waiter, in_list);
    TAILQ_INSERT_TAIL(&waiter->stream->reader->finished, waiter, in_list);
}

static void refuse(struct stg_waiter *waiter, int code)
{
    struct stg_error error;
    stg_error_set(&error, code, NULL, "cannot read %s: %m", waiter->stream->object.url);
    stg_waiter_fail(waiter, &waiter->stream->waiters, &error);
}

static void admit(struct stg_waiter *waiter)
{
    struct stg_stream *stream = waiter->stream;
    uint64_t end = waiter->read.offset + waiter->read.length;
    TAILQ_INSERT_TAIL(&stream->waiters, waiter, in_list);
    for (uint64_t offset = waiter->read.offset; offset < end && !waiter->error;) {
        struct stg_piece *piece = find_piece(stream, offset, end);
        bool fresh = !piece;
        uint64_t stop = STG_MIN(end, next_multiple(offset, stream->object.stripe_size));
        if (fresh && !(piece = stg_piece_new(stream, offset, (uint32_t)(stop - offset), false))) {
            refuse(waiter, ENOMEM);
            break;
        }
        waiter->parts[waiter->part_count++] = piece;
        stg_piece_want(piece);
        offset = end_of(piece);
        if (fresh)
            stg_route(piece);
    }
    stg_stream_advance(stream);
}

static bool has_room(const struct stg_reader *reader)
{
    return reader->buffers.used_bytes + STG_READ_MAX <= reader->buffers.budget_bytes;
}

static void answer(struct stg_reader *reader, struct stg_waiter *waiter)
{
    struct iovec spans[STG_PARTS_MAX];
    int count = waiter->error ? 0 : waiter->part_count;
    uint64_t offset = waiter->read.offset;
    for (int i = 0; i < count; i++) {
        spans[i] = span_of(waiter, waiter->parts[i], offset);
        waiter->parts[i]->served += spans[i].iov_len;
        offset += spans[i].iov_len;
    }
    pthread_mutex_unlock(&reader->lock);
    waiter->read.done(waiter->read.context, spans, count, waiter->error);
    pthread_mutex_lock(&reader->lock);
    for (int i = 0; i < waiter->part_count; i++)
        stg_piece_unwant(waiter->parts[i]);
    stg_stream_release(waiter->stream);
    free(waiter->error);
    free(waiter);
}

void stg_reader_deliver(struct stg_reader *reader)
{
    for (struct stg_waiter *waiter;;) {
        if ((waiter = TAILQ_FIRST(&reader->finished))) {
            TAILQ_REMOVE(&reader->finished, waiter, in_list);
            answer(reader, waiter);
        } else if ((waiter = TAILQ_FIRST(&reader->starved)) &&
                   (has_room(reader) || reader->stopping)) {
            TAILQ_REMOVE(&reader->starved, waiter, in_list);
            admit(waiter);
        } else {
            return;
        }
    }
}

void stg_stream_read(struct stg_stream *stream, const struct stg_read *read)
{
    assert(read->length <= STG_READ_MAX);
    struct stg_reader *reader = stream->reader;
    uint64_t left = stream->object.size - STG_MIN(read->offset, stream->object.size);
    struct stg_read cut = *read;
    cut.length = (uint32_t)STG_MIN(read->length, left);
    if (cut.length == 0) {
        read->done(read->context, NULL, 0, NULL);
        return;
    }
    if (stream->whole && stg_whole_read(stream, &cut))
        return;
    struct stg_waiter *waiter = stg_alloc(1, sizeof *waiter);
    waiter->stream = stream;
    waiter->read = cut;
    waiter->since_ms = waiter->polled_ms = stg_now_ms();
    STG_HOLD(&reader->lock);
    stream->references++;
    stream->read_ms = waiter->since_ms;
    read_ahead(stream, &cut);
    TAILQ_INSERT_TAIL(&reader->starved, waiter, in_list);
    stg_reader_deliver(reader);
}

static struct stg_streams *bucket_of(struct stg_reader *reader, const struct stg_object *object)
{
    return &reader->streams[object->id.bytes[0] % STG_STREAM_BUCKETS];
}

static struct stg_stream *join(struct stg_streams *bucket, const struct stg_volume *volume,
                               uint64_t entry)
{
    struct stg_stream *stream;
    LIST_FOREACH (stream, bucket, in_bucket) {
        if (stream->volume == volume && stream->entry == entry && stream->opens > 0) {
            stream->opens++;
            stream->references++;
            stream->failed_until_ms = 0; /* a new open is a new try, not the kernel's repeat */
            return stream;
        }
    }
    return NULL;
}

/* Old hints that name a holder are worth trying; only the lack of any is worth waiting for. */
static void prepare_hints(struct stg_volume *volume, uint64_t entry)
{
    uint32_t node;
    if (stg_volume_holders(volume, entry, UINT64_MAX, &node, 1) == 0)
        stg_volume_update_hints(volume);
}

static struct stg_stream *create(struct stg_reader *reader, struct stg_volume *volume,
                                 uint64_t entry, const struct stg_object *object)
{
    struct stg_stream *stream = stg_alloc(1, sizeof *stream);
    stream->reader = reader;
    stream->volume = stg_volume_hold(volume);
    stream->entry = entry;
    stream->object = *object;
    stream->opens = stream->references = 1;
    TAILQ_INIT(&stream->pieces);
    TAILQ_INIT(&stream->waiters);
    LIST_INSERT_HEAD(bucket_of(reader, object), stream, in_bucket);
    return stream;
}

int stg_stream_open(struct stg_reader *reader, struct stg_volume *volume, uint64_t entry,
                    struct stg_stream **out, struct stg_error *err)
{
    const struct stg_manifest *manifest;
    int rc = stg_volume_manifest(volume, &manifest, err);
    if (rc < 0)
        return rc;
    const struct stg_object object = stg_manifest_entry(manifest, entry).object;
    struct stg_whole *whole = stg_whole_open(reader, &object);
    if (!whole)
        prepare_hints(volume, entry);
    pthread_mutex_lock(&reader->lock);
    stg_peers_refresh(reader);
    *out = join(bucket_of(reader, &object), volume, entry);
    if (!*out) {
        *out = create(reader, volume, entry, &object);
        (*out)->whole = STG_TAKE(whole);
    }
    pthread_mutex_unlock(&reader->lock);
    stg_whole_close(whole);
    return 0;
}

void stg_stream_release(struct stg_stream *stream)
{
    if (--stream->references > 0)
        return;
    LIST_REMOVE(stream, in_bucket);
    stg_volume_release(stream->volume);
    free(stream);
}

void stg_stream_close(struct stg_stream *stream)
{
    if (!stream)
        return;
    struct stg_reader *reader = stream->reader;
    struct stg_whole *whole = NULL;
    pthread_mutex_lock(&reader->lock);
    if (--stream->opens == 0) {
        whole = STG_TAKE(stream->whole);
        stg_stream_forget_ahead(stream);
    }
    stg_stream_release(stream);
    stg_reader_deliver(reader);
    pthread_mutex_unlock(&reader->lock);
    stg_whole_close(whole);
}
