#include "unit.h"

#include "gate.h"
#include "outputs/copies.h"

#include <errno.h>
#include <semaphore.h>

static void labels_follow_renames_of_files_and_folders(void **state)
{
    (void)state;
    static const struct {
        struct stg_blob_move move;
        const char *path;
        bool unlinked;
    } cases[] = {
        { { .output = 1, .from = "a/b", .to = "c" }, "c", false },
        { { .output = 1, .from = "a", .to = "x/y" }, "x/y/b", false },
        { { .output = 1, .from = "z", .to = "a", .exchange = true }, "z/b", false },
        { { .output = 1, .from = "z", .to = "a/b" }, "a/b", true },
        { { .output = 1, .from = "a/b" }, "a/b", true },
        { { .output = 1, .from = "a/bb" }, "a/b", false },
        { { .output = 2, .from = "a/b" }, "a/b", false },
    };
    for (size_t i = 0; i < STG_COUNT(cases); i++) {
        struct stg_blob_label label = { .output = 1, .path = "a/b" };
        stg_label_follow(&label, &cases[i].move);
        assert_string_equal(label.path, cases[i].path);
        assert_int_equal(label.unlinked, cases[i].unlinked);
    }
}

static void malformed_attributes_are_refused(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "null",
        "{\"kind\": \"file\"}",
        "{\"ino\": 5, \"kind\": \"pipe\"}",
        "{\"ino\": 5, \"kind\": \"file\", \"size\": -1}",
        "{\"ino\": 5, \"kind\": \"file\", \"blob\": \"../x\"}",
    };
    for (size_t i = 0; i < STG_COUNT(texts); i++) {
        STG_AUTO_JSON json_t *json = json_loads(texts[i], JSON_DECODE_ANY, NULL);
        struct stg_attr attr;
        struct stg_error err;
        assert_int_equal(stg_attr_parse(json, &attr, &err), -EPROTO);
    }
}

static void times_survive_the_round_trip_and_extreme_ones_are_clamped(void **state)
{
    (void)state;
    static const int64_t times[] = { 0, 1, -1, -1000000000, 1700000000123456789, -1500000001 };
    for (size_t i = 0; i < STG_COUNT(times); i++) {
        const struct stat status = stg_attr_to_stat(&(struct stg_attr){ .mtime_ns = times[i] });
        assert_in_range(status.st_mtim.tv_nsec, 0, 999999999);
        assert_int_equal(stg_time_to_ns(status.st_mtim), times[i]);
    }
    assert_int_equal(stg_time_to_ns((struct timespec){ INT64_MAX, 5 }), INT64_MAX);
    assert_int_equal(stg_time_to_ns((struct timespec){ INT64_MIN, 5 }), INT64_MIN);
}

static void a_copy_goes_to_a_live_node_that_has_most_of_it_or_is_in_another_rack(void **state)
{
    (void)state;
    struct stg_known_node nodes[] = {
        { 1, "home", .rack = "a", .up = true }, { 2, "near", .rack = "a", .up = true },
        { 3, "far", .rack = "b", .up = true },  { 4, "down", .rack = "b" },
        { 5, "had", .rack = "a", .up = true },
    };
    const struct stg_namespace names = { .nodes = nodes, .node_count = STG_COUNT(nodes) };
    static const char *const order[] = { "had", "far", "near", "down" };
    struct stg_choice choice = { .holder = "home", .earlier = { "had", "down" }, { "home" }, 1 };
    for (size_t i = 0; i < STG_COUNT(order); i++) {
        assert_string_equal(stg_copies_choose(&names, &choice)->name, order[i]);
        choice.tried[choice.tried_count++] = order[i];
    }
    assert_null(stg_copies_choose(&names, &choice));

    unsigned chosen[STG_COUNT(nodes)] = { 0 };
    for (unsigned i = 0; i < 256; i++)
        chosen[stg_copies_choose(&names, &(struct stg_choice){ .blob = { { i } } }) - nodes]++;
    for (size_t i = 0; i < STG_COUNT(nodes); i++)
        assert_in_range(chosen[i], nodes[i].up ? 40 : 0, nodes[i].up ? 90 : 0);
}

static void only_an_output_with_other_writers_lets_others_try_to_write(void **state)
{
    (void)state;
    uint32_t uids[] = { 0, 7, 8 };
    struct stg_known_output output = { .dataset = { .owner = 7, .readers.all = true },
                                       .writers.uids = { uids, 2 } };
    assert_int_equal(stg_gate_of_output(&output).mode, 0755);
    output.writers.uids.count = 3;
    output.dataset.readers = output.writers;
    assert_int_equal(stg_gate_of_output(&output).mode, 0770);
}

struct chore {
    struct stg_task task;
    sem_t *started;
    sem_t *may_end;
    bool abandoned;
    const char *outcome;
};

static void run_chore(struct stg_task *task)
{
    struct chore *chore = (struct chore *)task;
    sem_post(chore->started);
    sem_wait(chore->may_end);
    chore->outcome = "ran";
}

static bool is_abandoned(struct stg_task *task)
{
    return ((struct chore *)task)->abandoned;
}

static void drop_chore(struct stg_task *task)
{
    ((struct chore *)task)->outcome = "dropped";
}

static void a_pool_keeps_to_its_limits_and_drops_what_is_abandoned(void **state)
{
    (void)state;
    sem_t started;
    sem_t may_end;
    sem_init(&started, 0, 0);
    sem_init(&may_end, 0, 0);
    struct stg_pool *pool = stg_pool_new("test", 2, 2);
    static const char *const outcomes[] = { "ran", "ran", "dropped", "ran", "refused" };
    struct chore chores[STG_COUNT(outcomes)];
    for (size_t i = 0; i < STG_COUNT(chores); i++) {
        chores[i] = (struct chore){ .task = { run_chore, is_abandoned, drop_chore, { 0 } },
                                    &started,
                                    &may_end,
                                    i <= 2,
                                    "refused" };
        assert_int_equal(stg_pool_submit(pool, &chores[i].task), i < 4);
        if (i < 2)
            sem_wait(&started);
    }

    stg_pool_reap(pool);
    for (size_t i = 0; i < STG_COUNT(chores); i++)
        sem_post(&may_end);
    stg_pool_stop(pool);

    assert_false(stg_pool_submit(pool, &chores[4].task));
    for (size_t i = 0; i < STG_COUNT(chores); i++)
        assert_string_equal(chores[i].outcome, outcomes[i]);
    stg_pool_free(pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(labels_follow_renames_of_files_and_folders),
        cmocka_unit_test(malformed_attributes_are_refused),
        cmocka_unit_test(times_survive_the_round_trip_and_extreme_ones_are_clamped),
        cmocka_unit_test(a_copy_goes_to_a_live_node_that_has_most_of_it_or_is_in_another_rack),
        cmocka_unit_test(only_an_output_with_other_writers_lets_others_try_to_write),
        cmocka_unit_test(a_pool_keeps_to_its_limits_and_drops_what_is_abandoned),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
