/* How uploads are cut into parts, and whose objects they may replace. */
#include "../lib/check.h"

#include "upload/policy.h"

static void parts_stay_within_the_limits_at_every_size(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int i = 0; i < 100000; i++) {
        seed = seed * 6364136223846793005U + 1442695040888963407U;
        uint64_t size = seed >> (17 + seed % 40), max_parts = 1 + (seed >> 20) % 10000;
        uint64_t part = stg_up_part_size(size, 16 * STG_MIB, max_parts);
        assert_int_equal(part == 0, size > max_parts * STG_UP_PART_MAX);
        if (part == 0)
            continue;
        assert_in_range(part, 16 * STG_MIB, STG_UP_PART_MAX);
        assert_true(part * max_parts >= size);
        assert_true(part == 16 * STG_MIB || (part - STG_MIB) * max_parts < size);
    }
}

static void a_mark_copied_to_another_key_is_not_ours(void **state)
{
    (void)state;
    struct stg_upload upload = { .url = "s3://b/one", .token = "t", .author = "us" };
    const struct stg_up_found found = { true, "etag", 5, stg_up_mark(&upload, false) };
    assert_int_equal(stg_up_judge(&upload, &found.mark, 5, &found), STG_UP_DONE);
    assert_int_equal(stg_up_judge(&upload, &found.mark, 6, &found), STG_UP_GO);
    upload.url = "s3://b/two";
    const struct stg_up_mark mark = stg_up_mark(&upload, false);
    assert_int_equal(stg_up_judge(&upload, &mark, 5, &found), STG_UP_CONFLICT);
}

static void those_without_an_author_do_not_overwrite_each_other(void **state)
{
    (void)state;
    struct stg_upload upload = { .url = "s3://b/one", .token = "t" };
    const struct stg_up_found found = { true, "etag", 5, stg_up_mark(&upload, false) };
    assert_false(stg_up_may_replace(&upload, &found));
    upload.expect = "etag";
    assert_true(stg_up_may_replace(&upload, &found));
}

static void an_earlier_change_does_not_undo_a_later_one(void **state)
{
    (void)state;
    struct stg_upload upload = { .url = "s3://b/one", .token = "t", .author = "us", .rank = 20 };
    const struct stg_up_found found = { true, "etag", 5, stg_up_mark(&upload, false) };
    upload.rank = 21;
    const struct stg_up_mark again = stg_up_mark(&upload, false);
    assert_int_equal(stg_up_judge(&upload, &again, 5, &found), STG_UP_DONE);
    assert_true(stg_up_may_replace(&upload, &found));
    upload.rank = 19;
    assert_int_equal(stg_up_judge(&upload, &again, 6, &found), STG_UP_CONFLICT);
    upload.expect = "etag";
    assert_int_equal(stg_up_judge(&upload, &again, 6, &found), STG_UP_GO);
    assert_false(stg_up_may_replace(&upload, &found));
    upload.force = true;
    assert_true(stg_up_may_replace(&upload, &found));
}

static void chunks_shrink_until_a_slow_rate_means_short_pauses(void **state)
{
    (void)state;
    size_t chunk = 512 * STG_KIB;
    for (int i = 0; i < 10; i++)
        chunk = stg_up_next_chunk(chunk, (int64_t)chunk / 100); /* 100 kB a second */
    assert_in_range(chunk / 100, 20, 100);
    for (int i = 0; i < 10; i++)
        chunk = stg_up_next_chunk(chunk, 0);
    assert_int_equal(chunk, 512 * STG_KIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parts_stay_within_the_limits_at_every_size),
        cmocka_unit_test(a_mark_copied_to_another_key_is_not_ours),
        cmocka_unit_test(those_without_an_author_do_not_overwrite_each_other),
        cmocka_unit_test(an_earlier_change_does_not_undo_a_later_one),
        cmocka_unit_test(chunks_shrink_until_a_slow_rate_means_short_pauses),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
