/* Carrying out orders, from a directory store and from peers. */
#include "rig.h"

#include <fcntl.h>
#include <sys/stat.h>

#define STRIPE (4 * BLOCK)
#define SIZE (5 * STRIPE + 1234)

static struct stg_order *with_peer(struct stg_order *order, const char *address, uint64_t slots)
{
    order->peers = stg_resize(order->peers, order->peer_count + 1, sizeof *order->peers);
    order->peers[order->peer_count++] = (struct stg_peer){ stg_copy(address), slots };
    return order;
}

static void a_node_holds_exactly_what_it_was_last_told_in_every_io_mode(void **state)
{
    (void)state;
    const char *modes[] = { "io = auto", "io = plain", "direct_io = no" };
    const struct sample *sample = sample_new(SIZE, STRIPE);
    const uint64_t wishes[] = { 0x21, 0x3f, 0x3f, 0x0c, 0x31, 0 };
    for (size_t i = 0; i < STG_COUNT(modes); i++) {
        struct rig *rig = rig_start("n", "1G", modes[i]);
        for (size_t j = 0; j < STG_COUNT(wishes); j++)
            rig_hold(rig, sample, wishes[j]);
        assert_int_equal(count_files(scratch_path("n-0/objects").text), 0);
        rig_stop(rig);
    }
}

static void stripes_larger_than_all_memory_are_staged_and_a_new_size_replaces_them(void **state)
{
    (void)state;
    struct rig *rig = rig_start("n", "1G", "memory = 16M");
    struct sample *sample = sample_new(21 * STG_MIB + 1, 20 * STG_MIB);
    rig_hold(rig, sample, 0x3);
    sample->object.stripe_size = BLOCK;
    rig_hold(rig, sample, 0x5);
    rig_stop(rig);
}

static void a_burst_of_changing_orders_converges_on_the_last_of_each(void **state)
{
    (void)state;
    struct rig *rig = rig_start("n", "1G", "memory = 16M");
    const struct sample *samples[60];
    uint64_t wishes[STG_COUNT(samples)] = { 0 };
    uint64_t seed = 7;
    for (size_t i = 0; i < STG_COUNT(samples); i++)
        samples[i] = sample_new(1 + next_random(&seed) % (6 * BLOCK), BLOCK);
    STG_AUTO(stg_link_closep) struct stg_link *link = rig_connect(rig, false);
    for (int step = 0; step < 600; step++) {
        size_t i = next_random(&seed) % STG_COUNT(samples);
        wishes[i] = next_random(&seed) & samples[i]->slots;
        struct stg_order *order = rig_order(rig, samples[i], wishes[i]);
        order->drive = rig->shelf.drives[step % 2].id;
        order->verify = step % 5 == 0;
        rig_submit(rig, order);
        const struct sample *read = samples[next_random(&seed) % STG_COUNT(samples)];
        MUST(
            link_read(link, read, next_random(&seed) % read->object.size, 1, STG_READ_FETCH, &err));
    }
    AWAIT(stg_stager_backlog(rig->stager).objects == 0);
    assert_int_equal(stg_stager_backlog(rig->stager).staging_bytes, 0);
    for (size_t i = 0; i < STG_COUNT(samples); i++)
        assert_int_equal(rig_held(rig, samples[i]), wishes[i]);
    assert_int_equal(rig->alarms.damaged_stripes, 0);
    rig_stop(rig);
}

static void a_replaced_object_fails_alone_and_keeps_what_was_staged(void **state)
{
    (void)state;
    struct rig *rig = rig_start("n", "1G", "");
    const struct sample *sample = sample_new(SIZE, STRIPE);
    rig_hold(rig, sample, 0x3);
    flip_byte(sample_source(sample), 3 * STRIPE);
    MUST_FAIL(rig_carry_out(rig, rig_order(rig, sample, 0x3f), &err), ESTALE,
              "after it was listed");
    rig_hold(rig, sample, 0x3);
    rig_hold(rig, sample_new(SIZE, STRIPE), 0x3f);
    rig_stop(rig);
}

static void an_order_goes_to_another_drive_when_its_own_is_full_and_fails_when_all_are(void **state)
{
    (void)state;
    struct rig *rig = rig_start("n", "1M", "");
    const struct sample *samples[3];
    for (size_t i = 0; i < STG_COUNT(samples); i++)
        samples[i] = sample_new(STG_MIB, STRIPE);
    rig_hold(rig, samples[0], 0xf);
    rig_hold(rig, samples[1], 0xf);
    MUST_FAIL(rig_carry_out(rig, rig_order(rig, samples[2], 0xf), &err), ENOSPC, "its size of 1");
    assert_int_equal(rig_held(rig, samples[0]) & rig_held(rig, samples[1]), 0xf);

    struct stg_error outcome;
    rig_submit(rig, rig_order(rig, samples[2], 0xf));
    rig_submit(rig, rig_order(rig, samples[0], 0));
    rig_await(rig, &outcome);
    rig_await(rig, &outcome);
    assert_int_equal(rig_held(rig, samples[2]), 0xf);
    rig_stop(rig);
}

static void an_order_for_a_drive_that_breaks_ends_on_another(void **state)
{
    (void)state;
    struct rig *rig = rig_start("n", "1G", "");
    MUST(stg_remove_tree(rig->shelf.drives[0].path, &err));
    rig_hold(rig, sample_new(SIZE, STRIPE), 0x3f);
    assert_int_equal(rig->alarms.failures, 1);
    MUST(stg_remove_tree(rig->shelf.drives[1].path, &err));
    MUST_FAIL(rig_carry_out(rig, rig_order(rig, sample_new(1, BLOCK), 1), &err), EIO, "in cache");
    rig_stop(rig);
}

static void verifying_fetches_only_what_is_bad(void **state)
{
    (void)state;
    struct rig *rig = rig_start("n", "1G", "");
    const struct sample *sample = sample_new(SIZE, STRIPE);
    rig_hold(rig, sample, 0x3f);
    flip_byte(sample_path(rig->shelf.drives, sample, "").text, 4 * STRIPE + BLOCK);
    /* Fetching any other stripe would now bring a wrong byte. */
    flip_byte(sample_source(sample), 0);
    const struct timespec listed[] = { { .tv_sec = 1 }, { .tv_sec = 1 } };
    MUST(utimensat(AT_FDCWD, sample_source(sample), listed, 0));
    struct stg_order *order = rig_order(rig, sample, 0x3f);
    order->verify = true;
    MUST(rig_carry_out(rig, order, &err));
    assert_int_equal(rig->alarms.damaged_stripes, 1);
    assert_int_equal(rig_held(rig, sample), 0x3f);
    rig_stop(rig);
}

static void a_copy_is_filled_from_peers_without_the_store(void **state)
{
    (void)state;
    struct rig *rigs[] = { rig_start("a", "1G", ""), rig_start("b", "1G", ""),
                           rig_start("c", "1G", "") };
    const struct sample *sample = sample_new(13 * STG_MIB + 5, 6 * STG_MIB);
    rig_hold(rigs[0], sample, 0x5);
    rig_hold(rigs[1], sample, 0x2);
    MUST(unlink(sample_source(sample)));
    struct stg_order *order = rig_order(rigs[2], sample, 0x7);
    with_peer(order, scratch_path("dead.sock").text, 0x7);
    with_peer(order, stg_server_address(rigs[0]->server), 0x7);
    with_peer(order, stg_server_address(rigs[1]->server), 0x2);
    MUST(rig_carry_out(rigs[2], order, &err));
    assert_int_equal(rig_held(rigs[2], sample), 0x7);
    for (size_t i = 0; i < STG_COUNT(rigs); i++)
        rig_stop(rigs[i]);
}

static void damage_on_a_peer_is_not_copied_and_the_peer_learns_of_it(void **state)
{
    (void)state;
    struct rig *peer = rig_start("a", "1G", "");
    struct rig *rig = rig_start("b", "1G", "");
    const struct sample *sample = sample_new(SIZE, STRIPE);
    rig_hold(peer, sample, 0x3f);
    flip_byte(sample_path(peer->shelf.drives, sample, "").text, STRIPE);
    struct stg_order *order = rig_order(rig, sample, 0x3f);
    MUST(rig_carry_out(rig, with_peer(order, stg_server_address(peer->server), 0x3f), &err));
    assert_int_equal(rig_held(rig, sample), 0x3f);
    assert_int_equal(rig_held(peer, sample), 0x3d);
    rig_stop(rig);
    rig_stop(peer);
}

static void the_most_urgent_order_is_staged_first(void **state)
{
    (void)state;
    struct rig *rig = rig_start("n", "1G", "fetches = 1");
    const int64_t priorities[] = { 30, 10, 20 };
    struct stg_order *orders[STG_COUNT(priorities)];
    for (size_t i = 0; i < STG_COUNT(orders); i++) {
        orders[i] = rig_order(rig, sample_new(BLOCK, BLOCK), 1);
        orders[i]->priority = orders[i]->number = priorities[i];
    }
    stg_stager_submit(rig->stager, orders, STG_COUNT(orders));
    struct stg_error outcome;
    for (int64_t number = 10; number <= 30; number += 10)
        assert_int_equal(rig_await(rig, &outcome), number);
    rig_stop(rig);
}

static void users_take_turns_and_each_keeps_their_own_order(void **state)
{
    (void)state;
    struct rig *rig = rig_start("n", "1G", "fetches = 1");
    const int64_t priorities[] = { 13, 11, 12, 22, 21 }; /* the tens are the user */
    const int64_t expected[] = { 11, 21, 12, 22, 13 };
    struct stg_order *orders[STG_COUNT(priorities)];
    for (size_t i = 0; i < STG_COUNT(orders); i++) {
        orders[i] = rig_order(rig, sample_new(BLOCK, BLOCK), 1);
        orders[i]->priority = orders[i]->number = priorities[i];
        orders[i]->user = priorities[i] / 10;
    }
    stg_stager_submit(rig->stager, orders, STG_COUNT(orders));
    struct stg_error outcome;
    for (size_t i = 0; i < STG_COUNT(expected); i++)
        assert_int_equal(rig_await(rig, &outcome), expected[i]);
    rig_stop(rig);
}

static void each_rate_holds_back_its_own_kind_of_work_and_no_reader(void **state)
{
    (void)state;
    const char *limits[] = { "staging_rate = 1K", "rebuild_rate = 1K" };
    for (int rebuild = 0; rebuild < 2; rebuild++) {
        struct rig *rig = rig_start("n", "1G", limits[rebuild]);
        const struct sample *slow = sample_new(SIZE, STRIPE);
        struct stg_order *limited = rig_order(rig, slow, 0x3f);
        struct stg_order *unlimited = rig_order(rig, sample_new(SIZE, STRIPE), 0x3f);
        limited->rebuild = rebuild;
        unlimited->rebuild = !rebuild;
        rig_submit(rig, limited);
        MUST(rig_carry_out(rig, unlimited, &err));
        assert_int_equal(rig_held(rig, slow), 0);
        STG_AUTO(stg_link_closep) struct stg_link *link = rig_connect(rig, false);
        MUST(link_read(link, slow, 2 * STRIPE, 100, STG_READ_FETCH, &err));
        AWAIT(rig_held(rig, slow) == 0x4);
        rig_stop(rig);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_node_holds_exactly_what_it_was_last_told_in_every_io_mode),
        SCRATCH_TEST(stripes_larger_than_all_memory_are_staged_and_a_new_size_replaces_them),
        SCRATCH_TEST(a_burst_of_changing_orders_converges_on_the_last_of_each),
        SCRATCH_TEST(a_replaced_object_fails_alone_and_keeps_what_was_staged),
        SCRATCH_TEST(an_order_goes_to_another_drive_when_its_own_is_full_and_fails_when_all_are),
        SCRATCH_TEST(an_order_for_a_drive_that_breaks_ends_on_another),
        SCRATCH_TEST(verifying_fetches_only_what_is_bad),
        SCRATCH_TEST(a_copy_is_filled_from_peers_without_the_store),
        SCRATCH_TEST(damage_on_a_peer_is_not_copied_and_the_peer_learns_of_it),
        SCRATCH_TEST(the_most_urgent_order_is_staged_first),
        SCRATCH_TEST(users_take_turns_and_each_keeps_their_own_order),
        SCRATCH_TEST(each_rate_holds_back_its_own_kind_of_work_and_no_reader),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
