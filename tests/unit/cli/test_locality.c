#include "unit.h"

#include "shards/locality.h"

#include "shardstage/hostlist.h"

#include <sys/mman.h>

static const char nodes_text[] = "[{\"id\": 7, \"name\": \"gpu2\", \"host\": \"gpu2\"},"
                                 " {\"id\": 3, \"name\": \"fast\", \"host\": \"gpu1\"},"
                                 " {\"id\": 4, \"name\": \"slow\", \"host\": \"gpu1\"},"
                                 " {\"id\": 9, \"name\": \"store1\", \"host\": \"store1\"}]";

static struct cli_locality locality_of(const char *hosts, uint32_t world)
{
    STG_AUTO(stg_strings_clear) struct stg_strings names = { 0 };
    struct stg_error err;
    assert_int_equal(stg_hostlist_expand(hosts, &names, &err), 0);
    STG_AUTO_JSON json_t *nodes = json_loads(nodes_text, 0, NULL);
    struct cli_locality locality;
    cli_locality_init(&locality, &names, world, nodes);
    return locality;
}

/* For one object of four stripes. holders ends with node 0. */
static uint32_t find(struct cli_locality *locality, const struct stg_holder *holders,
                     uint32_t *percent)
{
    STG_AUTO_CLOSE int fd = memfd_create("hints", MFD_CLOEXEC);
    struct stg_hints_writer *writer =
        stg_hints_writer_new(fd, &(struct stg_hints_info){ .entries = 1 });
    for (; holders->node; holders++)
        stg_hints_writer_add(writer, 0, *holders);
    struct stg_error err;
    assert_int_equal(stg_hints_writer_finish(writer, &err), 0);
    STG_AUTO(stg_hints_closep) struct stg_hints *hints = NULL;
    assert_int_equal(stg_hints_open(fd, &hints, &err), 0);
    struct stg_object object = { .size = 4 * STG_MIB, .stripe_size = STG_MIB };
    return cli_locality_find(locality, hints, 0, &object, percent);
}

static void a_host_is_the_same_with_or_without_its_domain(void **state)
{
    (void)state;
    STG_AUTO(cli_locality_clear)
    struct cli_locality locality = locality_of("gpu1.example.org,gpu2,gpu1,10.0.0.1,10.0.0.2", 5);
    assert_int_equal(locality.host_count, 4);
    assert_memory_equal(locality.host_of_rank, ((uint32_t[]){ 0, 1, 0, 2, 3 }),
                        5 * sizeof(uint32_t));
}

static void the_nodes_of_one_host_count_together(void **state)
{
    (void)state;
    STG_AUTO(cli_locality_clear) struct cli_locality locality = locality_of("gpu[1-2]", 2);
    uint32_t percent;
    const struct stg_holder holders[] = { { 7, 0x1 }, { 3, 0x2 }, { 4, 0x4 }, { 9, 0x8 }, { 0 } };
    assert_int_equal(find(&locality, holders, &percent), 1);
    assert_int_equal(locality.homes[0], 0);
    assert_int_equal(percent, 50);
}

static void each_copy_is_a_home_unless_its_host_has_no_rank(void **state)
{
    (void)state;
    STG_AUTO(cli_locality_clear) struct cli_locality locality = locality_of("gpu[1-2],store1", 2);
    uint32_t percent;
    const struct stg_holder copies[] = { { 9, 0xf }, { 7, 0xf }, { 4, 0xf }, { 0 } };
    assert_int_equal(find(&locality, copies, &percent), 2);
    assert_memory_equal(locality.homes, ((uint32_t[]){ 0, 1 }), 2 * sizeof(uint32_t));
    assert_int_equal(percent, 100);
    assert_int_equal(find(&locality, (struct stg_holder[]){ { 9, 0xf }, { 0 } }, &percent), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_host_is_the_same_with_or_without_its_domain),
        cmocka_unit_test(the_nodes_of_one_host_count_together),
        cmocka_unit_test(each_copy_is_a_home_unless_its_host_has_no_rank),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
