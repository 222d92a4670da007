#include "rig_reader.h"

#include "read/buffers.h"
#include "read/policy.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

#define LIMIT (128 * STG_MIB)

static uint64_t window_after(struct stg_pattern *pattern, size_t readers, uint64_t offset,
                             uint32_t length)
{
    return stg_pattern_window(pattern, stg_pattern_note(pattern, readers, offset, length), LIMIT);
}

static void a_scan_reaches_the_limit_even_when_its_reads_cross(void **state)
{
    (void)state;
    struct stg_pattern pattern = { 0 };
    for (uint64_t i = 0; i < 64; i++) {
        uint64_t window = window_after(&pattern, 1, (i ^ 1) * STG_MIB, STG_MIB);
        assert_true(i < 8 || window == LIMIT);
    }
}

static void a_look_at_a_header_is_no_scan(void **state)
{
    (void)state;
    struct stg_pattern pattern = { 0 };
    assert_int_equal(window_after(&pattern, 1, 0, 16 * STG_KIB), 0);
    assert_int_equal(window_after(&pattern, 1, 16 * STG_KIB, 64 * STG_KIB), 0);
}

static void random_access_is_hardly_read_ahead_at_any_size(void **state)
{
    (void)state;
    for (uint32_t length = 4096; length <= STG_MIB; length *= 4) {
        struct stg_pattern pattern = { 0 };
        uint64_t seed = length;
        uint64_t ahead = 0;
        for (int i = 0; i < 10000; i++) {
            uint64_t offset = (uint64_t)(1 + rig_draw(&seed, 1024)) * length;
            ahead += window_after(&pattern, 1, offset, length);
        }
        assert_in_range(ahead, 0, 10000 / 100 * (uint64_t)length);
    }
}

static void scans_of_one_file_share_its_window(void **state)
{
    (void)state;
    struct stg_pattern pattern = { 0 };
    for (uint64_t offset = 0; offset < 32 * STG_MIB; offset += STG_MIB) {
        for (uint64_t reader = 0; reader < 4; reader++) {
            uint64_t window = window_after(&pattern, 4, reader * STG_GIB + offset, STG_MIB);
            assert_true(offset < 16 * STG_MIB || window == LIMIT / 4);
        }
    }
}

static void a_slow_node_rests_for_longer_each_time(void **state)
{
    (void)state;
    const int64_t rests_ms[] = { 5000, 10000, 20000, 40000, 60000, 60000 };
    struct stg_health health = { 0 };
    int64_t now_ms = 1000;
    for (size_t i = 0; i < STG_COUNT(rests_ms); i++) {
        stg_health_fail(&health, true, now_ms);
        assert_int_equal(stg_health_standing(&health, now_ms), STG_NODE_GONE);
        stg_health_probed(&health, 0, now_ms);
        now_ms += rests_ms[i];
        assert_int_equal(stg_health_standing(&health, now_ms - 1), STG_NODE_RESTING);
        assert_int_equal(stg_health_standing(&health, now_ms), STG_NODE_WELL);
    }
}

static void a_node_that_was_stopped_is_well_once_it_answers(void **state)
{
    (void)state;
    struct stg_health health = { 0 };
    stg_health_fail(&health, true, 1000);
    stg_health_probed(&health, ETIMEDOUT, 2000);
    assert_int_equal(stg_health_standing(&health, 1000000), STG_NODE_GONE);
    stg_health_probed(&health, 0, 2500);
    assert_int_equal(stg_health_standing(&health, 2500), STG_NODE_WELL);
}

static void a_node_lags_only_when_it_is_slow_and_most_others_are_not(void **state)
{
    (void)state;
    assert_true(stg_pace_lags(1000, (int64_t[]){ 80, 90, 900 }, 3));
    assert_false(stg_pace_lags(1000, (int64_t[]){ 80, 900, 900 }, 3));
    assert_false(stg_pace_lags(100, (int64_t[]){ 1, 1, 1 }, 3));
    assert_false(stg_pace_lags(1000, NULL, 0));
}

static void make_equals(struct stg_candidate *nodes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        char name[32];
        snprintf(name, sizeof name, "n%zu", i);
        nodes[i] = (struct stg_candidate){ stg_name_key(name), STG_ELSEWHERE, STG_NODE_WELL,
                                           .up = true, .holder = true };
    }
}

static void the_nearest_holder_that_is_well_is_chosen(void **state)
{
    (void)state;
    struct stg_candidate nodes[4];
    make_equals(nodes, 4);
    for (int i = 0; i < 4; i++)
        nodes[i].distance = i;
    for (int i = 0; i < 4; i++) {
        assert_int_equal(stg_choose_holder(nodes, 4, STG_NODE_WELL, 99), i);
        nodes[i].standing = i == 2 ? STG_NODE_RESTING : STG_NODE_GONE;
    }
    assert_int_equal(stg_choose_holder(nodes, 4, STG_NODE_WELL, 99), -1);
    assert_int_equal(stg_choose_holder(nodes, 4, STG_NODE_RESTING, 99), 2);
}

static void of_equally_near_holders_the_least_busy_is_chosen(void **state)
{
    (void)state;
    struct stg_candidate nodes[3];
    make_equals(nodes, 3);
    nodes[0].distance = nodes[1].distance = STG_THIS_RACK;
    for (uint64_t spread = 0; spread < 100; spread++) {
        nodes[spread % 2].backlog_bytes = 8 * STG_MIB;
        nodes[1 - spread % 2].backlog_bytes = STG_GIB;
        assert_int_equal(stg_choose_holder(nodes, 3, STG_NODE_WELL, spread), spread % 2);
    }
}

static void fetchers_share_the_stripes_and_a_lost_one_moves_only_its_own(void **state)
{
    (void)state;
    const struct stg_id object = { { 1 } };
    struct stg_candidate nodes[8];
    int counts[8] = { 0 };
    for (uint64_t stripe = 0; stripe < 8000; stripe++) {
        uint64_t key = stg_stripe_key(&object, stripe);
        make_equals(nodes, 8);
        int chosen = stg_choose_fetcher(nodes, 8, key);
        counts[chosen]++;
        nodes[3].up = false;
        nodes[5].distance = STG_THIS_NODE; /* every host must choose alike */
        assert_int_equal(stg_choose_fetcher(nodes, 8, key) == chosen, chosen != 3);
    }
    for (int i = 0; i < 8; i++)
        assert_in_range(counts[i], 850, 1150);
}

static void an_allowance_gives_a_burst_and_then_a_rate(void **state)
{
    (void)state;
    int64_t clock_ms = 0;
    int allowed = 0;
    for (int64_t now_ms = 5000; now_ms <= 6000; now_ms++)
        allowed += stg_allowance_take(&clock_ms, 5, 100, now_ms);
    assert_int_equal(allowed, 5 + 10);
}

static void spare_buffers_are_reused_and_count_against_the_budget(void **state)
{
    (void)state;
    struct stg_buffers buffers = { .budget_bytes = 4 * STG_MIB };
    uint8_t *first = stg_buffer_take(&buffers, STG_MIB);
    stg_buffer_give(&buffers, first, STG_MIB);
    assert_ptr_equal(stg_buffer_take(&buffers, STG_MIB - 1), first);
    stg_buffer_give(&buffers, first, STG_MIB - 1);

    uint8_t *large = stg_buffer_take(&buffers, 4 * STG_MIB);
    assert_int_equal(buffers.used_bytes + buffers.spare_bytes, 4 * STG_MIB);
    stg_buffer_give(&buffers, large, 4 * STG_MIB);
    stg_buffers_trim(&buffers, 0);
    assert_int_equal(buffers.used_bytes + buffers.spare_bytes, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_scan_reaches_the_limit_even_when_its_reads_cross),
        cmocka_unit_test(a_look_at_a_header_is_no_scan),
        cmocka_unit_test(random_access_is_hardly_read_ahead_at_any_size),
        cmocka_unit_test(scans_of_one_file_share_its_window),
        cmocka_unit_test(a_slow_node_rests_for_longer_each_time),
        cmocka_unit_test(a_node_that_was_stopped_is_well_once_it_answers),
        cmocka_unit_test(a_node_lags_only_when_it_is_slow_and_most_others_are_not),
        cmocka_unit_test(the_nearest_holder_that_is_well_is_chosen),
        cmocka_unit_test(of_equally_near_holders_the_least_busy_is_chosen),
        cmocka_unit_test(fetchers_share_the_stripes_and_a_lost_one_moves_only_its_own),
        cmocka_unit_test(an_allowance_gives_a_burst_and_then_a_rate),
        cmocka_unit_test(spare_buffers_are_reused_and_count_against_the_budget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
