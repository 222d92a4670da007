#include "fields.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#define MAGIC UINT32_C(0x5753) /* "SW" */
#define SMALL_BODY_MAX (STG_WIRE_FRAME_MAX - STG_WIRE_HEADER_BYTES)
#define READ_FLAGS (STG_READ_FETCH | STG_READ_KEEP | STG_READ_BACKGROUND)
#define NODE_PURPOSE "data port: node"
#define CLIENT_PURPOSE "data port: client"
#define KEY_REMEDY "give every host the same cluster.key_file"

static uint32_t body_limit(enum stg_wire_type type)
{
    if (type == STG_WIRE_DATA)
        return 4 + 4 * STG_WIRE_READ_BLOCKS + STG_LINK_READ_MAX;
    if (type == STG_WIRE_BLOB)
        return STG_WIRE_BLOB_FRAME_MAX - STG_WIRE_HEADER_BYTES;
    return type == STG_WIRE_CHECKSUMS ? 4 * STG_LINK_SUMS_MAX : SMALL_BODY_MAX;
}

void stg_wire_put_header(struct stg_writer *out, enum stg_wire_type type, uint32_t length)
{
    stg_put_le(out, MAGIC, 2);
    stg_put_le(out, type, 2);
    stg_put_le(out, length, 4);
}

int stg_wire_take_header(const uint8_t bytes[static STG_WIRE_HEADER_BYTES],
                         struct stg_wire_header *out, struct stg_error *err)
{
    struct stg_cursor in = { .buf = bytes, .len = STG_WIRE_HEADER_BYTES };
    uint64_t magic = stg_take_le(&in, 2);
    uint64_t type = stg_take_le(&in, 2);
    uint64_t length = stg_take_le(&in, 4);
    if (magic != MAGIC || type < STG_WIRE_HELLO || type > STG_WIRE_TERM)
        return stg_fail(err, EPROTO, NULL, "it does not speak Shardstage's data protocol");
    if (length > body_limit(type))
        return stg_fail(err, EPROTO, NULL, "a frame of %" PRIu64 " bytes is too large", length);
    *out = (struct stg_wire_header){ .type = type, .length = length };
    return 0;
}

void stg_wire_put_hello(struct stg_writer *out, const struct stg_wire_greeting *greeting)
{
    size_t start = begin_frame(out, STG_WIRE_HELLO);
    stg_put_le(out, STG_WIRE_VERSION, 2);
    stg_put_bytes(out, greeting->client_nonce, STG_WIRE_NONCE_BYTES);
    put_text(out, greeting->client);
    end_frame(out, start);
}

int stg_wire_take_hello(struct stg_cursor *in, struct stg_wire_greeting *out, struct stg_error *err)
{
    uint64_t version = stg_take_le(in, 2);
    if (!in->overrun && version != STG_WIRE_VERSION)
        return stg_fail(err, EPROTONOSUPPORT, "run the same release of Shardstage on every host",
                        "the client speaks data protocol %" PRIu64 " and the node speaks %d",
                        version, STG_WIRE_VERSION);
    *out = (struct stg_wire_greeting){ 0 };
    take_copy(in, out->client_nonce, STG_WIRE_NONCE_BYTES);
    const char *client = take_text(in);
    in->overrun |= strlen(client) > STG_NAME_MAX;
    snprintf(out->client, sizeof out->client, "%s", client);
    return expect_end(in, "greeting", err);
}

static void put_mac(struct stg_writer *out, const struct stg_wire_greeting *greeting,
                    const struct stg_key *key, const char *purpose)
{
    uint8_t mac[STG_MAC_BYTES];
    stg_key_sign(key, purpose, greeting, sizeof *greeting, mac);
    stg_put_bytes(out, mac, sizeof mac);
}

static int take_mac(struct stg_cursor *in, const struct stg_wire_greeting *greeting,
                    const struct stg_key *key, const char *purpose, struct stg_error *err)
{
    uint8_t mac[STG_MAC_BYTES] = { 0 };
    take_copy(in, mac, sizeof mac);
    int rc = expect_end(in, "proof", err);
    if (rc == 0 && !stg_key_check(key, purpose, greeting, sizeof *greeting, mac))
        return stg_fail(err, EACCES, KEY_REMEDY, "it has another cluster key");
    return rc;
}

void stg_wire_put_challenge(struct stg_writer *out, const struct stg_wire_greeting *greeting,
                            const struct stg_key *key)
{
    size_t start = begin_frame(out, STG_WIRE_CHALLENGE);
    stg_put_bytes(out, greeting->node_nonce, STG_WIRE_NONCE_BYTES);
    put_mac(out, greeting, key, NODE_PURPOSE);
    end_frame(out, start);
}

int stg_wire_take_challenge(struct stg_cursor *in, struct stg_wire_greeting *greeting,
                            const struct stg_key *key, struct stg_error *err)
{
    take_copy(in, greeting->node_nonce, STG_WIRE_NONCE_BYTES);
    return take_mac(in, greeting, key, NODE_PURPOSE, err);
}

void stg_wire_put_proof(struct stg_writer *out, const struct stg_wire_greeting *greeting,
                        const struct stg_key *key)
{
    stg_wire_put_header(out, STG_WIRE_PROOF, STG_MAC_BYTES);
    put_mac(out, greeting, key, CLIENT_PURPOSE);
}

int stg_wire_take_proof(struct stg_cursor *in, const struct stg_wire_greeting *greeting,
                        const struct stg_key *key, struct stg_error *err)
{
    return take_mac(in, greeting, key, CLIENT_PURPOSE, err);
}

static bool fits(uint64_t offset, uint64_t length, uint64_t limit)
{
    return length > 0 && offset < limit && length <= limit - offset;
}

static bool range_valid(const struct stg_wire_request *request)
{
    const struct stg_object *object = &request->object;
    switch (request->type) {
    case STG_WIRE_READ:
        return request->length <= STG_LINK_READ_MAX && stg_stripe_size_valid(object->stripe_size) &&
               fits(request->offset, request->length, object->size) &&
               fits(request->offset % object->stripe_size, request->length, object->stripe_size);
    case STG_WIRE_SUMS:
        return request->length <= STG_LINK_SUMS_MAX &&
               fits(request->offset, request->length,
                    (object->size + STG_BLOCK_BYTES - 1) / STG_BLOCK_BYTES);
    case STG_WIRE_SUSPECT:
        return request->offset < object->size;
    default:
        return request->type == STG_WIRE_OPEN;
    }
}

int stg_wire_check_request(const struct stg_wire_request *request, struct stg_error *err)
{
    const struct stg_object *object = &request->object;
    if (request->flags & ~(uint32_t)READ_FLAGS)
        return stg_fail(err, EPROTO, NULL, "unknown flags %#" PRIx32, request->flags);
    if (object->size > STG_OBJECT_MAX || !range_valid(request))
        return stg_fail(err, EPROTO, NULL,
                        "cannot ask for %" PRIu32 " at %" PRIu64 " of an object of %" PRIu64
                        " bytes in stripes of %" PRIu32,
                        request->length, request->offset, object->size, object->stripe_size);
    if ((request->flags & STG_READ_FETCH) &&
        (strlen(object->store) > STG_NAME_MAX || strlen(object->url) > STG_URL_MAX ||
         strlen(object->etag) > STG_ETAG_MAX))
        return stg_fail(err, EPROTO, NULL, "an object's store, URL or ETag is too long");
    return 0;
}

void stg_wire_put_request(struct stg_writer *out, const struct stg_wire_request *request)
{
    size_t start = begin_frame(out, request->type);
    stg_put_bytes(out, request->object.id.bytes, STG_ID_BYTES);
    stg_put_le(out, request->object.size, 8);
    stg_put_le(out, request->object.stripe_size, 4);
    stg_put_le(out, request->offset, 8);
    stg_put_le(out, request->length, 4);
    stg_put_le(out, request->flags, 4);
    if (request->flags & STG_READ_FETCH) {
        put_text(out, request->object.store);
        put_text(out, request->object.url);
        put_text(out, request->object.etag);
    }
    end_frame(out, start);
}

int stg_wire_take_request(struct stg_cursor *in, enum stg_wire_type type,
                          struct stg_wire_request *out, struct stg_error *err)
{
    *out = (struct stg_wire_request){ .type = type };
    if (type == STG_WIRE_TERM && in->len == 0)
        return 0;
    take_copy(in, out->object.id.bytes, STG_ID_BYTES);
    out->object.size = stg_take_le(in, 8);
    out->object.stripe_size = stg_take_le(in, 4);
    out->offset = stg_take_le(in, 8);
    out->length = stg_take_le(in, 4);
    out->flags = stg_take_le(in, 4);
    bool named = out->flags & STG_READ_FETCH;
    out->object.store = named ? take_text(in) : "";
    out->object.url = named ? take_text(in) : "";
    out->object.etag = named ? take_text(in) : "";
    int rc = expect_end(in, "request", err);
    return rc < 0 ? rc : stg_wire_check_request(out, err);
}

void stg_wire_put_error(struct stg_writer *out, const struct stg_error *error)
{
    size_t start = begin_frame(out, STG_WIRE_ERROR);
    put_text(out, stg_errno_name(error->code));
    put_text(out, error->cause);
    put_text(out, error->remedy);
    end_frame(out, start);
}

int stg_wire_take_error(struct stg_cursor *in, struct stg_error *out, struct stg_error *err)
{
    const char *name = take_text(in);
    const char *cause = take_text(in);
    const char *remedy = take_text(in);
    int rc = expect_end(in, "error", err);
    if (rc == 0)
        stg_error_set(out, stg_errno_parse(name), remedy, "%s", cause);
    return rc;
}

uint32_t stg_wire_blocks(uint64_t offset, uint32_t length)
{
    return (offset % STG_BLOCK_BYTES + length + STG_BLOCK_BYTES - 1) / STG_BLOCK_BYTES;
}

void stg_wire_sum(uint64_t offset, const uint8_t *bytes, uint32_t length, uint32_t *sums)
{
    for (uint32_t done = 0, step; done < length; done += step) {
        step = STG_MIN(length - done, STG_BLOCK_BYTES - (offset + done) % STG_BLOCK_BYTES);
        *sums++ = stg_crc32c(0, bytes + done, step);
    }
}

void stg_wire_put_data(struct stg_writer *out, uint64_t offset, uint32_t length,
                       const uint32_t *sums)
{
    uint32_t blocks = stg_wire_blocks(offset, length);
    stg_wire_put_header(out, STG_WIRE_DATA, 4 + 4 * blocks + length);
    stg_put_le(out, length, 4);
    for (uint32_t i = 0; i < blocks; i++)
        stg_put_le(out, sums[i], 4);
}
