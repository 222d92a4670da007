#include "shardstage/blob_wire.h"
#include "wire/fields.h"

#include <inttypes.h>

#define PUBLISH_FLAGS (STG_BLOB_CHANGED | STG_BLOB_SYNC | STG_BLOB_RELEASE)

/* What may follow the fixed fields. */
enum { LABEL = 1, OBJECT = 2, MOVE = 4 };

static unsigned parts_of(const struct stg_blob_request *request)
{
    return (request->label ? LABEL : 0) | (request->object ? OBJECT : 0) |
           (request->move ? MOVE : 0);
}

static bool path_valid(const char *path)
{
    return path && path[0] && strlen(path) <= STG_BLOB_PATH_MAX;
}

static bool object_valid(const struct stg_object *object)
{
    return object->size <= STG_OBJECT_MAX && strlen(object->store) <= STG_NAME_MAX &&
           strlen(object->url) <= STG_URL_MAX && strlen(object->etag) <= STG_ETAG_MAX;
}

static bool suits_call(const struct stg_blob_request *request)
{
    unsigned parts = parts_of(request);
    const struct stg_blob_move *move = request->move;
    switch (request->call) {
    case STG_BLOB_CALL_OPEN_WRITE:
    case STG_BLOB_CALL_CREATE:
        return parts == LABEL;
    case STG_BLOB_CALL_PUSH:
        return parts == LABEL && request->generation > 0 && request->offset <= request->size;
    case STG_BLOB_CALL_MOVE:
        return parts == MOVE && path_valid(move->from) &&
               (move->to ? path_valid(move->to) : !move->exchange);
    case STG_BLOB_CALL_READ:
        return request->size > 0 && request->size <= STG_LINK_READ_MAX &&
               (parts == 0 || (parts == (LABEL | OBJECT) && object_valid(request->object)));
    default:
        return parts == 0 && request->call > 0 && request->call < STG_BLOB_CALLS;
    }
}

int stg_blob_check_request(const struct stg_blob_request *request, struct stg_error *err)
{
    uint64_t numbers = request->generation | request->offset | request->size;
    if (request->flags & ~(uint32_t)PUBLISH_FLAGS || numbers > INT64_MAX || !suits_call(request))
        return stg_fail(err, EPROTO, NULL,
                        "call %d on a blob cannot have these arguments (%" PRIu64
                        " bytes at %" PRIu64 ")",
                        request->call, request->size, request->offset);
    return 0;
}

static void put_label(struct stg_writer *out, const struct stg_blob_label *label)
{
    stg_put_le(out, label->output, 8);
    stg_put_le(out, label->ino, 8);
    stg_put_le(out, label->owner, 4);
    stg_put_le(out, label->mode, 4);
    stg_put_le(out, label->uid, 4);
    stg_put_le(out, label->gid, 4);
    stg_put_le(out, label->unlinked, 1);
    put_text(out, label->name);
    put_text(out, label->store);
    put_text(out, label->url);
    put_text(out, label->path);
}

static void take_text_into(struct stg_cursor *in, char *out, size_t size)
{
    const char *text = take_text(in);
    in->overrun |= strlen(text) >= size;
    strcpy(out, in->overrun ? "" : text); /* NOLINT(*.strcpy): measured above */
}

static const struct stg_blob_label *take_label(struct stg_cursor *in, struct stg_blob_label *label)
{
    label->output = stg_take_le(in, 8);
    label->ino = stg_take_le(in, 8);
    label->owner = stg_take_le(in, 4);
    label->mode = stg_take_le(in, 4);
    label->uid = stg_take_le(in, 4);
    label->gid = stg_take_le(in, 4);
    label->unlinked = stg_take_le(in, 1);
    take_text_into(in, label->name, sizeof label->name);
    take_text_into(in, label->store, sizeof label->store);
    take_text_into(in, label->url, sizeof label->url);
    take_text_into(in, label->path, sizeof label->path);
    return label;
}

static void put_object(struct stg_writer *out, const struct stg_object *object)
{
    stg_put_le(out, object->size, 8);
    put_text(out, object->store);
    put_text(out, object->url);
    put_text(out, object->etag);
}

static const struct stg_object *take_object(struct stg_cursor *in, struct stg_object *object)
{
    *object = (struct stg_object){ .size = stg_take_le(in, 8) };
    object->store = take_text(in);
    object->url = take_text(in);
    object->etag = take_text(in);
    return object;
}

static void put_move(struct stg_writer *out, const struct stg_blob_move *move)
{
    stg_put_le(out, move->token, 8);
    stg_put_le(out, move->output, 8);
    stg_put_le(out, move->exchange, 1);
    put_text(out, move->from);
    put_text(out, move->to ? move->to : "");
}

static const struct stg_blob_move *take_move(struct stg_cursor *in, struct stg_blob_move *move)
{
    move->token = stg_take_le(in, 8);
    move->output = stg_take_le(in, 8);
    move->exchange = stg_take_le(in, 1);
    move->from = take_text(in);
    const char *to = take_text(in);
    move->to = to[0] ? to : NULL;
    return move;
}

void stg_blob_put_request(struct stg_writer *out, const struct stg_blob_request *request)
{
    size_t start = begin_frame(out, STG_WIRE_BLOB);
    stg_put_le(out, request->call, 1);
    stg_put_le(out, parts_of(request), 1);
    stg_put_le(out, request->flags, 2);
    stg_put_bytes(out, request->blob.bytes, STG_ID_BYTES);
    stg_put_le(out, request->generation, 8);
    stg_put_le(out, request->offset, 8);
    stg_put_le(out, request->size, 8);
    stg_put_le(out, request->base_generation, 8);
    stg_put_le(out, request->mtime_ns, 8);
    if (request->label)
        put_label(out, request->label);
    if (request->object)
        put_object(out, request->object);
    if (request->move)
        put_move(out, request->move);
    end_frame(out, start);
}

int stg_blob_take_request(struct stg_cursor *in, struct stg_blob_parcel *out, struct stg_error *err)
{
    struct stg_blob_request *request = &out->request;
    *request = (struct stg_blob_request){ .call = stg_take_le(in, 1) };
    uint64_t parts = stg_take_le(in, 1);
    request->flags = stg_take_le(in, 2);
    take_copy(in, request->blob.bytes, STG_ID_BYTES);
    request->generation = stg_take_le(in, 8);
    request->offset = stg_take_le(in, 8);
    request->size = stg_take_le(in, 8);
    request->base_generation = stg_take_le(in, 8);
    request->mtime_ns = (int64_t)stg_take_le(in, 8);
    request->label = parts & LABEL ? take_label(in, &out->label) : NULL;
    request->object = parts & OBJECT ? take_object(in, &out->object) : NULL;
    request->move = parts & MOVE ? take_move(in, &out->move) : NULL;
    in->overrun |= parts != parts_of(request);
    int rc = expect_end(in, "call on a blob", err);
    return rc < 0 ? rc : stg_blob_check_request(request, err);
}

void stg_blob_put_state(struct stg_writer *out, const struct stg_blob_state *state)
{
    stg_wire_put_header(out, STG_WIRE_BLOB_STATE, STG_BLOB_STATE_BYTES);
    stg_put_le(out, state->generation, 8);
    stg_put_le(out, state->size, 8);
    stg_put_le(out, state->mtime_ns, 8);
    stg_put_le(out, state->granted_bytes, 8);
    stg_put_le(out, state->synced, 1);
}

struct stg_blob_state stg_blob_take_state(const uint8_t body[static STG_BLOB_STATE_BYTES])
{
    struct stg_cursor in = { .buf = body, .len = STG_BLOB_STATE_BYTES };
    struct stg_blob_state state = { .generation = stg_take_le(&in, 8) };
    state.size = stg_take_le(&in, 8);
    state.mtime_ns = (int64_t)stg_take_le(&in, 8);
    state.granted_bytes = stg_take_le(&in, 8);
    state.synced = stg_take_le(&in, 1);
    return state;
}
