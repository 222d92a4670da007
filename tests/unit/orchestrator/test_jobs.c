/* Reading Slurm's queue, and which job is nearer. */
#include "unit.h"

#include "policy/jobs.h"
#include "policy/standing.h"
#include "shardstage/scope.h"

#include <errno.h>

#define RUNNING "7~3~1000~50~RUNNING~1700000000~9~None~n[1-2]~(null)~(null)~\n"

static int parse(const char *output, char **text, struct stg_queue_listing *listing)
{
    struct stg_error err;
    free(*text);
    *text = stg_copy(output);
    return stg_queue_parse(*text, "~", listing, &err);
}

static void a_comment_that_looks_like_a_job_stays_a_comment(void **state)
{
    (void)state;
    STG_AUTO_FREE char *text = NULL;
    struct stg_queue_listing listing;
    assert_int_equal(parse(RUNNING "8~N/A~0~0~PENDING~N/A~0~JobHeldUser~~#STAGE dataset=a~"
                                   "x\n7|3|1000|50|COMPLETED|~\n",
                           &text, &listing),
                     0);
    STG_AUTO_FREE struct stg_queued_job *jobs = listing.jobs;
    assert_int_equal(listing.count, 2);
    assert_true(jobs[0].id == 7 && jobs[0].array == 3 && jobs[0].state == STG_JOB_RUNNING);
    assert_string_equal(jobs[0].nodes, "n[1-2]");
    assert_true(jobs[1].array == 8 && jobs[1].held && jobs[1].start_ms == 0);
    assert_string_equal(jobs[1].comment, "x\n7|3|1000|50|COMPLETED|");
}

static void output_that_is_cut_or_strange_is_never_taken_for_a_shorter_queue(void **state)
{
    (void)state;
    STG_AUTO_FREE char *text = NULL;
    struct stg_queue_listing listing;
    assert_int_equal(parse(RUNNING "8~8~0~0~RUNN", &text, &listing), -EBADMSG);
    assert_int_equal(parse("slurm_load_jobs error: timed out\n", &text, &listing), -EBADMSG);
    assert_int_equal(parse("JOBID" RUNNING, &text, &listing), -EBADMSG);
    assert_int_equal(parse("\n", &text, &listing), 0);
    assert_int_equal(listing.count, 0);
}

static void jobs_are_ranked_by_how_soon_they_can_start(void **state)
{
    (void)state;
    const struct stg_queued_job order[] = {
        { .id = 9, .state = STG_JOB_RUNNING },
        { .id = 8, .start_ms = INT64_C(1700000000000), .priority = 1 },
        { .id = 7, .start_ms = INT64_C(4000000000000), .priority = UINT32_MAX },
        { .id = 6, .priority = UINT32_MAX },
        { .id = 5, .priority = 1 },
        { .id = 4, .priority = UINT32_MAX, .dependent = true },
        { .id = 3, .priority = 1, .dependent = true },
        { .id = 2, .held = true },
    };
    for (size_t i = 1; i < STG_COUNT(order); i++)
        assert_true(stg_job_rank(&order[i - 1], 0) < stg_job_rank(&order[i], 0));
    assert_true(stg_job_rank(&order[7], 0) < STG_PRIORITY_BACKGROUND);
    assert_true(stg_job_rank(&order[4], INT64_C(1600000000000)) < stg_job_rank(&order[1], 0));
}

static void data_that_no_job_waits_for_is_evicted_first_and_then_the_farthest(void **state)
{
    (void)state;
    const struct stg_candidate order[] = {
        { .staging = true, .used_ms = 9 },
        { .rank = 20, .used_ms = 9 },
        { .rank = 10, .superseded = true },
    };
    for (size_t i = 0; i < STG_COUNT(order); i++)
        for (size_t j = 0; j < STG_COUNT(order); j++)
            assert_int_equal(stg_evicts_before(&order[i], &order[j]), i < j);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_comment_that_looks_like_a_job_stays_a_comment),
        cmocka_unit_test(output_that_is_cut_or_strange_is_never_taken_for_a_shorter_queue),
        cmocka_unit_test(jobs_are_ranked_by_how_soon_they_can_start),
        cmocka_unit_test(data_that_no_job_waits_for_is_evicted_first_and_then_the_farthest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
