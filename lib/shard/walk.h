/* walk.h - what the tar and TFRecord walkers share. They see decompressed bytes. */
#pragma once

#include "shard/findings.h"

#include "shardstage/cursor.h"

struct stg_walk {
    struct stg_shard_result result;
    struct stg_shard_observer observer;
    uint64_t offset;     /* of the next byte */
    uint64_t offset_max; /* a plain file's size, or the most that a compressed one may give */
};

/* Takes up to wanted bytes of in, moves the walk on, and returns how many it took. */
static inline size_t stg_walk_take(struct stg_walk *walk, struct stg_cursor *in, uint64_t wanted,
                                   const uint8_t **bytes)
{
    size_t count = (size_t)STG_MIN(wanted, (uint64_t)(in->len - in->pos));
    *bytes = in->buf + in->pos;
    in->pos += count;
    walk->offset += count;
    return count;
}

/* Fills buffer over as many calls as it takes. True when it is full, and *filled is 0 again. */
static inline bool stg_walk_gather(struct stg_walk *walk, struct stg_cursor *in, void *buffer,
                                   size_t size, size_t *filled)
{
    const uint8_t *bytes;
    size_t count = stg_walk_take(walk, in, size - *filled, &bytes);
    memcpy((uint8_t *)buffer + *filled, bytes, count);
    *filled = *filled + count == size ? 0 : *filled + count;
    return *filled == 0;
}

/* Whether size more bytes can follow. If not, it reports so for the member at offset. */
bool stg_walk_admit(struct stg_walk *walk, uint64_t size, uint64_t offset, const char *member);

/* Reports that the file ends with only `present` of a member's size bytes. */
void stg_walk_cut_short(struct stg_walk *walk, uint64_t present, uint64_t size, uint64_t offset,
                        const char *member);
