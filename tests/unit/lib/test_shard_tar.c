#include "rig_shard.h"

/* Headers at 0, 1024, 2048 and 3072, and the end marker at 4096. */
#define BASE "a.jpg|a.cls|b.jpg|b.cls"

static struct file tar;

static int start_empty(void **state)
{
    (void)state;
    tar.size = 0;
    return 0;
}

TEST(a_cut_is_judged_by_where_it_falls)
{
    static const struct {
        size_t size;
        const char *verdict;
    } cases[] = {
        { 5120, "webdataset 2" },
        { 4608, "webdataset 2 no-end-marker@4096" },
        { 4200, "webdataset 2 no-end-marker@4096" },
        { 4096, "webdataset 2 no-end-marker@4096" },
        { 3600, "webdataset 1 truncated!@3072" },
        { 3589, "webdataset 1 truncated!@3072" },
        { 3172, "webdataset 2 truncated!@3072" },
        { 3072, "webdataset 2 no-end-marker@3072 uneven-fields@2048" },
        { 2565, "webdataset 0 truncated!@2048" },
        { 300, "webdataset 0 truncated!@0" },
        { 0, "webdataset 0 not-a-shard!@0" },
    };
    EACH (item, cases) {
        make_tar(&tar, BASE);
        tar.size = item->size;
        assert_verdict("0.tar", &tar, item->verdict);
    }
    tar.size = 3589;
    assert_first_message("0.tar", &tar, "b.cls at offset 3072: the file is truncated");
    tar.size = 3172;
    assert_first_message("0.tar", &tar, "the member after b.jpg at offset 3072");
}

TEST(an_extended_header_needs_its_member)
{
    add_member(&tar, "a.jpg", '0', "x");
    add_pax(&tar, 'x', "mtime", "1.5");
    assert_verdict("0.tar", &tar, "webdataset 0 truncated!@1024");
    add_end(&tar);
    assert_verdict("0.tar", &tar, "webdataset 0 bad-header!@1024");
}

TEST(a_flipped_bit_shows_in_a_header_but_not_in_a_payload)
{
    static const struct {
        size_t at;
        const char *verdict;
    } cases[] = {
        { 2050, "webdataset 1 bad-header!@2048" },
        { 2, "webdataset 0 bad-header!@0" },
        { 2562, "webdataset 2" },
    };
    EACH (item, cases) {
        make_tar(&tar, BASE);
        tar.bytes[item->at] ^= 1;
        assert_verdict("0.tar", &tar, item->verdict);
    }
}

TEST(members_after_an_end_marker_are_an_error_and_junk_is_a_warning)
{
    static const struct {
        size_t at, size;
        const char *verdict;
    } holes[] = {
        { 2048, 512, "webdataset 1 data-after-end!@2048" },
        { 3072, 512, "webdataset 2 data-after-end!@3072" },
        { 1024, 1536, "webdataset 1 data-after-end!@1024" },
        { 2048, 1536, "webdataset 1 data-after-end!@2048" },
        { 0, 1024, "webdataset 0 data-after-end!@0" },
    };
    EACH (hole, holes) {
        make_tar(&tar, BASE);
        memset(tar.bytes + hole->at, 0, hole->size);
        assert_verdict("0.tar", &tar, hole->verdict);
    }
    make_tar(&tar, BASE);
    append(&tar, tar.bytes, tar.size);
    assert_verdict("0.tar", &tar, "webdataset 2 data-after-end!@4096");
    assert_first_message("0.tar", &tar, "a.jpg at offset 5120");
    make_tar(&tar, BASE);
    append(&tar, "junk", 4);
    assert_verdict("0.tar", &tar, "webdataset 2 trailing-junk@5120");
}

TEST(a_tar_of_only_end_blocks_is_empty)
{
    append(&tar, NULL, 10240);
    assert_verdict("0.tar", &tar, "webdataset 0 empty");
    assert_verdict("zeros.bin", &tar, "raw 0");
}

TEST(what_is_named_like_a_tar_must_be_one)
{
    struct file base;
    make_tar(&base, BASE);
    append(&tar, "<?xml version=\"1.0\"?><Error>", 28);
    assert_verdict("0.tar", &tar, "webdataset 0 not-a-shard!@0");
    assert_verdict("0.xml", &tar, "raw 0");
    tar.size = 0;
    append(&tar, "Copying \033[1m\n", 13);
    append(&tar, base.bytes, base.size);
    assert_verdict("0.tar", &tar, "webdataset 0 not-a-shard!@0");
    assert_first_message("0.tar", &tar, "starts with \"Copying \\x1b[1m\\x0aa.jpg\\x00");
    assert_verdict("no-extension", &base, "webdataset 2");
}

TEST(samples_are_grouped_as_the_loader_groups_them)
{
    static const struct {
        const char *names;
        const char *verdict;
    } cases[] = {
        { "a.jpg", "webdataset 1" },
        { "a.jpg|a.cls|a.jpg", "webdataset 0 duplicate!@2048" },
        { "a.jpg|a.JPG", "webdataset 0 duplicate!@1024" },
        { "a.\u00c9|a.\u00e9", "webdataset 0 duplicate!@1024" },
        { "a.__key__", "webdataset 0 duplicate!@0" },
        { "a.jpg|a.__bad__|b.jpg", "webdataset 1" },
        { "a.jpg|b.jpg|a.cls|b.cls", "webdataset 4 repeated-key@2048 uneven-fields@2048" },
        { "t 2.0.mp3|t 2.0.json|t 2.1.mp3|t 2.1.json", "webdataset 1" },
        { "t 1.mp3|t 2.0.mp3", "webdataset 2 uneven-fields@1024" },
        { "d.v1/a.jpg|d.v1/b.jpg", "webdataset 2" },
        { "./a.jpg|a.jpg", "webdataset 2" },
        { "a.jpg|README|__m__/x.json|a.cls", "webdataset 1" },
        { "__m__.json|d/__m__/x.json|./__m__/y.json", "webdataset 3" },
        { "README|d.v1/README|.hidden|._a.jpg|./._a.jpg|d.v1/._a.jpg", "webdataset 0 empty" },
        { "._a.jpg|a.jpg|._a.cls|a.cls", "webdataset 1" },
        { "d/._a.jpg|d/a.jpg|d/._a.cls|d/a.cls",
          "webdataset 4 hidden-files@0 repeated-key@3072 uneven-fields@1024" },
    };
    EACH (item, cases) {
        make_tar(&tar, item->names);
        assert_verdict("0.tar", &tar, item->verdict);
    }
    make_tar(&tar, "k.jpg|k.jpg");
    assert_first_message("0.tar", &tar, "duplicate field \"jpg\" in the sample \"k\"");
}

TEST(fields_are_lower_cased_and_counted)
{
    make_tar(&tar, "a.seg.PNG|a.|b.seg.png|c.txt|c.__bad__");
    struct stg_shard_result result = checked("0.tar", &tar);
    assert_int_equal(result.field_count, 2);
    assert_string_equal(result.fields[0].name, "seg.png");
    assert_int_equal(result.fields[0].samples, 2);
    assert_string_equal(result.fields[1].name, "");
    assert_int_equal(result.fields[1].samples, 1);
}

static void describe_member(void *context, const struct stg_shard_member *member)
{
    fprintf(context, "%s %d %d %d%s%s|", member->name, (int)member->header_offset,
            (int)member->data_offset, (int)member->size_bytes, member->is_regular ? "" : " other",
            member->is_sparse ? " sparse" : "");
}

static char *members_of(const struct file *file)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    struct stg_shard_observer observer = { .member = describe_member, .context = out };
    STG_AUTO(stg_shard_checker_freep)
    struct stg_shard_checker *checker = stg_shard_checker_new("", file->size, &observer);
    stg_shard_feed(checker, file->bytes, file->size);
    fclose(out);
    return text;
}

TEST(names_and_sizes_come_from_every_dialect)
{
    uint8_t *v7 = add_member(&tar, "v7.a", '\0', "x");
    memset(v7 + 257, 0, 8);
    seal(v7);
    uint8_t *ustar = add_member(&tar, "ustar.a", '0', "");
    memcpy(ustar + 345, "prefix", sizeof "prefix");
    seal(ustar);
    add_member(&tar, "././@LongLink", 'L', "long.a");
    add_member(&tar, "././@LongLink", 'K', "target");
    uint8_t *binary = add_member(&tar, "cut", '7', "abc");
    memcpy(binary + 124, (uint8_t[12]){ 0x80, [11] = 3 }, 12);
    seal(binary);
    add_pax(&tar, 'x', "path", "pax.a");
    add_pax(&tar, 'X', "size", "512");
    add_header(&tar, "cut", '0', 0);
    append(&tar, NULL, BLOCK);
    add_pax(&tar, 'g', "path", "global.a");
    add_header(&tar, "cut", '0', 0);
    add_end(&tar);
    assert_made(members_of(&tar), "v7.a 0 512 1|prefix/ustar.a 1024 1536 0|long.a 1536 4096 3|"
                                  "pax.a 4608 7168 512|global.a 8704 9216 0|");
    assert_verdict("0.tar", &tar, "webdataset 5");
}

TEST(a_signed_checksum_is_accepted)
{
    uint8_t *header = add_header(&tar, "\xff.a", '0', 0);
    snprintf((char *)header + 148, 7, "%06lo",
             (strtoul((char *)header + 148, NULL, 8) - 256) & 0777777);
    add_end(&tar);
    assert_verdict("0.tar", &tar, "webdataset 1");
}

TEST(other_types_are_walked_over)
{
    add_header(&tar, "link.a", '2', 999);
    add_header(&tar, "old.d/", '\0', 999);
    add_member(&tar, "unknown.a", 'Q', "x");
    uint8_t *sparse = add_header(&tar, "sparse.a", 'S', 512);
    sparse[482] = 1;
    seal(sparse);
    append(&tar, NULL, 3 * BLOCK);
    sparse[BLOCK + 504] = 1;
    add_pax(&tar, 'x', "GNU.sparse.name", "real.a");
    add_pax(&tar, 'x', "GNU.sparse.major", "1");
    add_header(&tar, "GNUSparseFile.0/real.a", '0', 0);
    add_end(&tar);
    assert_made(members_of(&tar),
                "link.a 0 512 0 other|old.d/ 512 1024 0 other|unknown.a 1024 1536 1 other|"
                "sparse.a 2048 3584 512 sparse|real.a 4096 6656 0 sparse|");
    assert_verdict("0.tar", &tar, "webdataset 2 link@0 sparse@2048");
}

TEST(malformed_and_absurd_headers_are_refused)
{
    static const char *const records[] = {
        "5 a=\nx", "99 a=b\n", "6 a=bc", "6 =bc\n", "9 size=x\n", "99999999999999999999999 a=b\n"
    };
    EACH (record, records) {
        tar.size = 0;
        add_member(&tar, "pax", 'x', *record);
        assert_verdict("0.tar", &tar, "webdataset 0 bad-header!@0");
    }
    static const uint8_t sizes[][12] = { { 0xff }, { 0x80, 1 }, "12x" };
    for (size_t i = 0; i < STG_COUNT(sizes); i++) {
        make_tar(&tar, BASE);
        memcpy(tar.bytes + 2048 + 124, sizes[i], 12);
        seal(tar.bytes + 2048);
        assert_verdict("0.tar", &tar, "webdataset 1 bad-header!@2048");
    }
    tar.size = 0;
    add_header(&tar, "pax", 'x', 2 * STG_MIB);
    assert_verdict("0.tar", &tar, "webdataset 0 over-limit!@0");
    char name[9000] = "";
    tar.size = 0;
    add_pax(&tar, 'g', "path", memset(name, 'n', sizeof name - 1));
    assert_verdict("0.tar", &tar, "webdataset 0 over-limit!@0");
}

TEST(a_payload_is_skipped_and_one_past_the_end_is_refused_unread)
{
    add_header(&tar, "a.bin", '0', 4 * STG_GIB + 1);
    for (int fits = 0; fits < 2; fits++) {
        STG_AUTO(stg_shard_checker_freep)
        struct stg_shard_checker *checker =
            stg_shard_checker_new("0.tar", fits ? 5 * STG_GIB : STG_GIB, NULL);
        stg_shard_feed(checker, tar.bytes, BLOCK);
        assert_int_equal(stg_shard_done(checker), !fits);
        assert_int_equal(stg_shard_skippable(checker), fits ? 4 * STG_GIB + BLOCK : 0);
    }
}

static char *summary_of_many(const char *prefix, const char *suffix, int count, const char *last)
{
    STG_AUTO(stg_shard_checker_freep)
    struct stg_shard_checker *checker = stg_shard_checker_new("", STG_SHARD_SIZE_UNKNOWN, NULL);
    for (int i = 0; i <= count; i++) {
        STG_AUTO_FREE char *name = stg_format("%s%d%s", prefix, i, suffix);
        tar.size = 0;
        stg_shard_feed(checker, add_header(&tar, i < count ? name : last, '0', 0), BLOCK);
    }
    stg_shard_feed(checker, (uint8_t[2 * BLOCK]){ 0 }, 2 * BLOCK);
    struct stg_shard_result result;
    stg_shard_finish(checker, &result);
    return summary(&result);
}

TEST(keys_and_fields_are_remembered_up_to_a_limit)
{
    assert_made(summary_of_many("", ".a", 70000, "5.a"), "webdataset 70001 repeated-key@35840000");
    assert_made(summary_of_many("a.", "", 1000, "a.999"), "webdataset 0 duplicate!@512000");
    assert_made(summary_of_many("a.", "", 70000, "a.x"), "webdataset 0 over-limit!@33554432");
}

TEST(a_long_hostile_name_becomes_safe_text)
{
    char name[2000] = "\033[2J\xff";
    for (size_t i = strlen(name); i < sizeof name - 8; i += 2)
        memcpy(name + i, "\u00e9", sizeof "\u00e9");
    add_member(&tar, "././@LongLink", 'L', name);
    add_header(&tar, "cut", '0', 1);
    struct stg_shard_result result = checked("0.tar", &tar);
    assert_true(stg_starts_with(result.problems[0].member, "\\x1b[2J\\xff\u00e9"));
    assert_contains(result.problems[0].message, "\u00e9... at offset 0: the file is truncated");
}

#define tar_test(name) cmocka_unit_test_setup(name, start_empty)

int main(void)
{
    const struct CMUnitTest tests[] = {
        tar_test(a_cut_is_judged_by_where_it_falls),
        tar_test(an_extended_header_needs_its_member),
        tar_test(a_flipped_bit_shows_in_a_header_but_not_in_a_payload),
        tar_test(members_after_an_end_marker_are_an_error_and_junk_is_a_warning),
        tar_test(a_tar_of_only_end_blocks_is_empty),
        tar_test(what_is_named_like_a_tar_must_be_one),
        tar_test(samples_are_grouped_as_the_loader_groups_them),
        tar_test(fields_are_lower_cased_and_counted),
        tar_test(names_and_sizes_come_from_every_dialect),
        tar_test(a_signed_checksum_is_accepted),
        tar_test(other_types_are_walked_over),
        tar_test(malformed_and_absurd_headers_are_refused),
        tar_test(a_payload_is_skipped_and_one_past_the_end_is_refused_unread),
        tar_test(keys_and_fields_are_remembered_up_to_a_limit),
        tar_test(a_long_hostile_name_becomes_safe_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
