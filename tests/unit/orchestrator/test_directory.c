/* What the event thread remembers of the names that callers give it. */
#include "unit.h"

#include "shardstage/text.h"
#include "work/directory.h"
#include "work/threads.h"

#include <errno.h>
#include <event2/event.h>
#include <event2/thread.h>
#include <malloc.h>

/* The loop never runs, so no answer comes. */
static void a_flood_of_names_takes_bounded_memory(void **state)
{
    (void)state;
    assert_int_equal(evthread_use_pthreads(), 0);
    struct stg_service service = { .base = event_base_new() };
    service.threads = stg_threads_new(&service);
    service.directory = stg_directory_new(&service);
    size_t before = mallinfo2().uordblks;
    for (int i = 0; i < 40000; i++) {
        STG_AUTO_FREE char *name = stg_format("no-one-%d-%0900d", i, 0);
        struct stg_error err;
        uint32_t id = 0;
        assert_int_equal(stg_directory_parse(service.directory, i % 2, name, &id, &err),
                         -EINPROGRESS);
    }
    assert_in_range(mallinfo2().uordblks, 0, before + 16 * STG_MIB);
    stg_threads_free(service.threads);
    stg_directory_free(service.directory);
    event_base_free(service.base);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_flood_of_names_takes_bounded_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
