#include "unit.h"

static void global_options_may_come_before_or_after_the_command(void **state)
{
    (void)state;
    STG_AUTO(cli_args_clear) struct cli_args args = { 0 };
    struct stg_error err;
    int rc = PARSE(&args, &err, "--config", "a.conf", "pin", "--for=7d", "cc3m", "--json", "dir");
    assert_int_equal(rc, 0);
    assert_ptr_equal(args.command, &cli_command_pin);
    assert_string_equal(cli_args_value(&args, "config"), "a.conf");
    assert_true(cli_args_has(&args, "json"));
    assert_false(cli_args_has(&args, "partial"));
    int64_t for_ms = 0;
    assert_int_equal(cli_args_duration(&args, "for", &for_ms, &err), 0);
    assert_int_equal(for_ms, 7 * 86400 * 1000);
    assert_int_equal(args.operand_count, 2);
    assert_string_equal(args.operands[1], "dir");
}

static void words_after_two_dashes_are_never_options(void **state)
{
    (void)state;
    STG_AUTO(cli_args_clear) struct cli_args args = { 0 };
    struct stg_error err;
    int rc = PARSE(&args, &err, "run", "cc3m", "--", "train", "--help", "--", "--json");
    assert_int_equal(rc, 0);
    assert_false(args.help || cli_args_has(&args, "json"));
    assert_string_equal(args.program[0], "train");
    assert_string_equal(args.program[3], "--json");
    rc = PARSE(&args, &err, "add", "x", "--", "--odd-folder");
    assert_int_equal(rc, 0);
    assert_string_equal(args.operands[1], "--odd-folder");
}

static void help_needs_no_operands(void **state)
{
    (void)state;
    STG_AUTO(cli_args_clear) struct cli_args args = { 0 };
    struct stg_error err;
    char *lines[][4] = { { "", "help", "add" }, { "", "add", "-h" }, { "", "--help", "add" } };
    for (size_t i = 0; i < STG_COUNT(lines); i++) {
        assert_int_equal(parse_words(lines[i], &args, &err), 0);
        assert_true(args.help);
        assert_ptr_equal(args.command, &cli_command_add);
    }
}

static void each_mistake_is_named_with_its_remedy(void **state)
{
    (void)state;
    static struct {
        char *words[6];
        const char *cause;
        const char *remedy;
    } mistakes[] = {
        { { "", "pni" }, "'pni'", "shardstage pin" },
        { { "", "list" }, "'list'", "shardstage ls" },
        { { "", "xylophone" }, "'xylophone'", "--help" },
        { { "", "pin", "x", "--nowait" }, "--nowait", "--no-wait" },
        { { "", "pin", "x", "--stripe=8M" }, "--stripe", "--stripe-size" },
        { { "", "ls", "-json" }, "-json", "--json" },
        { { "", "--for", "1d", "pin", "x" }, "--for", "follow its name" },
        { { "", "pin", "x", "--for" }, "needs a value", "" },
        { { "", "pin", "x", "--for", "--json" }, "needs a value", "" },
        { { "", "pin", "x", "--partial=no" }, "takes no value", "" },
        { { "", "add", "x" }, "too few", "add NAME SOURCE" },
        { { "", "add", "x", "0.tar", "1.tar" }, "'1.tar'", "quotes" },
        { { "", "run", "x", "python" }, "needs --", "-- COMMAND" },
        { { "", "run", "x", "ls", "-l" }, "-l", "put --" },
        { { "", "pin", "s3://b/train/" }, "a name for", "pin NAME [SOURCE]" },
        { { "", "run", "x", "--" }, "needs --", "-- COMMAND" },
    };
    for (size_t i = 0; i < STG_COUNT(mistakes); i++) {
        STG_AUTO(cli_args_clear) struct cli_args args = { 0 };
        struct stg_error err = { 0 };
        assert_int_equal(parse_words(mistakes[i].words, &args, &err), -EINVAL);
        assert_contains(err.cause, mistakes[i].cause);
        assert_contains(err.remedy, mistakes[i].remedy);
    }
}

static void no_command_has_an_option_twice(void **state)
{
    (void)state;
    for (const struct cli_command_row *row = cli_commands; row->command; row++)
        for (size_t i = 0; cli_option_at(row->command, i); i++)
            for (size_t j = 0; j < i; j++)
                assert_string_not_equal(cli_option_at(row->command, i)->name,
                                        cli_option_at(row->command, j)->name);
}

static int64_t version_meant(const char *text)
{
    struct stg_ref ref;
    struct stg_error err;
    assert_int_equal(cli_ref_resolve(text, &ref, &err), 0);
    return ref.version;
}

static void inside_a_job_a_name_means_the_jobs_version(void **state)
{
    (void)state;
    setenv("SHARDSTAGE_DATA_CC_3M", "/mnt/at@9/cc-3m@4", 1);
    assert_int_equal(version_meant("cc-3m"), 4);
    assert_int_equal(version_meant("cc-3m@2"), 2);
    assert_int_equal(version_meant("cc.3m"), 0);
    assert_int_equal(version_meant("other"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(global_options_may_come_before_or_after_the_command),
        cmocka_unit_test(words_after_two_dashes_are_never_options),
        cmocka_unit_test(help_needs_no_operands),
        cmocka_unit_test(each_mistake_is_named_with_its_remedy),
        cmocka_unit_test(no_command_has_an_option_twice),
        cmocka_unit_test(inside_a_job_a_name_means_the_jobs_version),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
