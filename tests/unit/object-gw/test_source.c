/* Patterns, lists and URLs, before any store is asked. */
#include "../lib/check.h"

#include "io/buffer.h"
#include "source/parsed.h"

#include <fnmatch.h>

#define AUTO_PATTERN STG_AUTO(stg_pattern_freep) struct stg_pattern_node
#define AUTO_SOURCE STG_AUTO(stg_source_freep) struct stg_source

static char *expand(const char *text)
{
    AUTO_PATTERN *pattern = NULL;
    struct stg_gw_buffer names = { 0 };
    struct stg_error err;
    assert_ok(stg_pattern_parse(text, &pattern, &err));
    for (uint64_t i = 0; i < pattern->count; i++) {
        STG_AUTO_FREE char *name = stg_alloc(pattern->longest + 1, 1);
        assert_true(stg_pattern_name(pattern, i, name));
        stg_gw_buffer_add_text(&names, i > 0 ? " " : "");
        stg_gw_buffer_add_text(&names, name);
    }
    return names.data;
}

TEST(braces_expand_as_in_webdataset)
{
    static const char *const cases[][2] = {
        { "s-{08..11}.tar", "s-08.tar s-09.tar s-10.tar s-11.tar" },
        { "{8..11}", "8 9 10 11" },
        { "{0..010..5}", "000 005 010" },
        { "{2..0}", "2 1 0" },
        { "{-1..1}", "-1 0 1" },
        { "{y..z}{A..E..2}", "yA yC yE zA zC zE" },
        { "{a,b{1..2},}x", "ax b1x b2x x" },
        { "{a}{}{1..b}", "{a}{}{1..b}" },
        { "{{1..2}}", "{1} {2}" },
        { "\\{a,b\\}\\*{c\\,,d}", "{a,b}*c, {a,b}*d" },
    };
    EACH (it, cases)
        assert_made(expand((*it)[0]), (*it)[1]);
}

TEST(a_star_matches_as_fnmatch_does_within_one_component)
{
    uint64_t seed = 1;
    unsigned matches = 0;
    for (int i = 0; i < 20000; i++) {
        char text[10] = "", name[10] = "";
        AUTO_PATTERN *pattern = NULL;
        struct stg_error err;
        draw_text(&seed, "ab/**", text, 7);
        draw_text(&seed, "aab/", name, 7);
        if (!*name || stg_gw_is_folder(text) || stg_gw_is_folder(name) || strstr(text, "**"))
            continue;
        assert_ok(stg_pattern_parse(text, &pattern, &err));
        bool expected = fnmatch(text, name, FNM_PATHNAME) == 0;
        if (stg_pattern_covers(pattern, name) != expected)
            stop_test("%s against %s", text, name);
        matches += expected;
    }
    assert_true(matches > 200);
}

static bool spells_out(const struct stg_pattern_node *pattern, const char *name)
{
    STG_AUTO_FREE char *made = stg_alloc(pattern->longest + 1, 1);
    for (uint64_t i = 0; i < pattern->count; i++)
        if (stg_pattern_name(pattern, i, made) && strcmp(made, name) == 0)
            return true;
    return false;
}

TEST(a_pattern_matches_the_names_that_it_spells_and_no_others)
{
    static const char *const parts[] = { "{0..11}", "{08..12..2}", "{1..-2}", "{a..c}", "{",
                                         ",",       "}",           "1",       "-",      "\\," };
    uint64_t seed = 2;
    for (int i = 0; i < 5000; i++) {
        char text[80] = "", *end = text;
        AUTO_PATTERN *pattern = NULL;
        struct stg_error err;
        for (uint64_t left = 1 + draw(&seed) % 5; left > 0; left--)
            end = stpcpy(end, parts[draw(&seed) % STG_COUNT(parts)]);
        if (stg_pattern_parse(text, &pattern, &err) < 0 || pattern->count > 500)
            continue;
        STG_AUTO_FREE char *name = stg_alloc(pattern->longest + 1, 1);
        stg_pattern_name(pattern, draw(&seed) % pattern->count, name);
        if (!*name)
            continue;
        STG_AUTO_FREE char *near = mutate(&seed, name);
        assert_true(stg_pattern_covers(pattern, name));
        if (*near && stg_pattern_covers(pattern, near) != spells_out(pattern, near))
            stop_test("%s against %s", text, near);
    }
}

TEST(a_folder_is_named_by_a_slash_that_ends_a_name_and_not_by_one_before_a_star)
{
    static const struct {
        const char *pattern, *name;
        bool covered, names_folders;
    } cases[] = {
        { "*/{,README}", "a/sub/0.tar", true, true }, { "*/{x,{y,}}{,z}", "a/0.tar", true, true },
        { "*/{,x}y", "a/0.tar", false, false },       { "{a/*,b/}", "a/0.tar", true, true },
        { "{a/*,b/}", "a/sub/0.tar", false, true },   { "{a/*,b/}", "b/sub/0.tar", true, true },
    };
    EACH (it, cases) {
        AUTO_PATTERN *pattern = NULL;
        struct stg_error err;
        assert_ok(stg_pattern_parse(it->pattern, &pattern, &err));
        assert_int_equal(stg_pattern_covers(pattern, it->name), it->covered);
        assert_int_equal(stg_pattern_names_folders(pattern), it->names_folders);
    }
}

TEST(the_scope_is_the_folder_before_the_first_pattern)
{
    static const struct {
        const char *text, *scope;
        size_t count;
    } cases[] = {
        { "S3://b", "s3://b/", 0 },
        { "s3://b/train", "s3://b/train", 0 },
        { "s3://b/a//b%20/", "s3://b/a//b%20/", 0 },
        { "s3://b/d/s-{000..999}/*.tar", "s3://b/d/", 1000 },
        { "s3://b/d/set@1024.gz", "s3://b/d/", 1024 },
        { "s3://b/snapshot@20240101", "s3://b/snapshot@20240101", 0 },
        { "s3://b/v@2/", "s3://b/v@2/", 0 },
        { "/a//b/./c/../d", "file:///a/b/d", 0 },
        { "file:///../../a/..", "file:///", 0 },
        { "/a/../b/{x,y}", "file:///b/", 2 },
    };
    EACH (it, cases) {
        AUTO_SOURCE *source = NULL;
        struct stg_error err;
        assert_ok(stg_source_parse(it->text, &source, &err));
        assert_string_equal(stg_source_scope(source), it->scope);
        assert_int_equal(source->count, it->count);
    }
}

TEST(a_count_of_shards_pads_to_five_digits_or_its_own)
{
    static const char *const cases[][2] = {
        { "s3://b/t.rec@3", "s3://b/t.rec-00002-of-00003" },
        { "s3://b/t@100000.rec.gz", "s3://b/t-000002-of-100000.rec.gz" },
    };
    EACH (it, cases) {
        AUTO_SOURCE *source = NULL;
        struct stg_gw_url name;
        struct stg_error err;
        assert_ok(stg_source_parse((*it)[0], &source, &err));
        assert_true(stg_source_name(source, 2, &name));
        assert_string_equal(name.text, (*it)[1]);
    }
}

TEST(a_bad_source_says_what_is_wrong)
{
    static const struct {
        const char *text, *words;
        int code;
    } cases[] = {
        { "", "not an S3 URL", EINVAL },
        { "gs://b/d/", "not an S3 URL", EINVAL },
        { "file://host/a", "not an S3 URL", EINVAL },
        { "s3:///d", "valid bucket", EINVAL },
        { "s3://b{1,2}/d", "valid bucket", EINVAL },
        { "s3://b/open/../secret/", "'..' component", EINVAL },
        { "s3://b/{0..9", "never closed", EINVAL },
        { "s3://b/0}", "closes nothing", EINVAL },
        { "s3://b/**/a", "never crosses", EINVAL },
        { "s3://b/{{{{{{{{{{{{{{{{{", "too deeply", EINVAL },
        { "s3://b/{0..99999999}", "more than", E2BIG },
        { "s3://b/{1..4294967296}{1..4294967296}", "more than", E2BIG },
    };
    struct stg_source *source = NULL;
    struct stg_error err;
    EACH (it, cases)
        assert_fails(stg_source_parse(it->text, &source, &err), it->code, it->words);
    STG_AUTO_FREE char *wide = stg_format("s3://b/{%05000d..1}", 0);
    assert_fails(stg_source_parse(wide, &source, &err), E2BIG, "too long");
}

TEST(whatever_is_typed_stays_within_its_scope)
{
    static const char *const texts[] = { "s3://bucket/a/../{0..3}/{x,y\\,}*.tar",
                                         "file:///a/./b/../c//{..,d/}e@12.gz" };
    uint64_t seed = 3;
    unsigned parsed = 0;
    for (int i = 0; i < 20000; i++) {
        STG_AUTO_FREE char *text = mutate(&seed, texts[i % 2]);
        AUTO_SOURCE *source = NULL;
        struct stg_gw_url name;
        struct stg_error err;
        if (stg_source_parse(text, &source, &err) < 0)
            continue;
        parsed++;
        assert_false(stg_gw_has_dots(source->scope));
        if (source->count > 0 && stg_source_name(source, draw(&seed) % source->count, &name))
            assert_true(stg_starts_with(name.text, source->scope));
    }
    assert_true(parsed > 2000);
}

static int parse_list(const char *text, struct stg_source **out, struct stg_error *err)
{
    return stg_source_parse_list("@f", text, strlen(text), out, err);
}

TEST(a_list_is_literal_and_reads_the_same_however_it_was_saved)
{
    static const char *const forms[] = {
        "s3://b/d/train/1\ns3://b/d/train2/a *{b}",
        "\xef\xbb\xbfs3://b/d/train/1\r\n\xef\xbb\xbfs3://b/d/train2/a *{b}\r\n",
        "s3://b/d/train/1\rs3://b/d/train2/a *{b}\r",
        "# shards\n\n\ts3://b/d/train/1 \n \n  s3://b/d/train2/a *{b}\t\n\n",
    };
    EACH (it, forms) {
        AUTO_SOURCE *source = NULL;
        struct stg_gw_url name;
        struct stg_error err;
        assert_ok(parse_list(*it, &source, &err));
        assert_string_equal(stg_source_scope(source), "s3://b/d/");
        assert_int_equal(source->count, 2);
        assert_true(stg_source_name(source, 1, &name));
        assert_string_equal(name.text, "s3://b/d/train2/a *{b}");
    }
}

TEST(a_bad_list_names_its_line)
{
    static const char *const cases[][2] = {
        { "# nothing\n", "@f names no objects" },
        { "url\ns3://b/1", "@f:1: 'url' is not" },
        { "s3://b/1\r\n\r\n/a/2", "@f:3: the list mixes" },
    };
    struct stg_source *source = NULL;
    struct stg_error err;
    EACH (it, cases)
        assert_fails(parse_list((*it)[0], &source, &err), EINVAL, (*it)[1]);
    assert_fails(stg_source_parse_list("@f", "\xff\xfe/\0a\0", 6, &source, &err), EINVAL, "text");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(braces_expand_as_in_webdataset),
        cmocka_unit_test(a_star_matches_as_fnmatch_does_within_one_component),
        cmocka_unit_test(a_pattern_matches_the_names_that_it_spells_and_no_others),
        cmocka_unit_test(
            a_folder_is_named_by_a_slash_that_ends_a_name_and_not_by_one_before_a_star),
        cmocka_unit_test(the_scope_is_the_folder_before_the_first_pattern),
        cmocka_unit_test(a_count_of_shards_pads_to_five_digits_or_its_own),
        cmocka_unit_test(a_bad_source_says_what_is_wrong),
        cmocka_unit_test(whatever_is_typed_stays_within_its_scope),
        cmocka_unit_test(a_list_is_literal_and_reads_the_same_however_it_was_saved),
        cmocka_unit_test(a_bad_list_names_its_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
