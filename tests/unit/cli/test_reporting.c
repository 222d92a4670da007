#include "unit.h"

#include "meter.h"
#include "paths.h"
#include "table.h"
#include "waiting.h"

#define MIB ((int64_t)STG_MIB)

static void the_rate_follows_the_last_seconds(void **state)
{
    (void)state;
    struct cli_meter meter = { 0 };
    cli_meter_update(&meter, 0, 500 * MIB, 10000 * MIB, false);
    assert_int_equal(cli_meter_left_ms(&meter), -1); /* what was there already is no rate */
    int64_t done = 500 * MIB;
    for (int64_t now_ms = 250; now_ms <= 60000; now_ms += 250)
        cli_meter_update(&meter, now_ms, done += (now_ms <= 40000 ? 25 : 5) * MIB, 10000 * MIB,
                         false);
    assert_int_equal(cli_meter_rate(&meter), 20 * MIB);
    assert_int_equal(cli_meter_left_ms(&meter), 255000);
    cli_meter_update(&meter, 60250, MIB, 10000 * MIB, false);
    assert_int_equal(cli_meter_rate(&meter), 0);
}

static void work_is_stuck_only_while_blocked_and_still(void **state)
{
    (void)state;
    struct cli_meter meter = { 0 };
    cli_meter_update(&meter, 1000, 0, 100, false);
    cli_meter_update(&meter, 90000, 0, 100, false);
    assert_int_equal(cli_meter_stuck_ms(&meter), 0);
    cli_meter_update(&meter, 95000, 0, 100, true);
    assert_int_equal(cli_meter_stuck_ms(&meter), 5000);
    cli_meter_update(&meter, 99000, 1, 100, true);
    assert_int_equal(cli_meter_stuck_ms(&meter), 0);
}

static void the_bar_gives_way_to_the_numbers(void **state)
{
    (void)state;
    struct cli_meter meter = { 0 };
    cli_meter_update(&meter, 0, 0, 1000 * MIB, false);
    cli_meter_update(&meter, 5000, 500 * MIB, 1000 * MIB, false);
    STG_AUTO_FREE char *plain = cli_meter_line(&meter, "staging a@1", "", 0);
    assert_string_equal(plain, "staging a@1: 50%  500 MiB of 1000 MiB, 100 MiB/s, 5s left");
    for (int width = 73; width < 200; width++) {
        STG_AUTO_FREE char *line = cli_meter_line(&meter, "staging imagenet-21k-wds@12", "", width);
        assert_contains(line, "image");
        assert_contains(line, "==> ");
        assert_true(strlen(line) <= (size_t)width);
    }
    assert_int_equal(cli_percent(INT64_MAX - 1, INT64_MAX), 99);
}

static void the_end_of_staging_decides_the_exit_status(void **state)
{
    (void)state;
    static const struct {
        const char *progress;
        int status;
    } cases[] = {
        { "{\"state\": \"ready\", \"reserved_bytes\": 9, \"staged_bytes\": 9}", 0 },
        { "{\"state\": \"partial\", \"bytes\": 9, \"reserved_bytes\": 4, \"staged_bytes\": 4}", 0 },
        { "{\"state\": \"damaged\", \"reserved_bytes\": 9, \"staged_bytes\": 9}", 6 },
        { "{\"state\": \"failed\", \"error\": {\"code\": \"ENOSPC\"}}", 5 },
        { "{\"state\": \"failed\", \"error\": {\"code\": \"ENOENT\"}}", 1 },
        { "{\"state\": \"failed\", \"error\": {\"code\": \"EHOSTUNREACH\"}}", 1 },
        { "{\"state\": \"cold\", \"reserved_bytes\": 0}", 1 },
        { "{\"state\": \"degraded\", \"reserved_bytes\": 9, \"staged_bytes\": 5}", 1 },
    };
    for (size_t i = 0; i < STG_COUNT(cases); i++) {
        STG_AUTO_JSON json_t *progress = json_loads(cases[i].progress, 0, NULL);
        struct stg_error err = { 0 };
        int rc = cli_staging_verdict(progress, true, &err);
        assert_int_equal(rc < 0 ? stg_exit_status(-rc) : 0, cases[i].status);
    }
}

static void columns_line_up_and_hold_no_control_character(void **state)
{
    (void)state;
    struct cli_table table = { .titles = { "NAME", ">FILES", "NOTE" } };
    struct stg_label files = cli_number_text(1234567);
    const char *cells[] = { "größe", files.text, "", "a", "5", "\033[2J" };
    for (size_t i = 0; i < STG_COUNT(cells); i++)
        cli_table_add(&table, "%s", cells[i]);
    STG_AUTO_FREE char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    cli_table_finish(&table, out);
    fclose(out);
    assert_string_equal(text, "NAME       FILES  NOTE\n"
                              "größe  1,234,567  -\n"
                              "a              5  \\x1b[2J\n");
}

static void relative_paths_lose_their_dots_and_keep_their_patterns(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        { ".", "/no/base" },
        { "./data/", "/no/base/data/" },
        { "../x//{0..9}.tar", "/no/x/{0..9}.tar" },
        { "../../..", "/" },
        { "/abs/./*.tar", "/abs/*.tar" },
        { "/", "/" },
    };
    for (size_t i = 0; i < STG_COUNT(cases); i++) {
        STG_AUTO_FREE char *path = cli_path_join("/no/base", cases[i][0]);
        assert_string_equal(path, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_rate_follows_the_last_seconds),
        cmocka_unit_test(work_is_stuck_only_while_blocked_and_still),
        cmocka_unit_test(the_bar_gives_way_to_the_numbers),
        cmocka_unit_test(the_end_of_staging_decides_the_exit_status),
        cmocka_unit_test(columns_line_up_and_hold_no_control_character),
        cmocka_unit_test(relative_paths_lose_their_dots_and_keep_their_patterns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
