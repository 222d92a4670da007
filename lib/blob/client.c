#include "shardstage/blob_wire.h"
#include "shardstage/system.h"
#include "wire/exchange.h"

#include <errno.h>
#include <inttypes.h>

#define RUN_BLOCKS (STG_BLOB_RUN_MAX / STG_BLOCK_BYTES + 1)

static int send_request(struct stg_link *link, const struct stg_blob_request *request,
                        struct stg_error *err)
{
    int rc = stg_blob_check_request(request, err);
    if (rc < 0)
        return rc;
    uint8_t bytes[STG_WIRE_BLOB_FRAME_MAX];
    struct stg_writer out = { .buf = bytes, .len = sizeof bytes };
    stg_blob_put_request(&out, request);
    return stg_link_send(link, bytes, out.pos, false, err);
}

static int take_state(struct stg_link *link, struct stg_blob_state *out, struct stg_error *err)
{
    uint8_t body[STG_BLOB_STATE_BYTES];
    int rc = stg_link_take_reply(link, STG_WIRE_BLOB_STATE, body, sizeof body, err);
    if (rc == 0 && out)
        *out = stg_blob_take_state(body);
    return rc;
}

static int call(struct stg_link *link, const struct stg_blob_request *request,
                struct stg_blob_state *out, struct stg_error *err)
{
    int rc = send_request(link, request, err);
    return rc < 0 ? rc : take_state(link, out, err);
}

static int call_for_file(struct stg_link *link, const struct stg_blob_request *request,
                         struct stg_blob_state *out, struct stg_error *err)
{
    int rc = call(link, request, out, err);
    return rc < 0 ? rc : stg_link_take_file(link, err);
}

#define REQUEST(name, ...) (&(struct stg_blob_request){ .call = STG_BLOB_CALL_##name, __VA_ARGS__ })

int stg_blob_open_read(struct stg_link *link, const struct stg_id *blob, uint64_t generation,
                       struct stg_blob_state *out, struct stg_error *err)
{
    return call_for_file(link, REQUEST(OPEN_READ, .blob = *blob, .generation = generation), out,
                         err);
}

int stg_blob_open_write(struct stg_link *link, const struct stg_id *blob, uint64_t generation,
                        const struct stg_blob_label *label, struct stg_blob_state *out,
                        struct stg_error *err)
{
    return call_for_file(
        link, REQUEST(OPEN_WRITE, .blob = *blob, .generation = generation, .label = label), out,
        err);
}

int stg_blob_create(struct stg_link *link, const struct stg_id *blob, uint64_t expected_bytes,
                    const struct stg_blob_label *label, struct stg_blob_state *out,
                    struct stg_error *err)
{
    return call_for_file(
        link, REQUEST(CREATE, .blob = *blob, .size = expected_bytes, .label = label), out, err);
}

int stg_blob_grant(struct stg_link *link, const struct stg_id *blob, uint64_t size,
                   struct stg_blob_state *out, struct stg_error *err)
{
    return call(link, REQUEST(GRANT, .blob = *blob, .size = size), out, err);
}

int stg_blob_publish(struct stg_link *link, const struct stg_id *blob, uint32_t flags,
                     struct stg_blob_state *out, struct stg_error *err)
{
    return call(link, REQUEST(PUBLISH, .blob = *blob, .flags = flags), out, err);
}

int stg_blob_discard(struct stg_link *link, const struct stg_id *blob, struct stg_error *err)
{
    return call(link, REQUEST(DISCARD, .blob = *blob), NULL, err);
}

int stg_blob_note_move(struct stg_link *link, const struct stg_blob_move *move,
                       struct stg_error *err)
{
    return call(link, REQUEST(MOVE, .move = move), NULL, err);
}

int stg_blob_stat(struct stg_link *link, const struct stg_id *blob, uint64_t generation,
                  struct stg_blob_state *out, struct stg_error *err)
{
    return call(link, REQUEST(STAT, .blob = *blob, .generation = generation), out, err);
}

int stg_blob_send_read(struct stg_link *link, const struct stg_blob_read *read,
                       struct stg_error *err)
{
    return send_request(link,
                        REQUEST(READ, .blob = read->blob, .generation = read->generation,
                                .offset = read->offset, .size = read->length, .label = read->label,
                                .object = read->object),
                        err);
}

ssize_t stg_blob_receive_read(struct stg_link *link, const struct stg_blob_read *read,
                              uint8_t *buffer, struct stg_error *err)
{
    struct stg_blob_state state = { 0 };
    int rc = take_state(link, &state, err);
    if (rc < 0)
        return rc;
    uint32_t length = STG_MIN(read->length, state.size - STG_MIN(read->offset, state.size));
    rc = stg_link_take_range(link, &read->blob, read->offset, buffer, length, err);
    if (rc == -EBADMSG)
        stg_error_advise(err, "read it again; if that fails too, check the network");
    return rc < 0 ? rc : (ssize_t)length;
}

static int ask_leave(const struct stg_blob_push *push, uint32_t bytes, struct stg_error *err)
{
    if (push->proceed && !push->proceed(push->context, bytes))
        return stg_fail(err, ECANCELED, NULL, "the push of blob %s was abandoned",
                        stg_id_text(&push->blob).text);
    return 0;
}

static int read_run(int fd, uint8_t *buffer, uint32_t length, uint64_t offset,
                    struct stg_error *err)
{
    ssize_t got = stg_pread_all(fd, buffer, length, offset);
    if (got < 0)
        return stg_fail(err, (int)-got, NULL, "cannot read the file to push: %m");
    if (got < length)
        return stg_fail(err, ENODATA, NULL, "the file to push ends early, at %" PRIu64,
                        offset + got);
    return 0;
}

static int send_run(struct stg_link *link, const uint8_t *bytes, uint32_t length, uint64_t offset,
                    struct stg_error *err)
{
    uint32_t sums[RUN_BLOCKS];
    uint8_t head[STG_WIRE_HEADER_BYTES + 4 + sizeof sums];
    struct stg_writer out = { .buf = head, .len = sizeof head };
    stg_wire_sum(offset, bytes, length, sums);
    stg_wire_put_data(&out, offset, length, sums);
    int rc = stg_link_send(link, head, out.pos, true, err);
    return rc < 0 ? rc : stg_link_send(link, bytes, length, false, err);
}

static int send_runs(struct stg_link *link, const struct stg_blob_push *push, int fd,
                     uint64_t offset, struct stg_error *err)
{
    STG_AUTO_FREE uint8_t *buffer = stg_resize(NULL, STG_BLOB_RUN_MAX, 1);
    for (uint32_t length; offset < push->size; offset += length) {
        length = STG_MIN(push->size - offset, STG_BLOB_RUN_MAX);
        if (ask_leave(push, length, err) < 0 || read_run(fd, buffer, length, offset, err) < 0 ||
            send_run(link, buffer, length, offset, err) < 0)
            return -err->code;
    }
    return ask_leave(push, 0, err);
}

/* DONE has the node keep the bytes, and ERROR has it forget them. It answers either. */
static int conclude(struct stg_link *link, const struct stg_error *failure, struct stg_error *err)
{
    uint8_t bytes[STG_WIRE_FRAME_MAX];
    struct stg_writer out = { .buf = bytes, .len = sizeof bytes };
    if (failure)
        stg_wire_put_error(&out, failure);
    else
        stg_wire_put_header(&out, STG_WIRE_DONE, 0);
    int rc = stg_link_send(link, bytes, out.pos, false, err);
    return rc < 0 ? rc : take_state(link, NULL, err);
}

int stg_blob_push(struct stg_link *link, const struct stg_blob_push *push, int fd,
                  struct stg_error *err)
{
    struct stg_blob_state held = { 0 };
    int rc = call(link,
                  REQUEST(PUSH, .blob = push->blob, .generation = push->generation,
                          .size = push->size, .mtime_ns = push->mtime_ns, .label = push->label,
                          .base_generation = push->base_generation,
                          .offset = STG_MIN(push->base_bytes, push->size)),
                  &held, err);
    if (rc < 0 || held.generation >= push->generation)
        return rc;
    rc = send_runs(link, push, fd, held.size, err);
    if (rc == 0)
        return conclude(link, NULL, err);
    struct stg_error ignored;
    conclude(link, err, &ignored);
    return rc;
}
