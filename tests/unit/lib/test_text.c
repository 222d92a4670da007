/* Quantities, escapes, names and errors. */
#include "check.h"

#include "shardstage/names.h"

TEST(sizes_are_powers_of_1024_however_they_are_spelt)
{
    static const struct {
        const char *text;
        uint64_t bytes;
    } cases[] = {
        { "0", 0 },
        { "512B", 512 },
        { "500M", 500 * STG_MIB },
        { "1.5T", 1536 * STG_GIB },
        { "2GiB", 2 * STG_GIB },
        { "2 gb", 2 * STG_GIB },
        { "64Ki", 64 * STG_KIB },
        { "9007199254740993", 9007199254740993 },
    };
    static const char *const bad[] = { "",    "M",   "-1M",  "1.5", "1,5G",  "1.G",
                                       "1e9", "1MM", "0x10", "1 X", "4096P", "1G 2M" };
    struct stg_error err;
    uint64_t bytes = 0;
    EACH (it, cases) {
        assert_ok(stg_size_parse(it->text, &bytes, &err));
        assert_int_equal(bytes, it->bytes);
    }
    EACH (it, bad)
        assert_fails(stg_size_parse(*it, &bytes, &err), EINVAL, "is not a size");
}

TEST(durations_need_a_unit_that_has_one_meaning)
{
    static const struct {
        const char *text;
        int64_t ms;
    } cases[] = {
        { "0", 0 },          { "250ms", 250 },        { "90s", 90000 },        { "1.5h", 5400000 },
        { "7D", 604800000 }, { "1h30m", 5400000 },    { "3m 20s", 200000 },    { "5min", 300000 },
        { "2 secs", 2000 },  { "7 days", 604800000 }, { "1 week", 604800000 },
    };
    static const char *const bad[] = { "",      "30", "1M",   "1mo",      "-5s",      "s",
                                       "1h 30", "1y", "1mss", "01:30:00", "99999999d" };
    struct stg_error err;
    int64_t ms = 0;
    EACH (it, cases) {
        assert_ok(stg_duration_parse(it->text, &ms, &err));
        assert_int_equal(ms, it->ms);
    }
    EACH (it, bad)
        assert_fails(stg_duration_parse(*it, &ms, &err), EINVAL, "is not a duration");
}

TEST(a_number_is_whole_and_within_its_bounds)
{
    static const char *const bad[] = { "", "0", "11", " 5", "5x", "5.0", "99999999999999999999" };
    struct stg_error err;
    int64_t number = 0;
    assert_ok(stg_number_parse("010", 1, 10, &number, &err));
    EACH (it, bad)
        assert_fails(stg_number_parse(*it, 1, 10, &number, &err), EINVAL, "from 1 to 10");
    assert_int_equal(number, 10);
}

TEST(a_printed_quantity_reads_back_close_to_itself)
{
    struct stg_error err;
    uint64_t seed = 1;
    for (int i = 0; i < 5000; i++) {
        uint64_t bytes = draw(&seed) >> (5 + draw(&seed) % 59), bytes_back = 0;
        int64_t ms = (int64_t)(draw(&seed) >> (24 + draw(&seed) % 40)), ms_back = 0;
        assert_ok(stg_size_parse(stg_size_text(bytes).text, &bytes_back, &err));
        assert_in_range(bytes_back, bytes - bytes / 19, bytes + bytes / 19);
        assert_ok(stg_duration_parse(stg_duration_text(ms).text, &ms_back, &err));
        assert_true(llabs(ms_back - ms) <= 500 + ms / 24);
    }
    assert_string_equal(stg_size_text(STG_MIB - 1).text, "1.0 MiB");
    assert_string_equal(stg_size_text(UINT64_MAX).text, "16.0 EiB");
    assert_string_equal(stg_duration_text(59600).text, "1m 0s");
}

TEST(any_bytes_survive_percent_and_hex_encoding)
{
    uint64_t seed = 2;
    for (int i = 0; i < 2000; i++) {
        char text[32] = "", hex[2 * sizeof text + 1], back[sizeof text];
        draw_text(&seed, i % 2 ? "%20+/a" : NULL, text, sizeof text);
        STG_AUTO_FREE char *encoded = stg_percent_encode(text, NULL);
        assert_null(strpbrk(encoded, "+/ &?#=\n"));
        assert_made(stg_percent_decode(encoded), text);
        stg_hex_encode(text, sizeof text, hex);
        assert_true(stg_hex_decode(hex, back, sizeof back));
        assert_memory_equal(back, text, sizeof text);
    }
    assert_made(stg_percent_encode("a b/é~", "/"), "a%20b/%C3%A9~");
}

TEST(a_malformed_escape_is_refused)
{
    static const char *const bad[] = { "%", "a%4", "%zz", "%00" };
    uint8_t byte;
    EACH (it, bad)
        assert_null(stg_percent_decode(*it));
    assert_false(stg_hex_decode("a", &byte, 1));
    assert_false(stg_hex_decode("abc", &byte, 1));
    assert_false(stg_hex_decode("\x10\x11", &byte, 1));
}

TEST(printable_text_cannot_steer_a_terminal)
{
    STG_AUTO_FREE char *reversing = stg_percent_decode("%E2%80%AE");
    assert_made(stg_text_printable("é日本 🎉"), "é日本 🎉");
    assert_made(stg_text_printable("\x1b[2J\n\xc2\x9b"), "\\x1b[2J\\x0a\\xc2\\x9b");
    assert_made(stg_text_printable(reversing), "\\xe2\\x80\\xae");
    assert_made(stg_text_utf8("\n\xc0\xaf\xed\xa0\x80\xe6"), "\n\\xc0\\xaf\\xed\\xa0\\x80\\xe6");
}

TEST(trimming_takes_no_break_spaces_but_no_part_of_a_letter)
{
    assert_string_equal(stg_trim((char[]){ " \xc2\xa0\tx y\xc2\xa0 \r\n" }), "x y");
    assert_string_equal(stg_trim((char[]){ "voilà" }), "voilà"); /* ends in the byte A0 */
    assert_string_equal(stg_trim((char[]){ "  " }), "");
}

TEST(only_a_close_word_is_suggested)
{
    static const char *const cases[][2] = {
        { "pni", "pin" }, { "STATSU", "status" }, { "sta", "stage" }, { "frobnicate", "" }
    };
    static const char *const words[] = { "unpin", "pin", "status", "stage" };
    EACH (it, cases) {
        struct stg_suggestion suggestion = { .word = (*it)[0] };
        EACH (word, words)
            stg_suggestion_offer(&suggestion, *word);
        assert_string_equal(suggestion.best, (*it)[1]);
    }
}

TEST(a_reference_is_a_name_and_perhaps_a_version)
{
    static const char *const bad_names[] = { "", "Cc3m", "-a", ".a", "a/b", "a b", "@1", "é" };
    static const char *const bad_versions[] = { "a@", "a@0", "a@01", "a@+1", "a@1@2", "a@1e3" };
    struct stg_error err;
    struct stg_ref ref;
    char longest[STG_NAME_MAX + 2] = "";
    assert_ok(stg_ref_parse("cc3m.v-2@17", &ref, &err));
    assert_string_equal(ref.name, "cc3m.v-2");
    assert_int_equal(ref.version, 17);
    assert_string_equal(stg_job_variable(ref.name).text, "SHARDSTAGE_DATA_CC3M_V_2");
    EACH (it, bad_names)
        assert_fails(stg_ref_parse(*it, &ref, &err), EINVAL, "not a valid dataset name");
    EACH (it, bad_versions)
        assert_fails(stg_ref_parse(*it, &ref, &err), EINVAL, "does not name a version");
    assert_ok(stg_ref_parse(memset(longest, 'a', STG_NAME_MAX), &ref, &err));
    assert_fails(stg_ref_parse(memset(longest, 'a', STG_NAME_MAX + 1), &ref, &err), EINVAL, "name");
}

TEST(context_is_added_without_losing_code_or_remedy)
{
    struct stg_error err;
    assert_int_equal(stg_fail(&err, ENOENT, "look again", "cannot open %s: %m", "100%s"), -ENOENT);
    assert_int_equal(stg_error_wrap(&err, "line %d", 3), -ENOENT);
    assert_string_equal(err.cause, "line 3: cannot open 100%s: No such file or directory");
    assert_string_equal(err.remedy, "look again");
    assert_int_equal(stg_fail(&err, 0, NULL, "errno was not set"), -EIO);
}

TEST(an_overlong_cause_keeps_both_ends_and_whole_characters)
{
    char name[3001] = "";
    for (size_t i = 0; i < 1000; i++)
        snprintf(name + 3 * i, 4, "日");
    for (int shift = 0; shift < 3; shift++) {
        struct stg_error err;
        stg_error_set(&err, EIO, NULL, "cannot read%*s%s%*s: gone", shift, "", name, shift, "");
        assert_true(stg_starts_with(err.cause, "cannot read"));
        assert_contains(err.cause, ": gone");
        assert_made(stg_text_utf8(err.cause), err.cause);
    }
}

TEST(codes_cross_the_wire_by_name_and_decide_the_exit_status)
{
    static const int statuses[][2] = { { 0, 0 },       { ESTALE, 1 },   { EINVAL, 2 },
                                       { ENOENT, 3 },  { EACCES, 4 },   { ENOSPC, 5 },
                                       { EBADMSG, 6 }, { ETIMEDOUT, 7 } };
    EACH (it, statuses) {
        int code = (*it)[0];
        assert_int_equal(stg_exit_status(code), (*it)[1]);
        assert_int_equal(stg_errno_parse(stg_errno_name(code)), code ? code : EIO);
    }
    assert_int_equal(stg_errno_parse("ENEWER"), EIO);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_are_powers_of_1024_however_they_are_spelt),
        cmocka_unit_test(durations_need_a_unit_that_has_one_meaning),
        cmocka_unit_test(a_number_is_whole_and_within_its_bounds),
        cmocka_unit_test(a_printed_quantity_reads_back_close_to_itself),
        cmocka_unit_test(any_bytes_survive_percent_and_hex_encoding),
        cmocka_unit_test(a_malformed_escape_is_refused),
        cmocka_unit_test(printable_text_cannot_steer_a_terminal),
        cmocka_unit_test(trimming_takes_no_break_spaces_but_no_part_of_a_letter),
        cmocka_unit_test(only_a_close_word_is_suggested),
        cmocka_unit_test(a_reference_is_a_name_and_perhaps_a_version),
        cmocka_unit_test(context_is_added_without_losing_code_or_remedy),
        cmocka_unit_test(an_overlong_cause_keeps_both_ends_and_whole_characters),
        cmocka_unit_test(codes_cross_the_wire_by_name_and_decide_the_exit_status),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
