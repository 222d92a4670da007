/* The data protocol's codec, and a link to a node that says what the test tells it to. */
#include "shardstage/net.h"
#include "shardstage/text.h"
#include "shardstage/wire.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>

#include <cmocka.h>

#define BLOCK STG_BLOCK_BYTES
#define PATIENCE_MS 30000
#define WRITER(name, size)                                                                         \
    uint8_t name##_bytes[size];                                                                    \
    struct stg_writer name = { .buf = name##_bytes, .len = (size) }

static const struct stg_key key = { "one key" };
static const struct stg_key other_key = { "another" };
static const struct stg_object object = {
    { { 1, 2, 3 } }, "store", "s3://b/a \xff", "etag", 20 * STG_MIB + 5, 8 * STG_MIB,
};
static struct stg_error err;

static struct stg_cursor body_of(const struct stg_writer *frame)
{
    struct stg_wire_header header = { 0 };
    assert_false(frame->overrun);
    assert_int_equal(stg_wire_take_header(frame->buf, &header, &err), 0);
    assert_int_equal(header.length + STG_WIRE_HEADER_BYTES, frame->pos);
    return (struct stg_cursor){ .buf = frame->buf + STG_WIRE_HEADER_BYTES, .len = header.length };
}

static void the_longest_request_fits_a_frame_and_comes_back_unchanged(void **state)
{
    (void)state;
    char text[STG_URL_MAX + 2] = { 0 };
    const char *end = (char *)memset(text, 0xff, STG_URL_MAX + 1) + STG_URL_MAX + 1;
    struct stg_wire_request sent = { STG_WIRE_READ, object, 8 * STG_MIB, 7, STG_READ_FETCH };
    sent.object.store = end - STG_NAME_MAX;
    sent.object.etag = end - STG_ETAG_MAX;
    sent.object.url = text;
    assert_int_equal(stg_wire_check_request(&sent, &err), -EPROTO);
    sent.object.url++;
    WRITER(out, STG_WIRE_FRAME_MAX);
    stg_wire_put_request(&out, &sent);
    struct stg_cursor in = body_of(&out);
    struct stg_wire_request got;
    assert_int_equal(stg_wire_take_request(&in, STG_WIRE_READ, &got, &err), 0);
    assert_true(stg_id_equal(&got.object.id, &object.id));
    assert_true(got.offset == sent.offset && got.length == 7 && got.object.size == object.size);
    assert_string_equal(got.object.store, sent.object.store);
    assert_string_equal(got.object.url, sent.object.url);
    assert_string_equal(got.object.etag, sent.object.etag);
}

static void a_request_outside_its_object_stripe_or_limit_is_refused(void **state)
{
    (void)state;
    const struct stg_wire_request requests[] = {
        { STG_WIRE_READ, object, 0, 0, 0 },
        { STG_WIRE_READ, object, 0, STG_LINK_READ_MAX + 1, 0 },
        { STG_WIRE_READ, object, 8 * STG_MIB - 1, 2, 0 },
        { STG_WIRE_READ, object, 20 * STG_MIB, 6, 0 },
        { STG_WIRE_READ, object, UINT64_MAX, 2, 0 },
        { STG_WIRE_READ, object, 0, 1, 8 },
        { STG_WIRE_READ, { .size = 10, .stripe_size = 0 }, 0, 1, 0 },
        { STG_WIRE_SUMS, object, 320, 2, 0 },
        { STG_WIRE_SUMS, { .size = STG_OBJECT_MAX }, 0, STG_LINK_SUMS_MAX + 1, 0 },
        { STG_WIRE_SUSPECT, object, object.size, 0, 0 },
        { STG_WIRE_OPEN, { .size = STG_OBJECT_MAX + 1 }, 0, 0, 0 },
        { STG_WIRE_HELLO, object, 0, 1, 0 },
    };
    for (size_t i = 0; i < STG_COUNT(requests); i++)
        assert_int_equal(stg_wire_check_request(&requests[i], &err), -EPROTO);
}

static void a_mangled_request_is_refused_or_within_bounds(void **state)
{
    (void)state;
    WRITER(out, STG_WIRE_FRAME_MAX);
    stg_wire_put_request(&out,
                         &(struct stg_wire_request){ STG_WIRE_READ, object, 5, 9, STG_READ_FETCH });
    const struct stg_cursor good = body_of(&out);
    unsigned short seed[3] = { 1, 2, 3 };
    int accepted = 0;
    for (int round = 0; round < 50000; round++) {
        size_t size = round % 4 ? good.len : 1 + nrand48(seed) % good.len;
        STG_AUTO_FREE uint8_t *bytes = memcpy(stg_alloc(size, 1), good.buf, size);
        bytes[nrand48(seed) % size] = nrand48(seed);
        bytes[nrand48(seed) % size] = 0;
        struct stg_wire_request got;
        if (stg_wire_take_request(&(struct stg_cursor){ .buf = bytes, .len = size }, STG_WIRE_READ,
                                  &got, &err) < 0)
            continue;
        accepted++;
        assert_in_range(got.length, 1, STG_LINK_READ_MAX);
        assert_true(got.offset < got.object.size && got.offset + got.length <= got.object.size);
        assert_true(strlen(got.object.url) < size);
    }
    assert_in_range(accepted, 1000, 40000);
}

static void a_header_is_bounded_by_its_type(void **state)
{
    (void)state;
    struct stg_wire_header header;
    const uint8_t *refused[] = {
        (const uint8_t *)"GET / HT",
        (const uint8_t *)"SW\0\0\0\0\0\0",
        (const uint8_t *)"SW\x7f\0\0\0\0\0",
        (const uint8_t *)"SW\x04\0\0\x14\0\0",
        (const uint8_t *)"SW\x0a\0\xff\xff\xff\xff",
    };
    for (size_t i = 0; i < STG_COUNT(refused); i++)
        assert_int_equal(stg_wire_take_header(refused[i], &header, &err), -EPROTO);
    assert_int_equal(stg_wire_take_header((const uint8_t *)"SW\x0a\0\0\0\x40\0", &header, &err), 0);
    assert_true(header.type == STG_WIRE_DATA && header.length == STG_LINK_READ_MAX);
}

static int prove(const struct stg_writer *frame, size_t skip,
                 const struct stg_wire_greeting *greeting, const struct stg_key *expected)
{
    struct stg_cursor in = body_of(frame);
    in.pos = skip;
    return stg_wire_take_proof(&in, greeting, expected, &err);
}

static void a_proof_holds_for_one_key_one_connection_and_one_side(void **state)
{
    (void)state;
    struct stg_wire_greeting greeting = { { 1 }, { 2 }, "gpu01" };
    WRITER(proof, 64);
    WRITER(challenge, 64);
    stg_wire_put_proof(&proof, &greeting, &key);
    stg_wire_put_challenge(&challenge, &greeting, &key);
    assert_int_equal(prove(&proof, 0, &greeting, &key), 0);
    assert_int_equal(prove(&proof, 0, &greeting, &other_key), -EACCES);
    assert_int_equal(prove(&challenge, STG_WIRE_NONCE_BYTES, &greeting, &key), -EACCES);
    assert_int_equal(prove(&proof, 0, &(struct stg_wire_greeting){ { 1 }, { 3 }, "gpu01" }, &key),
                     -EACCES);
    assert_int_equal(prove(&proof, 0, &(struct stg_wire_greeting){ { 1 }, { 2 }, "gpu02" }, &key),
                     -EACCES);
}

static void checksums_are_standard_and_cut_at_block_boundaries(void **state)
{
    (void)state;
    uint32_t sums[2];
    stg_wire_sum(BLOCK - 3, (const uint8_t *)"abc123456789", 12, sums);
    assert_int_equal(stg_wire_blocks(BLOCK - 3, 12), 2);
    assert_int_equal(sums[1], 0xe3069283);
    assert_int_equal(stg_wire_blocks(BLOCK, BLOCK), 1);
    assert_int_equal(stg_wire_blocks(1, STG_LINK_READ_MAX), STG_WIRE_READ_BLOCKS);
}

/* Answers the greeting and sends its script a byte at a time. */
struct actor {
    const struct stg_key *key;
    struct stg_writer script;
    bool stalls; /* in place of hanging up */
    int listener;
    pthread_t thread;
    struct stg_link *link;
};

static void *act(void *argument)
{
    const struct actor *actor = argument;
    poll(&(struct pollfd){ .fd = actor->listener, .events = POLLIN }, 1, PATIENCE_MS);
    STG_AUTO_CLOSE int fd = accept(actor->listener, NULL, NULL);
    WRITER(out, STG_WIRE_FRAME_MAX);
    struct stg_cursor in = { .buf = out.buf, .pos = STG_WIRE_HEADER_BYTES };
    in.len = in.pos + 2 + STG_WIRE_NONCE_BYTES + sizeof "test";
    struct stg_wire_greeting greeting;
    struct stg_error ignored;
    if (fd < 0 || recv(fd, out.buf, in.len, MSG_WAITALL) != (ssize_t)in.len ||
        stg_wire_take_hello(&in, &greeting, &ignored) < 0)
        return NULL;
    stg_wire_put_challenge(&out, &greeting, actor->key);
    stg_wire_send(fd, out.buf, out.pos, -1, false);
    for (size_t i = 0; i < actor->script.pos; i++)
        stg_wire_send(fd, actor->script.buf + i, 1, -1, false);
    if (!actor->stalls)
        shutdown(fd, SHUT_WR);
    while (recv(fd, out.buf, out.len, 0) > 0)
        ;
    return NULL;
}

static int meet(struct actor *actor)
{
    actor->listener = stg_listen("127.0.0.1:0", &err);
    STG_AUTO_FREE char *address = stg_format("127.0.0.1:%d", stg_socket_port(actor->listener));
    assert_int_equal(pthread_create(&actor->thread, NULL, act, actor), 0);
    return stg_link_connect(address, &key, "test", PATIENCE_MS, &actor->link, &err);
}

static void part(struct actor *actor)
{
    stg_link_close(actor->link);
    pthread_join(actor->thread, NULL);
    close(actor->listener);
}

static void put_data(struct stg_writer *out, uint64_t offset, const char *bytes)
{
    uint32_t sums[2];
    stg_wire_sum(offset, (const uint8_t *)bytes, strlen(bytes), sums);
    stg_wire_put_data(out, offset, strlen(bytes), sums);
    stg_put_bytes(out, bytes, strlen(bytes));
}

/* Six bytes across the first boundary between blocks. */
static int receive(const struct actor *actor, char out[static 7])
{
    const struct stg_link_read read = { &object, BLOCK - 4, 6, 0 };
    memset(out, 0, 7);
    return stg_link_receive_read(actor->link, &read, (uint8_t *)out, &err);
}

static void a_link_stays_in_step_after_a_refusal_or_a_bad_checksum(void **state)
{
    (void)state;
    WRITER(script, 512);
    put_data(&script, BLOCK - 4, "ab");
    stg_wire_put_error(&script, &(struct stg_error){ ESTALE, "it was replaced", "refresh" });
    put_data(&script, BLOCK - 4, "ab");
    script.buf[script.pos - 1] ^= 1;
    put_data(&script, BLOCK - 2, "cdef");
    put_data(&script, BLOCK - 4, "uvwxyz");
    struct actor actor = { .key = &key, .script = script };
    char bytes[7];
    assert_int_equal(meet(&actor), 0);
    assert_int_equal(receive(&actor, bytes), -ESTALE);
    assert_string_equal(err.remedy, "refresh");
    assert_int_equal(receive(&actor, bytes), -EBADMSG);
    assert_int_equal(receive(&actor, bytes), 0);
    assert_string_equal(bytes, "uvwxyz");
    assert_false(stg_link_broken(actor.link));
    part(&actor);
}

static void expect_break(struct stg_writer script, bool stalls, int code)
{
    struct actor actor = { .key = &key, .script = script, .stalls = stalls };
    char bytes[7];
    assert_int_equal(meet(&actor), 0);
    stg_link_set_timeout(actor.link, stalls ? 50 : PATIENCE_MS);
    assert_int_equal(receive(&actor, bytes), -code);
    assert_true(stg_link_broken(actor.link));
    assert_non_null(strstr(err.cause, "cache node 127.0.0.1:"));
    assert_int_equal(receive(&actor, bytes), -EHOSTUNREACH);
    part(&actor);
}

static void a_reply_that_is_cut_stalled_or_too_long_breaks_the_link(void **state)
{
    (void)state;
    WRITER(script, 64);
    put_data(&script, BLOCK - 4, "abcdef");
    while (script.pos-- > 0)
        expect_break(script, false, EHOSTUNREACH);
    script.pos = 20;
    expect_break(script, true, ETIMEDOUT);
    script.pos = 0;
    put_data(&script, BLOCK - 4, "abcdefg");
    expect_break(script, false, EPROTO);
    script.pos = 0;
    stg_wire_put_header(&script, STG_WIRE_DONE, 0);
    expect_break(script, false, EPROTO);
}

static void a_node_with_another_key_is_refused(void **state)
{
    (void)state;
    struct actor actor = { .key = &other_key };
    assert_int_equal(meet(&actor), -EACCES);
    assert_non_null(strstr(err.remedy, "cluster.key_file"));
    part(&actor);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_longest_request_fits_a_frame_and_comes_back_unchanged),
        cmocka_unit_test(a_request_outside_its_object_stripe_or_limit_is_refused),
        cmocka_unit_test(a_mangled_request_is_refused_or_within_bounds),
        cmocka_unit_test(a_header_is_bounded_by_its_type),
        cmocka_unit_test(a_proof_holds_for_one_key_one_connection_and_one_side),
        cmocka_unit_test(checksums_are_standard_and_cut_at_block_boundaries),
        cmocka_unit_test(a_link_stays_in_step_after_a_refusal_or_a_bad_checksum),
        cmocka_unit_test(a_reply_that_is_cut_stalled_or_too_long_breaks_the_link),
        cmocka_unit_test(a_node_with_another_key_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
