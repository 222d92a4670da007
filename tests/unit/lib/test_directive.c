#include "check.h"

#include "shardstage/directive.h"

TEST(a_directive_has_its_datasets_in_order_and_defaults_for_the_rest)
{
    struct stg_directive out;
    struct stg_error err;
    assert_ok(stg_directive_parse(" dataset=coco@2,cc3m\r\n\tdataset=cc3m,laion ", &out, &err));
    assert_int_equal(out.count, 3);
    assert_string_equal(out.datasets[0].name, "coco");
    assert_int_equal(out.datasets[0].version, 2);
    assert_string_equal(out.datasets[2].name, "laion");
    assert_false(out.hold || out.partial);
    assert_int_equal(out.wait_ms, -1);

    assert_ok(
        stg_directive_parse("wait=1h on-error=hold dataset=a partial=yes wait=0s", &out, &err));
    assert_true(out.hold && out.partial);
    assert_int_equal(out.wait_ms, 0);
}

TEST(an_output_needs_no_dataset_and_may_name_a_folder)
{
    struct stg_directive out;
    struct stg_error err;
    assert_ok(stg_directive_parse("output=run7/", &out, &err));
    assert_int_equal(out.count, 0);
    assert_string_equal(out.output, "run7");
    assert_string_equal(out.subdir, "");
    assert_ok(stg_directive_parse("output=run7/A/..b dataset=a output=run7/A/..b/", &out, &err));
    assert_string_equal(out.subdir, "A/..b");
}

TEST(each_mistake_is_named)
{
    static const struct {
        const char *words, *cause;
    } mistakes[] = {
        { "", "names no dataset" },
        { "wait=1h", "names no dataset" },
        { "dataset=", "not a valid dataset name" },
        { "dataset=a, b", "not a valid dataset name" },
        { "dataset=a b", "'b' is not KEY=VALUE" },
        { "dataset", "is not KEY=VALUE" },
        { "dataset=a,a@2", "one version of a" },
        { "dataset=a on-error=stop", "run or hold" },
        { "dataset=a partial=true", "no or yes" },
        { "dataset=a wait=soon", "wait" },
        { "output=", "not a valid dataset name" },
        { "output=a@1", "no versions" },
        { "output=s3://b/runs", "takes NAME or NAME/SUBDIR" },
        { "output=a/../b", "cannot be a job's folder" },
        { "output=a//b", "cannot be a job's folder" },
        { "output=a/$x", "cannot be a job's folder" },
        { "output=a/x output=a/y", "one output" },
        { "datset=a", "unknown key 'datset'" },
    };
    struct stg_directive out;
    struct stg_error err;
    EACH (mistake, mistakes)
        assert_fails(stg_directive_parse(mistake->words, &out, &err), EINVAL, mistake->cause);
    assert_string_equal(err.remedy, "did you mean dataset?");
}

TEST(the_limits_hold_exactly)
{
    char words[STG_DIRECTIVE_MAX + 2] = "";
    struct stg_directive out;
    struct stg_error err;
    size_t length = 0;
    for (int i = 0; i < STG_JOB_DATASETS_MAX; i++)
        length += (size_t)snprintf(words + length, sizeof words - length, "dataset=d%d ", i);
    assert_ok(stg_directive_parse(words, &out, &err));
    snprintf(words + length, sizeof words - length, "dataset=more");
    assert_fails(stg_directive_parse(words, &out, &err), EINVAL, "at most 32");
    memset(words + length, ' ', STG_DIRECTIVE_MAX - length);
    assert_ok(stg_directive_parse(words, &out, &err));
    words[STG_DIRECTIVE_MAX] = ' ';
    assert_fails(stg_directive_parse(words, &out, &err), EINVAL, "over 4096 bytes");
}

TEST(a_script_is_read_up_to_its_first_command)
{
    assert_made(stg_directive_of_script("#!/bin/sh\r\n#STAGE dataset=a# why\r\n\r\n#SBATCH -N1\n"
                                        "#STAGE\twait=1h\ntrue\n#STAGE dataset=late\n"),
                "dataset=a wait=1h");
    assert_made(stg_directive_of_script("#STAGE"), "");
    assert_null(stg_directive_of_script("#!/bin/sh\n#STAGED dataset=a\n# STAGE dataset=a\n"));
    assert_null(stg_directive_of_script(""));
}

TEST(a_comment_keeps_only_our_words_and_needs_a_request)
{
    assert_made(stg_directive_of_comment("try 3; lr=0.1 dataset=a,b;wait=1h"),
                "dataset=a,b wait=1h");
    assert_made(stg_directive_of_comment("lr=1 output=run7/a"), "output=run7/a");
    assert_null(stg_directive_of_comment("output=/scratch/logs"));
    assert_null(stg_directive_of_comment("wait=1h mydataset=a dataset"));
}

TEST(any_text_gives_a_directive_within_its_limits_or_an_error)
{
    static const char *const pieces[] = { "dataset=", "#STAGE",  "wait=", "a", "b@", "1",
                                          ",",        " ",       "\n",    "#", "=",  ";",
                                          "\xff",     "output=", "/",     "." };
    uint64_t seed = 4;
    for (int round = 0; round < 20000; round++) {
        char text[128] = "";
        char *end = text;
        for (uint64_t left = draw(&seed) % 12; left > 0; left--)
            end = stpcpy(end, pieces[draw(&seed) % STG_COUNT(pieces)]);
        STG_AUTO_FREE char *words =
            round % 2 ? stg_directive_of_script(text) : stg_directive_of_comment(text);
        assert_true(!words || strlen(words) <= strlen(text));
        struct stg_directive out;
        struct stg_error err;
        if (stg_directive_parse(words ? words : text, &out, &err) == 0)
            assert_in_range(out.count, !*out.output, STG_JOB_DATASETS_MAX);
        else
            assert_int_equal(err.code, EINVAL);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_directive_has_its_datasets_in_order_and_defaults_for_the_rest),
        cmocka_unit_test(an_output_needs_no_dataset_and_may_name_a_folder),
        cmocka_unit_test(each_mistake_is_named),
        cmocka_unit_test(the_limits_hold_exactly),
        cmocka_unit_test(a_script_is_read_up_to_its_first_command),
        cmocka_unit_test(a_comment_keeps_only_our_words_and_needs_a_request),
        cmocka_unit_test(any_text_gives_a_directive_within_its_limits_or_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
