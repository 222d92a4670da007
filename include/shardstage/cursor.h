/* cursor.h - little-endian decoding and encoding that cannot run past a buffer.
 *
 * Past the end a cursor yields zeros and sets overrun, so check once, after the last field. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct stg_cursor {
    const uint8_t *buf;
    size_t len;
    size_t pos;
    bool overrun;
};

struct stg_writer {
    uint8_t *buf;
    size_t len;
    size_t pos;
    bool overrun;
};

/* Returns the next size bytes, or NULL. */
static inline const uint8_t *stg_take_bytes(struct stg_cursor *in, size_t size)
{
    in->overrun |= size > in->len - in->pos;
    if (in->overrun)
        return NULL;
    in->pos += size;
    return in->buf + in->pos - size;
}

/* Takes an integer of 1 to 8 bytes. */
static inline uint64_t stg_take_le(struct stg_cursor *in, size_t width)
{
    const uint8_t *bytes = stg_take_bytes(in, width);
    uint64_t value = 0;
    for (size_t i = 0; bytes && i < width; i++)
        value |= (uint64_t)bytes[i] << (8 * i);
    return value;
}

static inline void stg_put_bytes(struct stg_writer *out, const void *data, size_t size)
{
    out->overrun |= size > out->len - out->pos;
    if (out->overrun || size == 0)
        return;
    memcpy(out->buf + out->pos, data, size);
    out->pos += size;
}

static inline void stg_put_le(struct stg_writer *out, uint64_t value, size_t width)
{
    uint8_t bytes[8];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)(value >> (8 * i));
    stg_put_bytes(out, bytes, width);
}
