/* A node whose first drive stops answering, or answers reads with EIO.
 *
 * This program defines those system calls itself, so that SQLite's go through them too. */
#include "health/health.h"
#include "rig.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#define SETTINGS "io = plain\nmemory = 16M\ndrive_timeout = 500ms\n"

static _Atomic enum { WELL, HANGING, UNREADABLE } ailment;
static _Atomic int stuck;
static _Thread_local void (*before_read)(void); /* of an object, once */

static bool is_under(int fd, const char *folder)
{
    char link[32];
    char path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return readlink(link, path, sizeof path - 1) > 0 && strstr(path, folder);
}

static void hang(int fd)
{
    if (ailment != HANGING || !is_under(fd, "/n-0"))
        return;
    for (stuck++; ailment == HANGING;)
        stg_sleep_ms(5);
    stuck--;
}

static bool fails_to_read(int fd)
{
    if (before_read && is_under(fd, "/objects/"))
        STG_TAKE(before_read)();
    hang(fd);
    errno = EIO;
    return ailment == UNREADABLE && is_under(fd, "/n-0/objects/");
}

ssize_t pwrite64(int fd, const void *data, size_t size, off64_t offset)
{
    hang(fd);
    return syscall(SYS_pwrite64, fd, data, size, offset);
}

ssize_t pread64(int fd, void *data, size_t size, off64_t offset)
{
    return fails_to_read(fd) ? -1 : syscall(SYS_pread64, fd, data, size, offset);
}

ssize_t sendfile64(int to_fd, int fd, off64_t *offset, size_t size);
ssize_t sendfile64(int to_fd, int fd, off64_t *offset, size_t size)
{
    return fails_to_read(fd) ? -1 : syscall(SYS_sendfile, to_fd, fd, offset, size);
}

/* As if the page cache had nothing. */
ssize_t preadv64v2(int fd, const struct iovec *spans, int count, off64_t offset, int flags)
{
    (void)fd, (void)spans, (void)count, (void)offset, (void)flags;
    errno = EAGAIN;
    return -1;
}

/* The scrub's bookmark comes slowly, as it would from a busy drive. */
json_t *json_load_file(const char *path, size_t flags, json_error_t *error)
{
    stg_sleep_ms(50);
    STG_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? NULL : json_loadfd(fd, flags, error);
}

static struct stg_order *on_second(struct rig *rig, const struct sample *sample)
{
    struct stg_order *order = rig_order(rig, sample, sample->slots);
    order->drive = rig->shelf.drives[1].id;
    return order;
}

static void stop(struct rig *rig, struct stg_health *health)
{
    ailment = WELL;
    AWAIT(stuck == 0);
    stg_health_stop(health);
    rig_stop(rig);
}

static void an_index_that_hangs_costs_the_other_drive_one_timeout(void **state)
{
    (void)state;
    struct rig *rig = rig_start("n", "1G", SETTINGS);
    const struct sample *kept = sample_new(3 * BLOCK, BLOCK);
    MUST(rig_carry_out(rig, on_second(rig, kept), &err));
    const struct sample *lost = sample_new(BLOCK, BLOCK);
    struct stg_record record;
    MUST(sample_store(&rig->shelf.drives[0], lost, 1, &err));
    /* A change to the index empties SQLite's own cache, so the next look-up reads the drive. */
    MUST(stg_drive_drop(&rig->shelf.drives[0], &lost->object.id, 1, &err));

    ailment = HANGING;
    const struct sample *next = sample_new(3 * BLOCK, BLOCK);
    MUST(rig_carry_out(rig, on_second(rig, next), &err));

    assert_true(stuck > 0 && rig->shelf.drives[0].failed);
    assert_ptr_equal(stg_shelf_find(&rig->shelf, &next->object.id, &record), &rig->shelf.drives[1]);
    struct stg_link *link = rig_connect(rig, false);
    MUST(link_read(link, kept, BLOCK, BLOCK, 0, &err));
    stg_link_close(link);
    stop(rig, NULL);
}

static void a_block_that_cannot_be_read_is_an_error_and_then_fetched_again(void **state)
{
    (void)state;
    struct rig *rig = rig_start("n", "1G", SETTINGS);
    const struct sample *sample = sample_new(4 * BLOCK, 2 * BLOCK);
    const struct stg_link_read reads[] = { { .length = 2 * BLOCK },
                                           { .offset = 5, .length = 100 } };
    for (size_t i = 0; i < STG_COUNT(reads); i++) {
        struct stg_error refusal;
        rig_hold(rig, sample, sample->slots);
        uint64_t damaged = rig->shelf.drives[0].scrub.damaged_stripes;
        ailment = UNREADABLE;
        STG_AUTO(stg_link_closep) struct stg_link *first = rig_connect(rig, false);
        assert_true(link_read(first, sample, reads[i].offset, reads[i].length, 0, &refusal) < 0);
        AWAIT(rig->shelf.drives[0].scrub.damaged_stripes > damaged);
        STG_AUTO(stg_link_closep) struct stg_link *second = rig_connect(rig, false);
        MUST(link_read(second, sample, reads[i].offset, reads[i].length, STG_READ_FETCH, &err));
        ailment = WELL;
    }
    stop(rig, NULL);
}

static struct stg_drive *scrubbed_drive;
static const struct sample *scrubbed;

static void replace_scrubbed(void)
{
    MUST(stg_drive_drop(scrubbed_drive, &scrubbed->object.id, 1, &err));
    MUST(sample_store(scrubbed_drive, scrubbed, 0x3, &err));
}

static void a_file_that_is_replaced_during_its_check_is_not_taken_for_damaged(void **state)
{
    (void)state;
    struct rig *rig = rig_start("n", "1G", SETTINGS);
    scrubbed_drive = &rig->shelf.drives[0];
    scrubbed = sample_new(3 * BLOCK, BLOCK);
    MUST(sample_store(scrubbed_drive, scrubbed, 0x1, &err));
    struct stg_io *io = stg_io_new(false);
    before_read = replace_scrubbed;
    MUST(stg_drive_check(scrubbed_drive, io, &scrubbed->object.id, 0, 3 * BLOCK, &err));
    stg_io_free(io);

    assert_int_equal(sample_held(scrubbed_drive, scrubbed), 0x3);
    assert_int_equal(scrubbed_drive->scrub.damaged_stripes, 0);
    stop(rig, NULL);
}

static void a_scrub_that_hangs_keeps_nothing_from_moving_to_the_other_drive(void **state)
{
    (void)state;
    struct rig *rig = rig_start("n", "1G", SETTINGS "scrub_interval = 1ms");
    const struct sample *sample = sample_new(64 * BLOCK, BLOCK);
    MUST(sample_store(&rig->shelf.drives[0], sample, 0xffff, &err));
    struct stg_health *health = stg_health_start(&rig->config->cache, &rig->shelf, rig->stager);
    AWAIT(rig->shelf.drives[0].scrub.checked_bytes > 0);

    ailment = HANGING;
    AWAIT(rig->shelf.drives[0].failed && stuck >= 2); /* the scrub and the watchdog's pulse */

    MUST(rig_carry_out(rig, on_second(rig, sample), &err));
    STG_AUTO(stg_link_closep) struct stg_link *link = rig_connect(rig, false);
    MUST(link_read(link, sample, 0, BLOCK, 0, &err));
    AWAIT(rig->shelf.drives[1].scrub.checked_bytes > 0);
    stop(rig, health);
}

static uint64_t scrubbed_within(struct rig *rig, int64_t duration_ms, bool reading)
{
    uint64_t before = rig->shelf.drives[0].scrub.checked_bytes;
    for (int64_t end_ms = stg_now_ms() + duration_ms; stg_now_ms() < end_ms; stg_sleep_ms(5))
        if (reading)
            stg_stager_note_read(rig->stager);
    return rig->shelf.drives[0].scrub.checked_bytes - before;
}

/* Only upper bounds, which a slow machine cannot break. */
static void the_scrub_keeps_below_its_rate_and_far_below_it_for_readers(void **state)
{
    (void)state;
    struct rig *rig = rig_start("n", "1G", "scrub_rate = 4M\nscrub_interval = 1ms");
    const struct sample *sample = sample_new(128 * BLOCK, BLOCK);
    rig_hold(rig, sample, sample->slots);
    int64_t started_ms = stg_now_ms();
    stg_stager_note_read(rig->stager);
    struct stg_health *health = stg_health_start(&rig->config->cache, &rig->shelf, rig->stager);
    uint64_t yielding = scrubbed_within(rig, 300, true);
    assert_true(yielding <= (stg_now_ms() - started_ms + 200) * 4 * STG_MIB / 8 / 1000);
    AWAIT(rig->shelf.drives[0].scrub.checked_bytes >= STG_MIB);
    assert_true(stg_now_ms() - started_ms >= 500);
    stop(rig, health);
}

/* The node reports as soon as its health has started, whether or not the scrubber has run yet. */
static void the_saved_tally_is_back_before_the_node_can_report(void **state)
{
    (void)state;
    struct rig *rig = rig_start("n", "1G", "scrub_interval = 0s");
    struct stg_scrub_tally *tally = &rig->shelf.drives[0].scrub;
    tally->damaged_stripes = 9;
    stg_health_stop(stg_health_start(&rig->config->cache, &rig->shelf, rig->stager));
    tally->damaged_stripes = 0;

    struct stg_health *health = stg_health_start(&rig->config->cache, &rig->shelf, rig->stager);
    uint64_t reported = tally->damaged_stripes;
    stop(rig, health);
    assert_int_equal(reported, 9);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(an_index_that_hangs_costs_the_other_drive_one_timeout),
        SCRATCH_TEST(a_block_that_cannot_be_read_is_an_error_and_then_fetched_again),
        SCRATCH_TEST(a_file_that_is_replaced_during_its_check_is_not_taken_for_damaged),
        SCRATCH_TEST(a_scrub_that_hangs_keeps_nothing_from_moving_to_the_other_drive),
        SCRATCH_TEST(the_scrub_keeps_below_its_rate_and_far_below_it_for_readers),
        SCRATCH_TEST(the_saved_tally_is_back_before_the_node_can_report),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
