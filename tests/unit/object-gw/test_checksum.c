/* The checksums that stores keep, and which of them can be used. */
#include "../lib/check.h"

#include "s3/checksum.h"

static uint64_t crc64_by_bits(const uint8_t *bytes, size_t size)
{
    uint64_t state = UINT64_MAX;
    for (size_t i = 0; i < 8 * size; i++) {
        state ^= (bytes[i / 8] >> (i % 8)) & 1;
        state = (state >> 1) ^ (state & 1 ? UINT64_C(0x9a6c9329ac4bc9b5) : 0);
    }
    return ~state;
}

TEST(crc64_is_the_same_for_any_length_alignment_and_split)
{
    uint8_t bytes[1000];
    uint64_t seed = 1;
    assert_int_equal(stg_crc64nvme(0, "123456789", 9), UINT64_C(0xae8b14860a799888));
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)draw(&seed);
    for (int i = 0; i < 1000; i++) {
        const uint8_t *start = bytes + draw(&seed) % 100;
        size_t size = draw(&seed) % 900, split = draw(&seed) % (size + 1);
        assert_int_equal(stg_crc64nvme(stg_crc64nvme(0, start, split), start + split, size - split),
                         crc64_by_bits(start, size));
    }
}

TEST(each_algorithm_accepts_its_bytes_and_no_others)
{
    static const char *const headers[][2] = {
        { "X-Amz-Checksum-Crc32", "y/Q5Jg==" },
        { "x-amz-checksum-crc32c", "4waSgw==" },
        { "x-amz-checksum-crc64nvme", "rosUhgp5mIg=" },
        { "x-amz-checksum-sha1", "98O8HYCOBHMq32eZZczDTKeuNEE=" },
        { "x-amz-checksum-sha256", "FeKw08M4keuw8e9gnsQZQgwg4yDOlMZfvIwzEkSOsiU=" },
        { "x-goog-hash", "md5=JfnnlDI7RTiF9RgfG2JNCw==, crc32c=4waSgw==" },
    };
    EACH (it, headers) {
        struct stg_s3_checksum checksum = { 0 };
        STG_AUTO(stg_s3_sum_clear) struct stg_s3_sum sum = { 0 };
        stg_s3_checksum_take_header(&checksum, (*it)[0], (*it)[1]);
        assert_true(stg_s3_checksum_usable(&checksum, "etag"));
        stg_s3_sum_start(&sum, &checksum);
        stg_s3_sum_add(&sum, "1234", 4);
        assert_false(stg_s3_sum_matches(&sum));
        stg_s3_sum_add(&sum, "56789", 5);
        assert_true(stg_s3_sum_matches(&sum));
    }
}

TEST(only_a_checksum_of_the_whole_is_used)
{
    static const struct {
        const char *value, *type, *etag;
        bool usable;
    } cases[] = {
        { "y/Q5Jg==", "FULL_OBJECT", "abc-2", true }, { "y/Q5Jg==", NULL, "abc-2", false },
        { "y/Q5Jg==", "COMPOSITE", "abc", false },    { "y/Q5Jg==-2", NULL, "abc", false },
        { "y/Q5J===", NULL, "abc", false },           { "", "FULL_OBJECT", "abc", false },
    };
    EACH (it, cases) {
        struct stg_s3_checksum checksum = { 0 };
        stg_s3_checksum_take_header(&checksum, "x-amz-checksum-crc32", it->value);
        if (it->type)
            stg_s3_checksum_take_header(&checksum, "x-amz-checksum-type", it->type);
        assert_int_equal(stg_s3_checksum_usable(&checksum, it->etag), it->usable);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(crc64_is_the_same_for_any_length_alignment_and_split),
        cmocka_unit_test(each_algorithm_accepts_its_bytes_and_no_others),
        cmocka_unit_test(only_a_checksum_of_the_whole_is_used),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
