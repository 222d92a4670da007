/* What `jobs` says about each kind of wait. */
#include "jobs.h"
#include "unit.h"

/* The text is JSON with ' for ". */
static json_t *parse(const char *text)
{
    STG_AUTO_FREE char *copy = stg_copy(text);
    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';
    json_t *value = json_loads(copy, 0, NULL);
    assert_non_null(value);
    return value;
}

static void assert_shows(const char *job, const char *part)
{
    STG_AUTO_JSON json_t *jobs = json_pack("[o]", parse(job));
    STG_AUTO_FREE char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    cli_jobs_print(jobs, out);
    fclose(out);
    assert_contains(text, part);
}

static void a_job_that_is_staging_has_bytes_rate_and_time_left(void **state)
{
    (void)state;
    assert_shows("{'job': '7', 'bytes': 4096, 'staged_bytes': 1024, 'bytes_per_second': 2048,"
                 " 'seconds_left': 136, 'datasets': [{'name': 'a', 'version': 2},"
                 " {'name': 'b', 'version': 1}]}",
                 "a@2,b@1   1.0 KiB of 4.0 KiB  2.0 KiB/s  2m 16s  staging\n");
}

static void every_other_wait_has_its_reason(void **state)
{
    (void)state;
    assert_shows("{'state': 'pending', 'ready': true}", "ready; waiting for Slurm\n");
    assert_shows("{'state': 'running', 'ready': true}", "  ready\n");
    assert_shows("{'waiting_for': 'room', 'seconds_left': 5}", "-  waiting for room\n");
    assert_shows("{'datasets': [{'state': 'ready'}, {'state': 'queued'}]}", "queued behind");
    assert_shows("{'datasets': [{'name': null}]}", "(private)");
    assert_shows("{'job': '7', 'error': {'cause': 'no \\u001b', 'remedy': 'add it'}}",
                 "failed\njob 7: no \\x1b; add it\n");
}

static void a_queue_that_is_not_read_gets_a_warning(void **state)
{
    (void)state;
    STG_AUTO_JSON json_t *queues = parse("[{'watched': true, 'read': 'noon', 'error': null},"
                                         " {'watched': true, 'read': 'noon', 'error': 'down'},"
                                         " {'watched': false}]");
    assert_null(cli_queue_warning(json_array_get(queues, 0)));
    STG_AUTO_FREE char *failing = cli_queue_warning(json_array_get(queues, 1));
    STG_AUTO_FREE char *unwatched = cli_queue_warning(json_array_get(queues, 2));
    assert_contains(failing, "last read at noon): down");
    assert_contains(unwatched, "does not read");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_that_is_staging_has_bytes_rate_and_time_left),
        cmocka_unit_test(every_other_wait_has_its_reason),
        cmocka_unit_test(a_queue_that_is_not_read_gets_a_warning),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
