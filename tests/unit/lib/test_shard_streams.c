/* TFRecord files, compression of both formats, names, and counts from outside. */
#include "rig_shard.h"

#include "shardstage/api.h"

static struct file file;

/* Records at 0, 26 and 52. */
static void make_records(void)
{
    file.size = 0;
    for (int i = 0; i < 3; i++)
        add_record(&file, "0123456789", 10);
}

static void make_base_tar(void)
{
    make_tar(&file, "a.jpg|a.cls|b.jpg|b.cls");
}

TEST(records_that_tensorflow_wrote_are_read)
{
    file.size = 35;
    assert_true(stg_hex_decode("0300000000000000b099490e6162636e57f121"
                               "000000000000000029039807d8ea82a2",
                               file.bytes, file.size));
    assert_verdict("any", &file, "tfrecord 2");
}

TEST(a_cut_record_is_an_error_but_a_cut_between_records_cannot_be_seen)
{
    static const size_t cuts[] = { 57, 64, 68, 76 };
    make_records();
    EACH (cut, cuts) {
        file.size = *cut;
        assert_verdict("0.tfrecord", &file, "tfrecord 2 truncated!@52");
        assert_first_message("0.tfrecord", &file, "record 3 at offset 52");
    }
    file.size = 52;
    assert_verdict("0.tfrecord", &file, "tfrecord 2");
    file.size = 0;
    assert_verdict("0.tfrecord", &file, "tfrecord 0 empty");
    assert_verdict("_SUCCESS", &file, "raw 0");
    compress_file(&file, STG_SHARD_GZIP);
    assert_verdict("0.tfrecord", &file, "tfrecord gzip 0 empty");
}

TEST(every_flipped_bit_of_a_record_is_found)
{
    for (size_t bit = 0; bit < (size_t)26 * 8; bit++) {
        make_records();
        file.bytes[26 + bit / 8] ^= 1 << bit % 8;
        assert_verdict("0.tfrecord", &file,
                       bit / 8 < 12 ? "tfrecord 1 bad-length!@26" : "tfrecord 1 bad-payload!@26");
    }
    assert_first_message("0.tfrecord", &file, "record 2 at offset 26");
    file.bytes[0] ^= 1;
    assert_verdict("0.tfrecord", &file, "tfrecord 0 not-a-shard!@0");
}

TEST(only_records_may_follow_records)
{
    make_records();
    append(&file, "\n", 1);
    assert_verdict("0.tfrecord", &file, "tfrecord 3 truncated!@78");
    make_records();
    append(&file, NULL, 512);
    assert_verdict("0.tfrecord", &file, "tfrecord 3 bad-length!@78");
    make_records();
    append(&file, file.bytes, file.size);
    assert_verdict("0.tfrecord", &file, "tfrecord 6");
}

TEST(gzip_files_of_records_can_be_joined_and_zlib_files_cannot)
{
    make_records();
    compress_file(&file, STG_SHARD_GZIP);
    assert_verdict("any", &file, "tfrecord gzip 3");
    append(&file, file.bytes, file.size);
    assert_verdict("any", &file, "tfrecord gzip 6");
    append(&file, NULL, 8);
    assert_verdict("any", &file, "tfrecord gzip 6 data-after-end!@156");
    make_records();
    compress_file(&file, STG_SHARD_ZLIB);
    assert_verdict("0.tfrecord.gz", &file, "tfrecord zlib 3");
    append(&file, file.bytes, file.size);
    assert_verdict("any", &file, "tfrecord zlib 3 data-after-end!@78");
}

TEST(a_gzip_stream_needs_its_trailer_and_its_checksum)
{
    static const struct {
        void (*make)(void);
        const char *name, *cut, *wrong;
    } cases[] = {
        { make_records, "0.tfrecord", "tfrecord gzip 3 truncated!@78",
          "tfrecord gzip 3 bad-compression!@78" },
        { make_base_tar, "0.tgz", "webdataset gzip 2 truncated!@5120",
          "webdataset gzip 2 bad-compression!@5120" },
    };
    EACH (item, cases) {
        item->make();
        compress_file(&file, STG_SHARD_GZIP);
        file.bytes[file.size - 8] ^= 1;
        assert_verdict(item->name, &file, item->wrong);
        file.size -= 8;
        assert_verdict(item->name, &file, item->cut);
        file.size /= 2;
        assert_first_message(item->name, &file, "the gzip stream is truncated");
    }
}

TEST(a_length_that_looks_like_compression_is_still_a_length)
{
    file.size = 0;
    add_record(&file, NULL, 40056);
    assert_memory_equal(file.bytes, "\x78\x9c", 2);
    assert_verdict("any", &file, "tfrecord 1");
    file.size = 0;
    add_record_header(&file, 559903);
    assert_memory_equal(file.bytes, "\x1f\x8b\x08", 3);
    assert_verdict("any", &file, "tfrecord 0 truncated!@0");
}

TEST(only_compression_that_the_loader_reads_is_accepted)
{
    static const struct {
        enum stg_shard_compression compression;
        const char *tar, *records;
    } cases[] = {
        { STG_SHARD_GZIP, "webdataset gzip 2", "tfrecord gzip 3" },
        { STG_SHARD_ZLIB, "webdataset zlib 0 bad-compression!@0", "tfrecord zlib 3" },
        { STG_SHARD_BZIP2, "webdataset bzip2 2", "tfrecord bzip2 0 bad-compression!@0" },
        { STG_SHARD_XZ, "webdataset xz 2", "tfrecord xz 0 bad-compression!@0" },
    };
    EACH (item, cases) {
        make_base_tar();
        compress_file(&file, item->compression);
        assert_verdict("any", &file, item->tar);
        make_records();
        compress_file(&file, item->compression);
        assert_verdict("any", &file, item->records);
        file.size = 0;
        add_stream(&file, item->compression, "{\"text\": 1}", 11);
        assert_verdict("0.jsonl.gz", &file, "raw 0");
        assert_first_message("0.tar.gz", &file, "starts with \"{\"text\"");
        file.size -= 3;
        assert_verdict("0.jsonl.gz", &file, "raw 0");
    }
    memcpy(file.bytes, (uint8_t[]){ 0x28, 0xb5, 0x2f, 0xfd }, 4);
    assert_first_message("0.tar.zst", &file, "compressed with zstd");
}

TEST(the_loader_reads_only_a_tars_first_stream)
{
    static const struct {
        enum stg_shard_compression compression;
        size_t split;
        const char *verdict;
    } cases[] = {
        { STG_SHARD_GZIP, 2048, "webdataset gzip 1 several-streams@2048" },
        { STG_SHARD_GZIP, 4096, "webdataset gzip 2" },
        { STG_SHARD_GZIP, 3589, "webdataset gzip 1 several-streams!@3589" },
        { STG_SHARD_GZIP, 100, "webdataset gzip 2 several-streams!@5120" },
        { STG_SHARD_BZIP2, 2048, "webdataset bzip2 0 several-streams!@2048" },
        { STG_SHARD_XZ, 2048, "webdataset xz 0 several-streams!@2048" },
    };
    make_base_tar();
    EACH (item, cases) {
        struct file two = { 0 };
        add_stream(&two, item->compression, file.bytes, item->split);
        add_stream(&two, item->compression, file.bytes + item->split, file.size - item->split);
        assert_verdict("0.tar", &two, item->verdict);
    }
    compress_file(&file, STG_SHARD_GZIP);
    append(&file, NULL, 100);
    assert_verdict("0.tar", &file, "webdataset gzip 2");
    append(&file, "junk\x1f", 5);
    assert_verdict("0.tar", &file, "webdataset gzip 2 trailing-junk@5120");
}

TEST(an_extra_gzip_field_troubles_only_the_tar_loader)
{
    for (int is_tar = 0; is_tar < 2; is_tar++) {
        (is_tar ? make_base_tar : make_records)();
        compress_file(&file, STG_SHARD_GZIP);
        struct file extra = { 0 };
        append(&extra, "\x1f\x8b\x08\x04\0\0\0\0\0\0\x02\0xy", 14);
        append(&extra, file.bytes + 10, file.size - 10);
        assert_verdict("any", &extra,
                       is_tar ? "webdataset gzip 2 gzip-extra-field@0" : "tfrecord gzip 3");
    }
}

TEST(an_absurd_length_is_refused_at_its_header)
{
    file.size = 0;
    add_record_header(&file, UINT64_MAX);
    assert_verdict("any", &file, "tfrecord 0 truncated!@0");
    compress_file(&file, STG_SHARD_GZIP);
    assert_verdict("any", &file, "tfrecord gzip 0 over-limit!@0");
    file.size = 0;
    add_header(&file, "a.bin", '0', STG_GIB);
    compress_file(&file, STG_SHARD_XZ);
    assert_verdict("any", &file, "webdataset xz 0 over-limit!@0");
}

TEST(endless_zeros_are_refused_early)
{
    static const uint8_t zeros[4 << 20];
    make_base_tar();
    compress_file(&file, STG_SHARD_GZIP);
    STG_AUTO(stg_shard_checker_freep)
    struct stg_shard_checker *checker = stg_shard_checker_new("0.tgz", 100 * STG_GIB, NULL);
    stg_shard_feed(checker, file.bytes, file.size);
    file.size = 0;
    add_stream(&file, STG_SHARD_GZIP, zeros, sizeof zeros);
    size_t streams = 0;
    for (; streams < 200 && !stg_shard_done(checker); streams++)
        stg_shard_feed(checker, file.bytes, file.size);
    struct stg_shard_result result;
    stg_shard_finish(checker, &result);
    assert_in_range(streams, 64, 90);
    assert_contains(result.problems[0].message, "the gzip stream runs away");
}

static void make_extended_tar(void)
{
    file.size = 0;
    add_pax(&file, 'g', "comment", "x");
    add_pax(&file, 'x', "path", "a.jpg");
    add_member(&file, "a", '0', "payload");
    add_member(&file, "././@LongLink", 'L', "a.cls");
    add_member(&file, "a", 'S', "1");
    add_end(&file);
}

TEST(mutated_files_give_one_result_however_they_are_fed)
{
    uint64_t seed = 5;
    size_t damaged = 0;
    for (int round = 0; round < 1500; round++) {
        (round % 3 ? make_extended_tar : make_records)();
        for (uint64_t left = 1 + draw(&seed) % 12; left > 0; left--)
            file.bytes[draw(&seed) % file.size] =
                (uint8_t) "0179 \nxLSg/.\0\x80\xff"[draw(&seed) % 15];
        for (size_t at = 0; at + BLOCK <= file.size; at += BLOCK)
            if (file.bytes[at + 257] == 'u')
                seal(file.bytes + at);
        if (round % 5 == 0) {
            compress_file(&file, 1 + draw(&seed) % STG_SHARD_XZ);
            file.bytes[draw(&seed) % file.size] ^= draw(&seed) % 2;
        }
        if (draw(&seed) % 4 == 0)
            file.size = draw(&seed) % file.size;
        struct stg_shard_result result = checked(round % 3 ? "0.tar" : "0.tfrecord", &file);
        damaged += stg_shard_is_damaged(&result);
    }
    assert_in_range(damaged, 500, 1400);
}

TEST(names_promise_a_format_but_checkpoints_and_hidden_files_do_not)
{
    static const char *const names[] = {
        [STG_SHARD_RAW] = "a.tar/x tar a.tar.idx ._0.tar model.pth.tar ckpt-1.data-00000-of-00001 "
                          "a-00000-of-00002.parquet a.array_record-00000-of-00002 a.gz 1-of-2 .gz ",
        [STG_SHARD_WEBDATASET] = "0.tar s3://b/d.x/0.TAR.GZ 0.tgz 0.tar.bz2 0.txz 0.tar.zst",
        [STG_SHARD_TFRECORD] = "a.tfrecord a.tfrecords.gz a.tfrec d.x/train-00000-of-01024 "
                               "a-train.tfrecord-00000-of-00001 a-00001-of-00002.gz "
                               "a-00000-of-00002.tfrecord",
    };
    for (size_t format = 0; format < STG_COUNT(names); format++) {
        STG_AUTO_FREE char *words = stg_copy(names[format]);
        for (char *rest = words; rest;) {
            const char *name = strsep(&rest, " ");
            if (stg_shard_format_by_name(name) != format)
                fail_msg("'%s' is not %s", name, stg_shard_format_name(format));
        }
    }
}

static char *counts_of(const char *info)
{
    STG_AUTO(stg_shard_counts_freep) struct stg_shard_counts *counts = NULL;
    struct stg_error err;
    if (stg_shard_counts_parse(info, strlen(info), &counts, &err) < 0)
        return stg_format("%.24s", err.cause);
    STG_AUTO_JSON json_t *all = stg_shard_counts_to_json(counts);
    return json_dumps(all, JSON_COMPACT);
}

TEST(dataset_info_names_each_shard_and_its_count)
{
    assert_made(counts_of("\xef\xbb\xbf{\"name\": \"d\", \"splits\": [{\"name\": \"s\", "
                          "\"shardLengths\": [\"3\", 4]}]}\r\n"),
                "{\"d-s.tfrecord-00000-of-00002\":3,\"d-s.tfrecord-00001-of-00002\":4}");
    assert_made(counts_of("{\"splits\": [{\"name\": \"s\", \"shardLengths\": [\"1\"], "
                          "\"filepathTemplate\": \"{SPLIT}_{SHARD_INDEX}_{NUM_SHARDS}\"}]}"),
                "{\"s_00000_00001\":1}");
    assert_made(counts_of("{\"fileFormat\": \"parquet\", \"splits\": [{\"shardLengths\": [1]}]}"),
                "{}");
    assert_made(counts_of("{\"splits\": {\"train\": {\"num_examples\": 1}}}"), "{}");
    assert_made(counts_of("{\"splits\": [{\"shardLengths\": [\"-1\"]}]}"),
                "shardLengths[0] of the s");
    assert_made(counts_of("{\n\n?"), "line 3 is not JSON: stri");
}

TEST(an_outside_count_finds_a_cut_between_records)
{
    make_records();
    struct stg_shard_result result = checked("any", &file);
    stg_shard_expect_records(&result, 3);
    assert_made(summary(&result), "tfrecord 3");
    stg_shard_expect_records(&result, 4);
    assert_made(summary(&result), "tfrecord 3 wrong-count!");
}

TEST(a_malformed_result_is_refused)
{
    static const char *const changes[] = {
        "{\"format\": \"zip\"}",
        "{\"compression\": 1}",
        "{\"samples\": -1}",
        "{\"fields\": {\"a\": null}}",
        "{\"problems\": [{}]}",
        "{\"problems\": [{\"severity\": \"warning\"}, {\"severity\": \"error\"}]}",
    };
    EACH (text, changes) {
        struct stg_shard_result result = { 0 };
        struct stg_error err;
        STG_AUTO_JSON json_t *object = stg_shard_result_to_json(&result);
        assert_int_equal(json_object_update_new(object, json_loads(*text, 0, NULL)), 0);
        assert_fails(stg_shard_result_from_json(object, &result, &err), EINVAL, "malformed");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_that_tensorflow_wrote_are_read),
        cmocka_unit_test(a_cut_record_is_an_error_but_a_cut_between_records_cannot_be_seen),
        cmocka_unit_test(every_flipped_bit_of_a_record_is_found),
        cmocka_unit_test(only_records_may_follow_records),
        cmocka_unit_test(gzip_files_of_records_can_be_joined_and_zlib_files_cannot),
        cmocka_unit_test(a_gzip_stream_needs_its_trailer_and_its_checksum),
        cmocka_unit_test(a_length_that_looks_like_compression_is_still_a_length),
        cmocka_unit_test(only_compression_that_the_loader_reads_is_accepted),
        cmocka_unit_test(the_loader_reads_only_a_tars_first_stream),
        cmocka_unit_test(an_extra_gzip_field_troubles_only_the_tar_loader),
        cmocka_unit_test(an_absurd_length_is_refused_at_its_header),
        cmocka_unit_test(endless_zeros_are_refused_early),
        cmocka_unit_test(mutated_files_give_one_result_however_they_are_fed),
        cmocka_unit_test(names_promise_a_format_but_checkpoints_and_hidden_files_do_not),
        cmocka_unit_test(dataset_info_names_each_shard_and_its_count),
        cmocka_unit_test(an_outside_count_finds_a_cut_between_records),
        cmocka_unit_test(a_malformed_result_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
