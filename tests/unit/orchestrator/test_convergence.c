/* Seeded histories of pins, evictions, drains and outages, with orders in flight throughout. */
#include "world.h"

#include <stdlib.h>
#include <string.h>

enum { NODES = 5, VERSIONS = 6, FILES = 4, OBJECTS = 2 * VERSIONS + FILES, STEPS = 250 };

struct history {
    struct world *world;
    unsigned seed;
    int copies[VERSIONS];
    bool pinned[VERSIONS];
};

static int draw(struct history *history, int count)
{
    return rand_r(&history->seed) % count;
}

static int copies_pinned(const struct history *history, int object)
{
    int copies = 0;
    for (int i = 0; i < VERSIONS; i++)
        if (history->pinned[i] && object >= 2 * i && object < 2 * i + FILES)
            copies = STG_MAX(copies, history->copies[i]);
    return copies;
}

/* Neighbouring versions share half of their objects. */
static void populate(struct history *history)
{
    for (int i = 0; i < NODES; i++)
        world_add_node(history->world, i % 2 ? "a" : "b", 1 + draw(history, 2),
                       (400 + draw(history, 600)) * STG_MIB);
    for (int i = 0; i < VERSIONS; i++) {
        history->copies[i] = 1 + draw(history, 2);
        enum stg_layout layout = draw(history, 2) ? STG_STRIPED : draw(history, 3);
        world_add_version(history->world, layout, history->copies[i], 2 * i, FILES,
                          1 + draw(history, draw(history, 4) ? 12 * STRIPE : 70 * STRIPE));
        if (i % 3 == 0)
            world_check(history->world, i + 1);
    }
}

static void act(struct history *history)
{
    struct world *world = history->world;
    int version = draw(history, VERSIONS);
    size_t index = draw(history, NODES);
    struct stg_node *node = world_node(world, index);
    switch (draw(history, 16)) {
    case 0:
    case 1:
        history->pinned[version] |= world_pin(world, version + 1);
        break;
    case 2:
        history->pinned[version] = false;
        world_evict(world, version + 1);
        break;
    case 3:
        world_set_health(world, index, node->health == STG_UP ? 2 * draw(history, 2) : STG_UP);
        break;
    case 4:
        node->draining = !node->draining && draw(history, 2);
        node->dirty = true;
        world_settle(world);
        break;
    case 5:
        world_rebalance(world);
        break;
    default:
        world_take_orders(world, index, 1 + draw(history, 8));
    }
}

static void run_history(struct world *world, unsigned seed)
{
    struct history history = { .world = world, .seed = seed };
    populate(&history);
    for (int step = 0; step < STEPS; step++) {
        act(&history);
        if (draw(&history, 2))
            world_carry_out(world, draw(&history, NODES));
        if (step % 25 == 0)
            world_audit(world);
    }

    for (size_t i = 0; i < NODES; i++) {
        world_node(world, i)->draining = false;
        world_set_health(world, i, STG_UP);
    }
    world_converge(world);
    for (int i = 0; i < VERSIONS; i++)
        if (history.pinned[i] && strcmp(world_state(world, i + 1), "ready") != 0)
            fail_msg("seed %u: version %d is %s", seed, i + 1, world_state(world, i + 1));
    for (int object = 0; object < OBJECTS; object++)
        assert_true(world_copies(world, object) >= copies_pinned(&history, object));

    for (int i = 0; i < VERSIONS; i++)
        world_evict(world, i + 1);
    world_converge(world);
    for (size_t i = 0; i < NODES; i++)
        assert_int_equal(world_held_bytes(world, i), 0);
    assert_int_equal(stg_db_number(world->catalog->db, "SELECT count(*) FROM holdings"), 0);
}

static void each_seed(void (*run)(struct world *world, unsigned seed))
{
    const char *text = getenv("SHARDSTAGE_TEST_SEEDS");
    for (unsigned seed = 1; seed <= (text ? strtoul(text, NULL, 10) : 15); seed++) {
        void *world = NULL;
        world_set_up(&world);
        run(world, seed);
        world_tear_down(&world);
    }
}

static void after_any_history_pins_become_ready_and_eviction_leaves_nothing(void **state)
{
    (void)state;
    each_seed(run_history);
}

static void run_moves(struct world *world, unsigned seed)
{
    struct history history = { .world = world, .seed = seed };
    populate(&history);
    for (int i = 0; i < VERSIONS; i++)
        history.pinned[i] = world_pin(world, i + 1);
    world_converge(world);
    uint64_t store_bytes = world->store_bytes;
    for (int step = 0; step < STEPS; step++) {
        struct stg_node *node = world_node(world, draw(&history, NODES));
        if (draw(&history, 10) == 0) {
            node->draining = !node->draining;
            node->dirty = true;
            stg_db_run(world->catalog->db, "UPDATE versions SET layout = ? WHERE id = ?",
                       draw(&history, 3), 1 + draw(&history, 2 * VERSIONS));
            world_settle(world);
            world_rebalance(world);
        }
        world_take_orders(world, draw(&history, NODES), 1 + draw(&history, 8));
        world_carry_out(world, draw(&history, NODES));
        for (int object = 0; object < OBJECTS; object++)
            if (world_copies(world, object) < copies_pinned(&history, object))
                fail_msg("seed %u, step %d: object %d lost a copy", seed, step, object);
    }
    world_converge(world);
    if (world->store_bytes != store_bytes)
        fail_msg("seed %u: a move read the store", seed);
}

static void moving_data_never_loses_a_copy_and_never_reads_the_store(void **state)
{
    (void)state;
    each_seed(run_moves);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(after_any_history_pins_become_ready_and_eviction_leaves_nothing),
        cmocka_unit_test(moving_data_never_loses_a_copy_and_never_reads_the_store),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
