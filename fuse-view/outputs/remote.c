#include "outputs/remote.h"

#include "outputs/origin.h"
#include "shardstage/system.h"
#include "shardstage/text.h"

#include <stdatomic.h>
#include <string.h>

#define CHUNK_BYTES (2 * STG_MIB)
#define CHUNKS 24
#define AHEAD_CHUNKS 16 /* fewer, so that those just behind the front are not pushed out */
#define SCAN_GAP_BYTES (8 * STG_MIB) /* the kernel's own read-ahead comes out of order */
#define MEMORY_SHARE 4               /* all files together use this fraction of view.memory */
#define WAIT_MS 100

/* Chunk i of the file has place i mod CHUNKS. */
struct chunk {
    struct stg_task task;
    struct stg_remote *remote;
    struct stg_range range; /* its buffer is NULL while the place is empty */
    bool loading;
    bool whole;
    unsigned users;
    size_t served_bytes;
};

struct stg_remote {
    struct stg_outputs *outputs;
    struct stg_origin *origin;
    uint64_t output;
    uint64_t ino;
    _Atomic unsigned references;
    _Atomic bool closed;
    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t loaded;
    uint64_t front;      /* the end of the furthest read of the scan */
    uint64_t scan_bytes; /* read since the last jump */
    uint64_t next_chunk; /* to read ahead */
    struct chunk chunks[CHUNKS];
};

struct stg_remote *stg_remote_new(struct stg_outputs *outputs, const struct stg_blob_label *label,
                                  const struct stg_content *content, const json_t *reply)
{
    struct stg_remote *remote = stg_alloc(1, sizeof *remote);
    remote->outputs = outputs;
    remote->origin = stg_origin_new(label, content, reply);
    remote->output = label->output;
    remote->ino = label->ino;
    remote->references = 1;
    pthread_mutex_init(&remote->lock, NULL);
    pthread_cond_init(&remote->loaded, NULL);
    return remote;
}

static void empty(struct chunk *chunk)
{
    if (chunk->range.buffer)
        chunk->remote->outputs->ahead_bytes -= CHUNK_BYTES;
    free(STG_TAKE(chunk->range.buffer));
}

static void unreference(struct stg_remote *remote)
{
    if (--remote->references > 0)
        return;
    for (size_t i = 0; i < CHUNKS; i++)
        empty(&remote->chunks[i]);
    stg_origin_free(remote->origin);
    free(remote);
}

void stg_remote_release(struct stg_remote *remote)
{
    if (!remote)
        return;
    remote->closed = true;
    unreference(remote);
}

static void load(struct stg_task *task)
{
    struct chunk *chunk = (struct chunk *)task;
    struct stg_remote *remote = chunk->remote;
    struct stg_call *call = stg_call_new_background(remote->outputs, remote->output, remote->ino);
    ssize_t got = remote->closed || stg_call_abandoned(call)
                      ? 0
                      : stg_origin_fetch(remote->origin, call, &chunk->range, false);
    stg_call_end(call, 0);
    pthread_mutex_lock(&remote->lock);
    chunk->whole = got == (ssize_t)chunk->range.length;
    chunk->loading = false;
    if (!chunk->whole && chunk->users == 0)
        empty(chunk);
    pthread_cond_broadcast(&remote->loaded);
    pthread_mutex_unlock(&remote->lock);
    unreference(remote);
}

static bool holds(const struct chunk *chunk, const struct stg_content *content, uint64_t index)
{
    return chunk->range.buffer && chunk->range.offset == index * CHUNK_BYTES &&
           stg_content_equal(&chunk->range.content, content);
}

static bool take_memory(struct stg_outputs *outputs, struct chunk *chunk)
{
    uint64_t limit = outputs->config->view.memory_bytes / MEMORY_SHARE;
    if (atomic_fetch_add(&outputs->ahead_bytes, CHUNK_BYTES) + CHUNK_BYTES <= limit)
        chunk->range.buffer = malloc(CHUNK_BYTES);
    if (!chunk->range.buffer)
        outputs->ahead_bytes -= CHUNK_BYTES;
    return chunk->range.buffer != NULL;
}

/* False if the chunk must wait for memory, or for its place. */
static bool start(struct stg_remote *remote, const struct stg_content *content, uint64_t index)
{
    struct chunk *chunk = &remote->chunks[index % CHUNKS];
    if (holds(chunk, content, index))
        return true;
    if (chunk->loading || chunk->users > 0 ||
        (!chunk->range.buffer && !take_memory(remote->outputs, chunk)))
        return false;
    uint64_t offset = index * CHUNK_BYTES;
    *chunk = (struct chunk){
        .task.run = load,
        .remote = remote,
        .range = { *content, offset, STG_MIN(content->size - offset, CHUNK_BYTES),
                   chunk->range.buffer },
        .loading = true,
    };
    remote->references++;
    if (stg_pool_submit(remote->outputs->pools[STG_DUTY_AHEAD], &chunk->task))
        return true;
    remote->references--;
    chunk->loading = false;
    empty(chunk);
    return false;
}

static void drop_idle(struct stg_remote *remote)
{
    for (struct chunk *chunk = remote->chunks; chunk < remote->chunks + CHUNKS; chunk++) {
        if (!chunk->loading && chunk->users == 0)
            empty(chunk);
    }
}

/* The window grows with the scan, so a jump never wastes more than was read before it. */
static void read_ahead(struct stg_remote *remote, const struct stg_range *range)
{
    uint64_t end = range->offset + range->length;
    STG_HOLD(&remote->lock);
    if (range->offset > remote->front + SCAN_GAP_BYTES || end + SCAN_GAP_BYTES < remote->front) {
        remote->front = remote->scan_bytes = remote->next_chunk = 0;
        drop_idle(remote);
    }
    remote->front = STG_MAX(remote->front, end);
    remote->scan_bytes += range->length;
    uint64_t window = STG_MIN(remote->scan_bytes, remote->outputs->config->view.read_ahead_bytes);
    uint64_t first = (remote->front + CHUNK_BYTES - 1) / CHUNK_BYTES;
    uint64_t limit = first + STG_MIN(window / CHUNK_BYTES, AHEAD_CHUNKS);
    remote->next_chunk = STG_MAX(remote->next_chunk, first);
    while (remote->next_chunk < limit && remote->next_chunk * CHUNK_BYTES < range->content.size &&
           start(remote, &range->content, remote->next_chunk))
        remote->next_chunk++;
}

/* False if the range, which lies within one chunk, was not read ahead after all. */
static bool from_chunk(struct stg_remote *remote, struct stg_call *call,
                       const struct stg_range *range)
{
    uint64_t index = range->offset / CHUNK_BYTES;
    struct chunk *chunk = &remote->chunks[index % CHUNKS];
    STG_HOLD(&remote->lock);
    if (!holds(chunk, &range->content, index))
        return false;
    chunk->users++;
    while (chunk->loading && !stg_call_abandoned(call))
        stg_wait_until(&remote->loaded, &remote->lock, stg_now_ms() + WAIT_MS);
    bool served = !chunk->loading && chunk->whole;
    if (served) {
        pthread_mutex_unlock(&remote->lock);
        memcpy(range->buffer, chunk->range.buffer + range->offset % CHUNK_BYTES, range->length);
        pthread_mutex_lock(&remote->lock);
        chunk->served_bytes += range->length;
    }
    if (--chunk->users == 0 && !chunk->loading &&
        (!chunk->whole || chunk->served_bytes >= chunk->range.length))
        empty(chunk);
    return served;
}

ssize_t stg_remote_read(struct stg_remote *remote, struct stg_call *call,
                        const struct stg_content *content, uint8_t *buffer, size_t length,
                        uint64_t offset)
{
    if (offset >= content->size)
        return 0;
    length = STG_MIN(length, content->size - offset);
    read_ahead(remote, &(struct stg_range){ *content, offset, length, buffer });
    for (size_t done = 0; done < length;) {
        size_t part = STG_MIN(length - done, CHUNK_BYTES - (offset + done) % CHUNK_BYTES);
        const struct stg_range range = { *content, offset + done, part, buffer + done };
        ssize_t got = from_chunk(remote, call, &range)
                          ? (ssize_t)part
                          : stg_origin_fetch(remote->origin, call, &range, true);
        if (got < (ssize_t)part)
            return got < 0 ? got : (ssize_t)done + got;
        done += part;
    }
    return (ssize_t)length;
}
