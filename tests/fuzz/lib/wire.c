/* A frame of the data protocol. What decodes must encode to a frame that decodes the same. */
#include "../fuzz.h"

#include "shardstage/blob_wire.h"

static const struct stg_key key = { { 1 } };
static const struct stg_wire_greeting known = { { 2 }, { 3 }, "gpu01" };

/* Returns whether the body decodes, and if so encodes it again. */
static bool recode(enum stg_wire_type type, struct stg_cursor *in, struct stg_writer *out)
{
    static struct stg_blob_parcel parcel;
    struct stg_wire_greeting greeting = known;
    struct stg_wire_request request;
    struct stg_error err, sent;
    switch (type) {
    case STG_WIRE_HELLO:
        if (fuzz_accepted(stg_wire_take_hello(in, &greeting, &err), &err))
            stg_wire_put_hello(out, &greeting);
        break;
    case STG_WIRE_CHALLENGE:
        if (fuzz_accepted(stg_wire_take_challenge(in, &greeting, &key, &err), &err))
            stg_wire_put_challenge(out, &greeting, &key);
        break;
    case STG_WIRE_PROOF:
        if (fuzz_accepted(stg_wire_take_proof(in, &greeting, &key, &err), &err))
            stg_wire_put_proof(out, &greeting, &key);
        break;
    case STG_WIRE_READ ... STG_WIRE_SUSPECT:
        if (fuzz_accepted(stg_wire_take_request(in, type, &request, &err), &err))
            stg_wire_put_request(out, &request);
        break;
    case STG_WIRE_ERROR:
        if (fuzz_accepted(stg_wire_take_error(in, &sent, &err), &err))
            stg_wire_put_error(out, &sent);
        break;
    case STG_WIRE_BLOB:
        if (fuzz_accepted(stg_blob_take_request(in, &parcel, &err), &err))
            stg_blob_put_request(out, &parcel.request);
        break;
    case STG_WIRE_BLOB_STATE:
        if (in->len == STG_BLOB_STATE_BYTES) {
            struct stg_blob_state state = stg_blob_take_state(in->buf);
            stg_blob_put_state(out, &state);
        }
        break;
    default:
        break;
    }
    assert_false(out->overrun);
    return out->pos > 0;
}

/* The body is all that follows the header, so that a change of its length is not always fatal. */
static bool recode_frame(const uint8_t *frame, size_t size, struct stg_writer *out)
{
    struct stg_wire_header header;
    struct stg_error err;
    if (size < STG_WIRE_HEADER_BYTES ||
        !fuzz_accepted(stg_wire_take_header(frame, &header, &err), &err))
        return false;
    size -= STG_WIRE_HEADER_BYTES;
    STG_AUTO_FREE uint8_t *body = fuzz_exact_copy(frame + STG_WIRE_HEADER_BYTES, size);
    out->len = header.type == STG_WIRE_BLOB ? STG_WIRE_BLOB_FRAME_MAX : STG_WIRE_FRAME_MAX;
    return recode(header.type, &(struct stg_cursor){ .buf = body, .len = size }, out);
}

void fuzz_one(char *text, size_t size)
{
    static uint8_t frames[2][STG_WIRE_BLOB_FRAME_MAX];
    struct stg_writer once = { .buf = frames[0] }, twice = { .buf = frames[1] };
    if (!recode_frame((uint8_t *)text, size, &once))
        return;
    assert_true(recode_frame(once.buf, once.pos, &twice));
    assert_int_equal(once.pos, twice.pos);
    assert_memory_equal(once.buf, twice.buf, once.pos);
}

#define SEED(put, ...)                                                                             \
    do {                                                                                           \
        uint8_t frame[STG_WIRE_BLOB_FRAME_MAX];                                                    \
        struct stg_writer out = { .buf = frame, .len = sizeof frame };                             \
        put(&out, __VA_ARGS__);                                                                    \
        fuzz_seed(frame, out.pos);                                                                 \
    } while (0)

static const struct stg_object object = {
    { { 4 } }, "default", "s3://data/a.tar", "9b2c", 1 << 24, STG_STRIPE_DEFAULT,
};

static void seed_blobs(void)
{
    static const struct stg_blob_label label = {
        .output = 1, .name = "runs", .store = "default", .url = "s3://data/runs/", .path = "a/b.pt"
    };
    static const struct stg_blob_move move = { .output = 1, .from = "a.tmp", .to = "a" };
    const struct stg_blob_request requests[] = {
        { .call = STG_BLOB_CALL_OPEN_READ, .generation = 5 },
        { .call = STG_BLOB_CALL_CREATE, .label = &label },
        { .call = STG_BLOB_CALL_PUBLISH, .flags = STG_BLOB_SYNC },
        { .call = STG_BLOB_CALL_MOVE, .move = &move },
        { .call = STG_BLOB_CALL_READ, .size = 9, .label = &label, .object = &object },
        { .call = STG_BLOB_CALL_PUSH, .generation = 5, .size = 9, .label = &label },
    };
    EACH (request, requests)
        SEED(stg_blob_put_request, request);
    SEED(stg_blob_put_state, &(struct stg_blob_state){ .generation = 5, .size = 9 });
}

void fuzz_seeds(void)
{
    SEED(stg_wire_put_hello, &known);
    SEED(stg_wire_put_challenge, &known, &key);
    SEED(stg_wire_put_proof, &known, &key);
    SEED(stg_wire_put_error, &(struct stg_error){ ENOENT, "not here", "ask another" });
    for (enum stg_wire_type type = STG_WIRE_READ; type <= STG_WIRE_SUSPECT; type++) {
        uint32_t flags = type == STG_WIRE_READ ? STG_READ_FETCH : 0;
        SEED(stg_wire_put_request, &(struct stg_wire_request){ type, object, 0, 16, flags });
    }
    seed_blobs();
}
