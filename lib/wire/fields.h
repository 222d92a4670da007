/* fields.h - what the encoders and decoders of frames share. */
#pragma once

#include "shardstage/wire.h"

#include <errno.h>

/* Returns where the frame starts, for end_frame to fill in its length. */
static inline size_t begin_frame(struct stg_writer *out, enum stg_wire_type type)
{
    size_t start = out->pos;
    stg_wire_put_header(out, type, 0);
    return start;
}

static inline void end_frame(struct stg_writer *out, size_t start)
{
    if (out->overrun)
        return;
    struct stg_writer field = { .buf = out->buf + start + 4, .len = 4 };
    stg_put_le(&field, out->pos - start - STG_WIRE_HEADER_BYTES, 4);
}

static inline void put_text(struct stg_writer *out, const char *text)
{
    stg_put_bytes(out, text, strlen(text) + 1);
}

static inline const char *take_text(struct stg_cursor *in)
{
    size_t length = strnlen((const char *)in->buf + in->pos, in->len - in->pos);
    const char *text = (const char *)stg_take_bytes(in, length + 1);
    return text ? text : "";
}

static inline void take_copy(struct stg_cursor *in, void *out, size_t size)
{
    const uint8_t *bytes = stg_take_bytes(in, size);
    if (bytes)
        memcpy(out, bytes, size);
}

static inline int expect_end(const struct stg_cursor *in, const char *frame, struct stg_error *err)
{
    if (in->overrun || in->pos != in->len)
        return stg_fail(err, EPROTO, NULL, "malformed %s of %zu bytes", frame, in->len);
    return 0;
}
