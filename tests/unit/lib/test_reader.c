#include "rig_reader.h"

#include "read/engine.h"
#include "shardstage/system.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define ALL UINT64_MAX
#define QUARTER(i) (UINT64_C(0x1111111111111111) << (i))
#define STRIPED                                                                                    \
    .nodes = { { QUARTER(0) }, { QUARTER(1) }, { QUARTER(2) }, { QUARTER(3) } }, .node_count = 4
#define NEAR_AND_FAR .nodes = { { ALL, .rack = "near" }, { ALL } }, .node_count = 2
#define IMPATIENT "node_timeout = 400ms"

#define assert_eventually(condition)                                                               \
    for (int64_t until_ms = stg_now_ms() + 30000; !(condition); stg_sleep_ms(5))                   \
    assert_true(stg_now_ms() < until_ms)

STG_DEFINE_AUTO(struct rig *, rig_free)
STG_DEFINE_AUTO(struct stg_stream *, stg_stream_close)
#define RIG(...)                                                                                   \
    STG_AUTO(rig_freep) struct rig *rig = rig_new(&(struct rig_plan){ __VA_ARGS__ });              \
    STG_AUTO(stg_stream_closep) struct stg_stream *stream = rig_open(rig, 0);                      \
    (void)state

static uint64_t buffered_bytes(struct rig *rig)
{
    STG_HOLD(&rig->reader->lock);
    return rig->reader->buffers.used_bytes;
}

static void a_scan_takes_each_byte_once_from_the_node_that_holds_it(void **state)
{
    RIG(STRIPED, .store_off = true);
    assert_int_equal(rig_read_range(stream, 0, RIG_SIZE), 0);
    for (size_t i = 0; i < rig->node_count; i++) {
        uint64_t held = stg_slots_bytes(RIG_SIZE, RIG_STRIPE_BYTES, rig->nodes[i].slots);
        assert_int_equal(rig->nodes[i].served_bytes, held);
    }
    assert_int_equal(rig_sent_bytes(rig), RIG_SIZE);
}

static void a_scan_reads_ahead_from_every_node_at_once(void **state)
{
    RIG(STRIPED);
    assert_int_equal(rig_read_range(stream, 0, RIG_STRIPE_BYTES), 0);
    for (size_t i = 1; i < rig->node_count; i++)
        assert_eventually(rig->nodes[i].served_bytes >= RIG_STRIPE_BYTES);
}

static void scan_file(struct rig *rig, uint64_t entry)
{
    STG_AUTO(stg_stream_closep) struct stg_stream *stream = rig_open(rig, entry);
    assert_int_equal(rig_read_range(stream, 0, RIG_SIZE), 0);
}

static void the_next_file_is_read_ahead_only_when_files_are_scanned_in_order(void **state)
{
    RIG(STRIPED);
    scan_file(rig, 5);
    scan_file(rig, RIG_FILES - 3);
    assert_eventually(buffered_bytes(rig) == 0);
    assert_int_equal(rig_sent_bytes(rig), 2 * RIG_SIZE);

    scan_file(rig, RIG_FILES - 2);
    assert_eventually(rig_sent_bytes(rig) == 4 * RIG_SIZE);
    scan_file(rig, RIG_FILES - 1);
    assert_int_equal(rig_sent_bytes(rig), 4 * RIG_SIZE);

    scan_file(rig, 6);
    assert_eventually(rig_sent_bytes(rig) >= 8 * RIG_SIZE); /* three more that are never opened */
}

static void random_reads_take_only_what_was_asked_for(void **state)
{
    enum { READS = 500, BYTES = 4096 };
    RIG(STRIPED);
    uint64_t seed = 1;
    for (int i = 0; i < READS; i++)
        assert_int_equal(rig_read(stream, rig_draw(&seed, RIG_SIZE - BYTES), BYTES), 0);
    assert_int_equal(rig_sent_bytes(rig), READS * BYTES);
    assert_eventually(buffered_bytes(rig) == 0);
}

static void a_read_is_cut_at_the_end_of_the_file(void **state)
{
    RIG(.node_count = 0);
    assert_int_equal(rig_read(stream, RIG_SIZE - 1, STG_READ_MAX), 0);
    assert_int_equal(rig_read(stream, RIG_SIZE, 1), 0);
    assert_int_equal(rig_read(stream, INT64_MAX, STG_READ_MAX), 0);
}

static void many_scans_share_one_memory_budget(void **state)
{
    RIG(STRIPED, .view = "memory = 16M");
    struct stg_stream *streams[RIG_FILES];
    struct rig_read reads[RIG_FILES][2];
    for (int i = 0; i < RIG_FILES; i++)
        streams[i] = rig_open(rig, i);
    for (uint64_t offset = 0; offset < 6 * STG_MIB; offset += 2 * STG_MIB) {
        for (int i = 0; i < 2 * RIG_FILES; i++) {
            struct rig_read *read = &reads[i / 2][i % 2];
            *read = (struct rig_read){ .offset = offset + i % 2 * STG_MIB, .length = STG_MIB };
            rig_read_start(streams[i / 2], read);
            assert_in_range(buffered_bytes(rig), 0, 16 * STG_MIB);
        }
        for (int i = 0; i < 2 * RIG_FILES; i++)
            assert_int_equal(rig_read_finish(&reads[i / 2][i % 2]), 0);
    }
    for (int i = 0; i < RIG_FILES; i++)
        stg_stream_close(streams[i]);
    stg_stream_close(STG_TAKE(stream));
    assert_eventually(buffered_bytes(rig) == 0);
}

static void a_reader_prefers_its_host_and_then_its_rack(void **state)
{
    RIG(.nodes = { { ALL, .rack = "far" }, { ALL, .rack = "near" }, { 0xff, .host = "gpu" } },
        .node_count = 3);
    assert_int_equal(rig_read_range(stream, 0, RIG_SIZE), 0);
    assert_int_equal(rig->nodes[2].served_bytes, 8 * RIG_STRIPE_BYTES);
    assert_int_equal(rig->nodes[1].served_bytes, RIG_SIZE - 8 * RIG_STRIPE_BYTES);
    assert_int_equal(rig->nodes[0].served_bytes, 0);
}

static void what_no_node_holds_is_fetched_through_the_nodes(void **state)
{
    RIG(.node_count = 3, .store_off = true);
    assert_int_equal(rig_read_range(stream, 0, RIG_SIZE), 0);
    assert_int_equal(rig_sent_bytes(rig), RIG_SIZE);
    for (size_t i = 0; i < rig->node_count; i++)
        assert_true(rig->nodes[i].fetched_bytes > 0);
}

static void another_copy_stands_in_for_a_failed_node(void **state)
{
    for (int fault = RIG_DEAD; fault <= RIG_EMPTY; fault++) {
        RIG(NEAR_AND_FAR, .view = IMPATIENT "\nread_ahead = 4M", .store_off = true);
        assert_int_equal(rig_read_range(stream, 0, STG_MIB), 0);
        rig->nodes[0].fault = fault;
        assert_int_equal(rig_read_range(stream, STG_MIB, RIG_SIZE), 0);
        assert_true(rig->nodes[1].served_bytes >= 16 * STG_MIB);
        if (fault == RIG_CORRUPT)
            assert_eventually(rig->nodes[0].suspicions > 0);
    }
}

static void the_store_stands_in_for_the_only_copy(void **state)
{
    for (int fault = RIG_DEAD; fault <= RIG_EMPTY; fault++) {
        RIG(.nodes = { { ALL } }, .node_count = 1, .view = IMPATIENT);
        rig->nodes[0].fault = fault;
        assert_int_equal(rig_read_range(stream, 0, RIG_SIZE), 0);
    }
}

static void a_slow_node_is_not_asked_again_at_once(void **state)
{
    RIG(NEAR_AND_FAR, .view = IMPATIENT "\nread_ahead = 0");
    rig->nodes[0].fault = RIG_SLOW;
    assert_int_equal(rig_read(stream, 0, STG_MIB), 0);
    assert_int_equal(rig_read_range(stream, STG_MIB, 4 * STG_MIB), 0);
    assert_int_equal(rig->nodes[0].served_bytes, STG_MIB);
}

static void a_node_far_slower_than_the_others_is_read_around(void **state)
{
    RIG(.nodes = { { ~UINT64_C(0xf), .rack = "near" }, { ALL } }, .node_count = 2,
        .view = "node_timeout = 900ms");
    rig->nodes[0].fault = RIG_LAGGING;
    /* Only the file's odd end leaves a remainder. */
    assert_eventually(rig_read_range(stream, 0, RIG_SIZE) == 0 &&
                      rig->nodes[1].served_bytes % STG_BLOCK_BYTES != 0);
}

static void a_slow_node_serves_when_nothing_else_can(void **state)
{
    RIG(.nodes = { { ALL } }, .node_count = 1, .view = IMPATIENT "\nread_ahead = 0",
        .store_off = true);
    rig->nodes[0].fault = RIG_SLOW;
    assert_int_equal(rig_read(stream, 0, STG_MIB), 0);
    assert_int_equal(rig_read(stream, STG_MIB, 1), 0);
}

static void a_node_that_returns_is_used_again(void **state)
{
    RIG(NEAR_AND_FAR, .view = IMPATIENT);
    rig->nodes[0].fault = RIG_DEAD;
    assert_int_equal(rig_read(stream, 0, 1), 0);
    rig->nodes[0].fault = RIG_WELL;
    assert_eventually(rig_read(stream, 0, 1) == 0 && rig->nodes[0].served_bytes > 0);
}

static void a_stripe_that_was_missed_at_both_ends_of_a_move_is_found(void **state)
{
    RIG(NEAR_AND_FAR, .view = "read_ahead = 0", .store_off = true);
    rig->nodes[0].fault = RIG_LATE;
    rig->nodes[1].fault = RIG_EMPTY;
    assert_int_equal(rig_read(stream, 0, 1), 0);
}

static void with_no_source_left_a_read_fails_and_never_gives_other_bytes(void **state)
{
    RIG(NEAR_AND_FAR, .store_off = true);
    rig->nodes[0].fault = RIG_CORRUPT;
    rig->nodes[1].fault = RIG_DEAD;
    assert_int_equal(rig_read(stream, 0, STG_MIB), -EHOSTUNREACH);
}

static void a_replaced_object_gives_only_its_cached_bytes(void **state)
{
    RIG(.nodes = { { 1, .host = "gpu" } }, .node_count = 1);
    rig_replace_object(rig);
    assert_int_equal(rig_read(stream, RIG_STRIPE_BYTES, 1), -ESTALE);
    assert_int_equal(rig_read(stream, RIG_STRIPE_BYTES - 1, 2), -ESTALE);
    assert_int_equal(rig_read_range(stream, 0, RIG_STRIPE_BYTES), 0);
}

static void a_waiting_read_ends_when_its_caller_leaves_or_the_reader_stops(void **state)
{
    RIG(.nodes = { { ALL } }, .node_count = 1, .view = "node_timeout = 1h", .store_off = true);
    assert_int_equal(rig_read(stream, 0, 1), 0);
    rig->nodes[0].fault = RIG_FROZEN;
    struct rig_read left = { .offset = STG_MIB, .length = 1, .abandoned = true };
    struct rig_read stopped = { .offset = 2 * STG_MIB, .length = 1 };
    rig_read_start(stream, &left);
    rig_read_start(stream, &stopped);
    assert_int_equal(rig_read_finish(&left), -EINTR);
    stg_reader_stop(rig->reader);
    assert_int_equal(rig_read_finish(&stopped), -ECANCELED);
    assert_int_equal(rig_read(stream, 0, 1), -ECANCELED);
}

/* Mostly follows on from the last read, as programs do, and at any alignment. */
static void draw_read(uint64_t *seed, struct rig_read *read)
{
    bool jumps = rig_draw(seed, 8) == 0 || read->offset >= RIG_SIZE;
    read->offset = jumps ? rig_draw(seed, RIG_SIZE) : read->offset + read->length;
    read->length = 1 + rig_draw(seed, STG_READ_MAX >> rig_draw(seed, 8));
}

static void reads_give_the_objects_bytes_whatever_happens_to_the_nodes(void **state)
{
    enum { READERS = 8, FILES = 3, TURNS = 1500 };
    RIG(.nodes = { { QUARTER(0) | QUARTER(1) }, { QUARTER(1) | QUARTER(2) }, { QUARTER(2) } },
        .node_count = 3, .view = "node_timeout = 100ms\nmemory = 16M");
    struct stg_stream *streams[READERS] = { 0 };
    struct rig_read reads[READERS] = { 0 };
    uint64_t seed = 1;
    for (int turn = 0; turn < TURNS; turn++) {
        uint32_t i = rig_draw(&seed, READERS);
        if (streams[i])
            assert_int_equal(rig_read_finish(&reads[i]), 0);
        if (!streams[i] || rig_draw(&seed, 30) == 0) {
            stg_stream_close(streams[i]);
            streams[i] = rig_open(rig, rig_draw(&seed, FILES));
        }
        if (rig_draw(&seed, 40) == 0) {
            uint32_t fault = rig_draw(&seed, 2 * RIG_EMPTY);
            rig->nodes[rig_draw(&seed, 3)].fault = fault > RIG_EMPTY ? RIG_WELL : (int)fault;
        }
        draw_read(&seed, &reads[i]);
        rig_read_start(streams[i], &reads[i]);
    }
    for (int i = 0; i < READERS; i++) {
        assert_int_equal(rig_read_finish(&reads[i]), 0);
        stg_stream_close(streams[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_scan_takes_each_byte_once_from_the_node_that_holds_it),
        cmocka_unit_test(a_scan_reads_ahead_from_every_node_at_once),
        cmocka_unit_test(the_next_file_is_read_ahead_only_when_files_are_scanned_in_order),
        cmocka_unit_test(random_reads_take_only_what_was_asked_for),
        cmocka_unit_test(a_read_is_cut_at_the_end_of_the_file),
        cmocka_unit_test(many_scans_share_one_memory_budget),
        cmocka_unit_test(a_reader_prefers_its_host_and_then_its_rack),
        cmocka_unit_test(what_no_node_holds_is_fetched_through_the_nodes),
        cmocka_unit_test(another_copy_stands_in_for_a_failed_node),
        cmocka_unit_test(the_store_stands_in_for_the_only_copy),
        cmocka_unit_test(a_slow_node_is_not_asked_again_at_once),
        cmocka_unit_test(a_node_far_slower_than_the_others_is_read_around),
        cmocka_unit_test(a_slow_node_serves_when_nothing_else_can),
        cmocka_unit_test(a_node_that_returns_is_used_again),
        cmocka_unit_test(a_stripe_that_was_missed_at_both_ends_of_a_move_is_found),
        cmocka_unit_test(with_no_source_left_a_read_fails_and_never_gives_other_bytes),
        cmocka_unit_test(a_replaced_object_gives_only_its_cached_bytes),
        cmocka_unit_test(a_waiting_read_ends_when_its_caller_leaves_or_the_reader_stops),
        cmocka_unit_test(reads_give_the_objects_bytes_whatever_happens_to_the_nodes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
