/* Where data goes, and what it costs to get there. */
#include "world.h"

#include <errno.h>

static void add_nodes(struct world *world, int count, uint64_t bytes)
{
    for (int i = 0; i < count; i++)
        world_add_node(world, NULL, 1, bytes);
}

static int64_t stage(struct world *world, enum stg_layout layout, int copies, int first, int count,
                     uint64_t size)
{
    int64_t version = world_add_version(world, layout, copies, first, count, size);
    assert_true(world_pin(world, version));
    world_converge(world);
    assert_string_equal(world_state(world, version), "ready");
    return version;
}

static int holders_of(const struct world *world, int object)
{
    int holders = 0;
    for (size_t i = 0; i < NODES_MAX; i++)
        holders += world->held[i][object] != 0;
    return holders;
}

static void neighbouring_stripes_go_to_different_nodes_of_at_most_eight(void **state)
{
    struct world *world = *state;
    add_nodes(world, 12, STG_GIB);
    stage(world, STG_STRIPED, 1, 0, 12, 200 * STRIPE + 5);
    for (int object = 0; object < 12; object++)
        assert_int_equal(holders_of(world, object), STG_STRIPE_WIDTH);
    for (size_t i = 0; i < 12; i++) {
        assert_int_equal(world->held[i][0] & (world->held[i][0] >> 1), 0);
        assert_in_range(world_held_bytes(world, i), 170 * STRIPE, 230 * STRIPE);
    }
}

static void unequal_nodes_and_their_drives_fill_evenly(void **state)
{
    struct world *world = *state;
    add_nodes(world, 2, 100 * STG_MIB);
    world_add_node(world, NULL, 2, 200 * STG_MIB);
    stage(world, STG_STRIPED, 1, 0, 150, STRIPE);
    stage(world, STG_STRIPED, 1, 150, 30, 10 * STRIPE);
    assert_in_range(world_held_bytes(world, 0), 70 * STG_MIB, 80 * STG_MIB);
    assert_in_range(world_held_bytes(world, 1), 70 * STG_MIB, 80 * STG_MIB);
    assert_in_range(world_node(world, 2)->drives[0].reserved_bytes, 140 * STG_MIB, 160 * STG_MIB);
    stage(world, STG_STRIPED, 1, 180, 50, 3 * STRIPE); /* to the last byte */
    assert_false(world_pin(world, world_add_version(world, STG_STRIPED, 1, 230, 1, 1)));
    world_audit(world);
}

static void copies_go_to_different_racks_and_the_store_is_read_once(void **state)
{
    struct world *world = *state;
    for (int i = 0; i < 12; i++)
        world_add_node(world, i < 10 ? "a" : "b", 1, STG_GIB);
    stage(world, STG_STRIPED, 2, 0, 4, 64 * STRIPE);
    assert_int_equal(world->store_bytes, 256 * STRIPE);
    assert_int_equal(world->peer_bytes, 256 * STRIPE);
    for (int object = 0; object < 4; object++)
        assert_int_equal(world->held[10][object] ^ world->held[11][object], UINT64_MAX);
}

static void the_other_copies_of_a_node_are_spread_over_all_the_rest(void **state)
{
    struct world *world = *state;
    add_nodes(world, 4, STG_GIB);
    stage(world, STG_STRIPED, 2, 0, 16, 16 * STRIPE);
    for (size_t other = 1; other < 4; other++) {
        int shared = 0;
        for (int object = 0; object < 16; object++)
            shared += __builtin_popcountll(world->held[0][object] & world->held[other][object]);
        assert_in_range(shared, 30, 56); /* a third of 128 is 43 */
        assert_in_range(world_held_bytes(world, other), 126 * STRIPE, 130 * STRIPE);
    }
}

static void a_mirror_reaches_a_later_node_from_its_peers(void **state)
{
    struct world *world = *state;
    add_nodes(world, 3, STG_GIB);
    stage(world, STG_MIRRORED, 1, 0, 5, 6 * STRIPE);
    add_nodes(world, 1, STG_GIB);
    world_settle(world);
    world_converge(world);
    assert_int_equal(world_copies(world, 4), 4);
    assert_int_equal(world->store_bytes, 30 * STRIPE);
}

static void a_lost_node_costs_only_its_own_stripes(void **state)
{
    struct world *world = *state;
    add_nodes(world, 4, STG_GIB);
    int64_t version = stage(world, STG_STRIPED, 1, 0, 4, 16 * STRIPE);
    world_set_health(world, 1, STG_DOWN);
    world_converge(world);
    assert_string_equal(world_state(world, version), "degraded");
    assert_int_equal(world->store_bytes, 64 * STRIPE);

    world_set_health(world, 1, STG_LOST);
    world_converge(world);
    assert_string_equal(world_state(world, version), "ready");
    assert_int_equal(world->store_bytes, 80 * STRIPE);
    assert_int_equal(world->peer_bytes, 0);
}

static void a_node_that_returns_during_a_rebuild_keeps_what_was_not_rebuilt(void **state)
{
    struct world *world = *state;
    add_nodes(world, 2, STG_GIB);
    int64_t version = stage(world, STG_WHOLE, 1, 0, 10, STRIPE);
    world_set_health(world, 1, STG_LOST);
    world_take_orders(world, 0, 2);
    world_carry_out(world, 0);
    world_set_health(world, 1, STG_UP);
    assert_string_equal(world_state(world, version), "ready");
    world_converge(world);
    assert_int_equal(world_held_bytes(world, 1), 3 * STRIPE);
    assert_int_equal(world->store_bytes + world->peer_bytes, 12 * STRIPE);
}

static void a_failed_drive_is_replaced_by_its_neighbour(void **state)
{
    struct world *world = *state;
    world_add_node(world, NULL, 2, STG_GIB);
    int64_t version = stage(world, STG_STRIPED, 1, 0, 10, 2 * STRIPE);
    struct stg_drive *drives = world_node(world, 0)->drives;
    STG_EACH_ROW (world->catalog->db, "SELECT object FROM holdings WHERE drive = ?", drives[0].id)
        world->held[0][stg_row_int(&row, 0) - 1] = 0;
    drives[0].error = stg_copy("it broke");
    world_settle(world);
    assert_string_equal(world_state(world, version), "degraded");
    world_converge(world);
    assert_int_equal(drives[1].reserved_bytes, 20 * STRIPE);
    assert_int_equal(world->store_bytes, 30 * STRIPE);
}

static void a_new_node_takes_a_part_of_every_striped_object(void **state)
{
    struct world *world = *state;
    add_nodes(world, 3, STG_GIB);
    stage(world, STG_STRIPED, 1, 0, 10, 24 * STRIPE);
    add_nodes(world, 1, STG_GIB);
    world_rebalance(world);
    world_converge(world);
    for (int object = 0; object < 10; object++)
        assert_in_range(__builtin_popcountll(world->held[3][object]), 3, 9);
    assert_in_range(world->peer_bytes, 55 * STRIPE, 60 * STRIPE);
    assert_int_equal(world->store_bytes, 240 * STRIPE);
    assert_false(stg_rebalance_begin(&world->catalog->cluster));
}

static void a_change_of_layout_moves_data_between_nodes_only(void **state)
{
    struct world *world = *state;
    add_nodes(world, 4, STG_GIB);
    int64_t version = stage(world, STG_STRIPED, 1, 0, 8, 8 * STRIPE);
    const int steps[][3] = { { STG_WHOLE, 1, 1 },
                             { STG_MIRRORED, 1, 4 },
                             { STG_WHOLE, 2, 2 },
                             { STG_WHOLE, 1, 1 },
                             { STG_STRIPED, 1, 4 } };
    for (size_t i = 0; i < STG_COUNT(steps); i++) {
        stg_db_run(world->catalog->db, "UPDATE versions SET layout = ?, copies = ?", steps[i][0],
                   steps[i][1]);
        world_settle(world);
        world_converge(world);
        assert_int_equal(holders_of(world, 5), steps[i][2]);
        assert_string_equal(world_state(world, version), "ready");
        for (size_t node = 0; node < 4; node++)
            assert_true(world_held_bytes(world, node) >= 8 * STRIPE);
    }
    assert_int_equal(world->store_bytes, 64 * STRIPE);
}

static void making_room_keeps_what_the_new_version_shares_with_the_victim(void **state)
{
    struct world *world = *state;
    add_nodes(world, 1, 10 * STRIPE);
    int64_t old = stage(world, STG_STRIPED, 1, 5, 10, STRIPE);
    world_unpin(world, old);
    stage(world, STG_STRIPED, 1, 0, 10, STRIPE);
    assert_int_equal(world->store_bytes, 15 * STRIPE);
    assert_string_equal(world_state(world, old), "partial");
}

static void a_refused_pin_evicts_nothing(void **state)
{
    struct world *world = *state;
    add_nodes(world, 2, 10 * STRIPE);
    int64_t idle = stage(world, STG_STRIPED, 1, 0, 8, STRIPE);
    world_unpin(world, idle);
    assert_false(world_pin(world, world_add_version(world, STG_WHOLE, 1, 8, 1, 11 * STRIPE)));
    world_converge(world);
    assert_string_equal(world_state(world, idle), "ready");
}

static void a_passing_failure_is_retried_before_it_is_told_and_a_stale_one_never(void **state)
{
    struct world *world = *state;
    struct stg_db *db = world->catalog->db;
    add_nodes(world, 1, STG_GIB);
    int64_t version = world_add_version(world, STG_STRIPED, 1, 0, 1, STRIPE);
    assert_true(world_pin(world, version));
    const struct {
        int failure;
        const char *state;
        bool retried;
    } rounds[] = { { EHOSTUNREACH, "staging", true },
                   { EHOSTUNREACH, "failed", true },
                   { ESTALE, "failed", false },
                   { 0, "ready", false } };
    for (size_t i = 0; i < STG_COUNT(rounds); i++) {
        world->failure = rounds[i].failure;
        world_converge(world);
        assert_string_equal(world_state(world, version), rounds[i].state);
        assert_int_equal(stg_db_number(db, "SELECT retry_at BETWEEN 1 AND 1e15 FROM holdings"),
                         rounds[i].retried);
        stg_db_run(db, "UPDATE holdings SET phase = ? WHERE phase = ?", STG_TO_SEND, STG_TO_RETRY);
        world_node(world, 0)->contact.has_orders = true;
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WORLD_TEST(neighbouring_stripes_go_to_different_nodes_of_at_most_eight),
        WORLD_TEST(unequal_nodes_and_their_drives_fill_evenly),
        WORLD_TEST(copies_go_to_different_racks_and_the_store_is_read_once),
        WORLD_TEST(the_other_copies_of_a_node_are_spread_over_all_the_rest),
        WORLD_TEST(a_mirror_reaches_a_later_node_from_its_peers),
        WORLD_TEST(a_lost_node_costs_only_its_own_stripes),
        WORLD_TEST(a_node_that_returns_during_a_rebuild_keeps_what_was_not_rebuilt),
        WORLD_TEST(a_failed_drive_is_replaced_by_its_neighbour),
        WORLD_TEST(a_new_node_takes_a_part_of_every_striped_object),
        WORLD_TEST(a_change_of_layout_moves_data_between_nodes_only),
        WORLD_TEST(making_room_keeps_what_the_new_version_shares_with_the_victim),
        WORLD_TEST(a_refused_pin_evicts_nothing),
        WORLD_TEST(a_passing_failure_is_retried_before_it_is_told_and_a_stale_one_never),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
