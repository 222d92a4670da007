/* A real node, read through links. */
#include "rig.h"

#include <fcntl.h>

#define STRIPE (4 * BLOCK)
#define SIZE (5 * STRIPE + 1234)
#define AUTO_LINK STG_AUTO(stg_link_closep) struct stg_link *

static void read_full_pipelines(struct stg_link *link, const struct sample *sample, uint32_t flags)
{
    const struct stg_object *object = &sample->object;
    STG_AUTO_FREE uint8_t *bytes = stg_alloc(STG_LINK_READ_MAX, 1);
    struct stg_link_read reads[STG_LINK_PIPELINE_MAX];
    uint64_t seed = 3;
    for (size_t i = 0; i < STG_COUNT(reads); i++) {
        uint64_t offset = next_random(&seed) % object->size;
        offset -= i % 4 ? 0 : offset % BLOCK;
        uint64_t room =
            stg_stripe_length(object->size, object->stripe_size, offset / object->stripe_size) -
            offset % object->stripe_size;
        uint64_t wish = 1 + next_random(&seed) % (STG_LINK_READ_MAX >> i % 16);
        reads[i] = (struct stg_link_read){ object, offset, STG_MIN(wish, room), flags };
        MUST(stg_link_send_read(link, &reads[i], &err));
    }
    for (size_t i = 0; i < STG_COUNT(reads); i++) {
        MUST(stg_link_receive_read(link, &reads[i], bytes, &err));
        assert_true(memcmp(bytes, sample->bytes + reads[i].offset, reads[i].length) == 0);
    }
}

static void pipelined_reads_of_any_shape_are_right_from_the_store_and_from_disk(void **state)
{
    (void)state;
    const char *modes[] = { "memory = 16M", "io = plain" };
    const struct sample *sample = sample_new(19 * STG_MIB + 77, 10 * STG_MIB);
    for (int i = 0; i < 2; i++) {
        struct rig *rig = rig_start("n", "1G", modes[i]);
        AUTO_LINK link = rig_connect(rig, i);
        read_full_pipelines(link, sample, STG_READ_FETCH);
        assert_int_equal(rig_held(rig, sample), 0);
        rig_hold(rig, sample, 0x3);
        read_full_pipelines(link, sample, 0);
        read_full_pipelines(link, sample, STG_READ_BACKGROUND);
        rig_hold(rig, sample, 0);
        rig_stop(rig);
    }
}

static void a_hole_is_never_served(void **state)
{
    (void)state;
    struct rig *rig = rig_start("n", "1G", "");
    const struct sample *sample = sample_new(SIZE, STRIPE);
    AUTO_LINK link = rig_connect(rig, true);
    uint32_t sums[8];
    MUST_FAIL(link_read(link, sample, 0, 10, 0, &err), ENOENT, "does not hold");
    rig_hold(rig, sample, 0x2);
    MUST_FAIL(link_read(link, sample, 0, STRIPE, 0, &err), ENOENT, "does not hold");
    MUST_FAIL(stg_link_open_whole(link, &sample->object, &err), ENOENT, "does not hold");
    MUST_FAIL(stg_link_sums(link, &sample->object, 4, 5, sums, &err), ENOENT, "does not hold");
    MUST(link_read(link, sample, STRIPE, STRIPE, 0, &err));
    rig_stop(rig);
}

static void a_whole_file_is_handed_over_read_only_and_only_on_this_host(void **state)
{
    (void)state;
    struct rig *rig = rig_start("n", "1G", "");
    const struct sample *sample = sample_new(SIZE, STRIPE);
    rig_hold(rig, sample, 0x3f);
    AUTO_LINK remote = rig_connect(rig, false);
    AUTO_LINK local = rig_connect(rig, true);
    MUST_FAIL(stg_link_open_whole(remote, &sample->object, &err), EOPNOTSUPP, "Unix socket");
    STG_AUTO_CLOSE int fd = MUST(stg_link_open_whole(local, &sample->object, &err));
    assert_int_equal(fcntl(fd, F_GETFL) & O_ACCMODE, O_RDONLY);
    uint32_t sums[21];
    MUST(stg_link_sums(local, &sample->object, 0, STG_COUNT(sums), sums, &err));
    assert_int_equal(sums[20], stg_crc32c(0, sample->bytes + 20 * BLOCK, 1234));

    rig_hold(rig, sample, 0);
    STG_AUTO_FREE uint8_t *bytes = stg_alloc(SIZE, 1);
    assert_int_equal(stg_pread_all(fd, bytes, SIZE, 0), SIZE);
    assert_true(memcmp(bytes, sample->bytes, SIZE) == 0);
    rig_stop(rig);
}

static void a_reader_catches_damage_and_the_node_believes_only_its_disk(void **state)
{
    (void)state;
    struct rig *rig = rig_start("n", "1G", "");
    const struct sample *sample = sample_new(SIZE, STRIPE);
    rig_hold(rig, sample, 0x3f);
    AUTO_LINK link = rig_connect(rig, false);
    MUST(stg_link_suspect(link, &sample->object, STRIPE, &err));
    assert_int_equal(rig_held(rig, sample), 0x3f);

    flip_byte(sample_path(rig->shelf.drives, sample, "").text, STRIPE + BLOCK);
    MUST_FAIL(link_read(link, sample, STRIPE, STRIPE, 0, &err), EBADMSG, "at 327680");
    MUST(stg_link_suspect(link, &sample->object, STRIPE, &err));
    assert_int_equal(rig_held(rig, sample), 0x3d);
    MUST(link_read(link, sample, STRIPE, STRIPE, STG_READ_FETCH | STG_READ_KEEP, &err));
    AWAIT(rig_held(rig, sample) == 0x3f);
    rig_stop(rig);
}

static void part_of_a_damaged_block_never_gets_a_fresh_checksum(void **state)
{
    (void)state;
    struct rig *rig = rig_start("n", "1G", "");
    const struct sample *sample = sample_new(SIZE, STRIPE);
    rig_hold(rig, sample, 0x3f);
    flip_byte(sample_path(rig->shelf.drives, sample, "").text, 105);
    AUTO_LINK link = rig_connect(rig, false);
    MUST_FAIL(link_read(link, sample, 100, 10, 0, &err), ENOENT, "does not hold");
    assert_int_equal(rig->alarms.damaged_stripes, 1);
    rig_stop(rig);
}

static void what_readers_fetch_is_kept_only_within_the_capacity(void **state)
{
    (void)state;
    struct rig *rig = rig_start("n", "1M", "");
    const struct sample *sample = sample_new(SIZE, STRIPE);
    AUTO_LINK link = rig_connect(rig, false);
    for (uint64_t stripe = 0; stripe < 5; stripe++)
        MUST(link_read(link, sample, stripe * STRIPE, 1, STG_READ_FETCH | STG_READ_KEEP, &err));
    AWAIT(stg_stager_backlog(rig->stager).objects == 0);
    assert_int_equal(rig_held(rig, sample), 0xf);
    rig_stop(rig);
}

static void a_fetch_is_refused_under_a_wrong_id_and_carries_the_stores_error(void **state)
{
    (void)state;
    struct rig *rig = rig_start("n", "1G", "");
    const struct sample *sample = sample_new(SIZE, STRIPE);
    struct sample mislabelled = *sample_new(SIZE, STRIPE);
    mislabelled.object.id = sample->object.id;
    AUTO_LINK link = rig_connect(rig, false);
    uint32_t flags = STG_READ_FETCH | STG_READ_KEEP;
    MUST_FAIL(link_read(link, &mislabelled, 0, 10, flags, &err), EINVAL, "is not the id");
    MUST(unlink(sample_source(sample)));
    MUST_FAIL(link_read(link, sample, 0, 10, flags, &err), ESTALE, "deleted");
    assert_false(stg_link_broken(link));
    rig_stop(rig);
}

static void stopping_does_not_wait_for_readers_that_the_rate_holds_back(void **state)
{
    (void)state;
    struct rig *rig = rig_start("n", "1G", "serve_rate = 1K");
    const struct sample *sample = sample_new(SIZE, STRIPE);
    rig_hold(rig, sample, 0x3f);
    AUTO_LINK link = rig_connect(rig, false);
    stg_link_set_timeout(link, 100);
    MUST_FAIL(link_read(link, sample, 0, STRIPE, 0, &err), ETIMEDOUT, "no answer");
    int64_t deadline_ms = stg_now_ms() + PATIENCE_MS;
    rig_stop(rig);
    assert_true(stg_now_ms() < deadline_ms);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(pipelined_reads_of_any_shape_are_right_from_the_store_and_from_disk),
        SCRATCH_TEST(a_hole_is_never_served),
        SCRATCH_TEST(a_whole_file_is_handed_over_read_only_and_only_on_this_host),
        SCRATCH_TEST(a_reader_catches_damage_and_the_node_believes_only_its_disk),
        SCRATCH_TEST(part_of_a_damaged_block_never_gets_a_fresh_checksum),
        SCRATCH_TEST(what_readers_fetch_is_kept_only_within_the_capacity),
        SCRATCH_TEST(a_fetch_is_refused_under_a_wrong_id_and_carries_the_stores_error),
        SCRATCH_TEST(stopping_does_not_wait_for_readers_that_the_rate_holds_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
