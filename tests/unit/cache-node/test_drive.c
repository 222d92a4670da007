/* Drives and the shelf, on a real file system. */
#include "samples.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define STRIPE (4 * BLOCK)
#define SIZE (5 * STRIPE + 1234) /* large enough for O_DIRECT, with a ragged end */

static struct alarms alarms;

static int open_shelf(struct stg_shelf *shelf, size_t count, int io, struct stg_error *err)
{
    struct path paths[] = { scratch_path("a"), scratch_path("b") };
    struct stg_drive_config drives[] = { { paths[0].text, STG_GIB }, { paths[1].text, STG_GIB } };
    struct stg_cache_config config = { .drives = { drives, count }, .io = io, .direct_io = true };
    struct stg_drive_watcher watcher = alarms_watcher(&alarms);
    int rc = stg_shelf_open(shelf, &config, &watcher, err);
    if (rc < 0)
        stg_shelf_close(shelf);
    return rc;
}

static struct stg_drive *open_drives(struct stg_shelf *shelf, size_t count)
{
    MUST(open_shelf(shelf, count, STG_IO_AUTO, &err));
    return shelf->drives;
}

static struct stg_drive *reopen(struct stg_shelf *shelf)
{
    stg_shelf_close(shelf);
    return open_drives(shelf, shelf->count);
}

static struct stat status_of(const char *path)
{
    struct stat status = { 0 };
    MUST(stat(path, &status));
    return status;
}

static void put_text(const char *name, const char *text)
{
    MUST(stg_write_file(scratch_path(name).text, text, strlen(text), 0600, &err));
}

static void check(struct stg_drive *drive, const struct sample *sample)
{
    struct stg_io *io = stg_io_new(true);
    MUST(stg_drive_check(drive, io, &sample->object.id, 0, sample->object.size, &err));
    stg_io_free(io);
}

static void a_file_is_sparse_until_its_last_stripe_makes_it_a_plain_copy(void **state)
{
    (void)state;
    struct stg_shelf shelf;
    struct stg_drive *drive = open_drives(&shelf, 1);
    const struct sample *sample = sample_new(SIZE, STRIPE);
    MUST(sample_store(drive, sample, 0x22, &err));
    struct stat part = status_of(sample_path(drive, sample, ".part").text);
    assert_int_equal(part.st_size, SIZE);
    assert_true(part.st_blocks * 512 < 2 * STRIPE);
    assert_int_equal(stg_drive_used(drive), STRIPE + 4096);

    struct stg_id_text id = drive->id;
    drive = reopen(&shelf);
    assert_string_equal(drive->id.text, id.text);
    assert_int_equal(sample_held(drive, sample), 0x22);
    assert_int_equal(stg_drive_used(drive), STRIPE + 4096);
    MUST(sample_store(drive, sample, 0x1d, &err));
    assert_int_equal(sample_held(drive, sample), 0x3f);
    assert_int_equal(status_of(sample_path(drive, sample, "").text).st_mode, S_IFREG | 0444);
    assert_int_equal(count_files(scratch_path("a/objects").text), 1);
    stg_shelf_close(&shelf);
}

static void a_slot_is_complete_only_with_all_of_its_stripes(void **state)
{
    (void)state;
    struct stg_shelf shelf;
    struct stg_drive *drive = open_drives(&shelf, 1);
    const struct sample *sample = sample_new(130 * BLOCK, BLOCK);
    MUST(sample_store(drive, sample, 0x6, &err));
    assert_int_equal(sample_held(drive, sample), 0x6);
    stg_drive_condemn(drive, &sample->object.id, 65);
    assert_int_equal(sample_held(drive, sample), 0x4);
    struct stg_record record;
    assert_true(stg_drive_find(drive, &sample->object.id, &record));
    assert_true(stg_drive_holds(drive, &record, 1) && stg_drive_holds(drive, &record, 129));
    assert_false(stg_drive_holds(drive, &record, 65));
    stg_shelf_close(&shelf);
}

static void a_check_condemns_only_the_bad_stripe_and_its_repair_reaches_open_files(void **state)
{
    (void)state;
    struct stg_shelf shelf;
    struct stg_drive *drive = open_drives(&shelf, 1);
    const struct sample *sample = sample_new(SIZE, STRIPE);
    MUST(sample_store(drive, sample, 0x3f, &err));
    STG_AUTO_CLOSE int fd = MUST(open(sample_path(drive, sample, "").text, O_RDONLY));
    check(drive, sample);
    assert_int_equal(alarms.damaged_stripes, 0);

    flip_byte(sample_path(drive, sample, "").text, 2 * STRIPE + 9);
    flip_byte(sample_path(drive, sample, "").text, SIZE - 1);
    check(drive, sample);
    assert_int_equal(alarms.damaged_stripes, 2);
    assert_int_equal(sample_held(drive, sample), 0x1b);
    assert_int_equal(access(sample_path(drive, sample, "").text, F_OK), -1);

    MUST(sample_store(drive, sample, 0x24, &err));
    STG_AUTO_FREE uint8_t *bytes = stg_alloc(SIZE, 1);
    assert_int_equal(stg_pread_all(fd, bytes, SIZE, 0), SIZE);
    assert_true(memcmp(bytes, sample->bytes, SIZE) == 0);
    stg_shelf_close(&shelf);
}

static void shrinking_frees_space_and_leaves_open_readers_whole(void **state)
{
    (void)state;
    struct stg_shelf shelf;
    struct stg_drive *drive = open_drives(&shelf, 1);
    const struct sample *sample = sample_new(SIZE, STRIPE);
    const uint64_t beginnings[] = { 0x1f, 0x3f };
    for (size_t i = 0; i < STG_COUNT(beginnings); i++) {
        bool whole = beginnings[i] == sample->slots;
        MUST(sample_store(drive, sample, beginnings[i], &err));
        STG_AUTO_CLOSE int fd =
            MUST(open(sample_path(drive, sample, whole ? "" : ".part").text, O_RDONLY));
        MUST(stg_drive_shrink(drive, &sample->object.id, 0x2, &err));
        assert_int_equal(sample_held(drive, sample), 0x2);
        assert_true(status_of(sample_path(drive, sample, ".part").text).st_blocks * 512 <
                    2 * STRIPE);
        assert_int_equal(stg_drive_used(drive), STRIPE);
        STG_AUTO_FREE uint8_t *bytes = stg_alloc(SIZE, 1);
        assert_int_equal(stg_pread_all(fd, bytes, SIZE, 0), SIZE);
        assert_true(!whole || memcmp(bytes, sample->bytes, SIZE) == 0);
        MUST(stg_drive_shrink(drive, &sample->object.id, 0x1, &err));
        assert_int_equal(count_files(scratch_path("a/objects").text), 0);
        assert_int_equal(stg_drive_used(drive), 0);
    }
    stg_shelf_close(&shelf);
}

static void a_part_file_is_punched_only_while_it_is_not_lent(void **state)
{
    (void)state;
    struct stg_shelf shelf;
    struct stg_drive *drive = open_drives(&shelf, 1);
    const struct sample *sample = sample_new(SIZE, STRIPE);
    struct path path = sample_path(drive, sample, ".part");
    MUST(sample_store(drive, sample, 0x7, &err));
    struct stg_record record;
    uint32_t sum;
    assert_true(stg_drive_find(drive, &sample->object.id, &record));
    STG_AUTO_CLOSE int fd = MUST(stg_drive_lend(drive, &record, 0, 1, &sum));
    MUST(stg_drive_shrink(drive, &sample->object.id, 0x6, &err));
    assert_int_equal(sample_held(drive, sample), 0x6);
    STG_AUTO_FREE uint8_t *bytes = stg_alloc(BLOCK, 1);
    assert_int_equal(stg_pread_all(fd, bytes, BLOCK, 0), BLOCK);
    assert_int_equal(stg_crc32c(0, bytes, BLOCK), sum);
    assert_int_equal(stg_drive_lend(drive, &record, 0, 1, &sum), -1);

    ino_t inode = status_of(path.text).st_ino;
    MUST(stg_drive_shrink(drive, &sample->object.id, 0x4, &err));
    assert_int_equal(sample_held(drive, sample), 0x4);
    assert_int_equal(status_of(path.text).st_ino, inode);
    stg_shelf_close(&shelf);
}

static void a_file_that_was_cut_or_deleted_is_forgotten(void **state)
{
    (void)state;
    struct stg_shelf shelf;
    struct stg_drive *drive = open_drives(&shelf, 1);
    const struct sample *samples[4];
    for (size_t i = 0; i < STG_COUNT(samples); i++) {
        samples[i] = sample_new(3 * BLOCK, BLOCK);
        MUST(sample_store(drive, samples[i], 0x3, &err));
    }
    MUST(truncate(sample_path(drive, samples[0], ".part").text, BLOCK));
    MUST(truncate(sample_path(drive, samples[1], ".part").text, BLOCK));
    MUST(unlink(sample_path(drive, samples[2], ".part").text));

    MUST(sample_store(drive, samples[0], 0x4, &err));
    assert_int_equal(sample_held(drive, samples[0]), 0x4);
    assert_int_equal(alarms.damaged_stripes, 2);
    drive = reopen(&shelf);
    assert_int_equal(sample_held(drive, samples[1]) | sample_held(drive, samples[2]), 0);
    assert_int_equal(sample_held(drive, samples[3]), 0x3);
    assert_int_equal(count_files(scratch_path("a/objects").text), 2);
    stg_shelf_close(&shelf);
}

static void a_newer_format_is_refused_by_name_and_left_as_it_is(void **state)
{
    (void)state;
    struct stg_shelf shelf;
    MUST(mkdir(scratch_path("a").text, 0755));
    put_text("a/shardstage-drive", "format 2\nwhatever comes next\n");
    MUST_FAIL(open_shelf(&shelf, 2, STG_IO_AUTO, &err), EPROTONOSUPPORT, "drive format 2");
    assert_int_equal(count_files(scratch_path("a").text), 1);
    assert_int_not_equal(status_of(scratch_path("a").text).st_mode & 0077, 0);
}

static void a_folder_that_is_not_ours_to_take_is_refused(void **state)
{
    (void)state;
    struct stg_shelf shelf;
    struct stg_shelf second;
    open_drives(&shelf, 1);
    MUST_FAIL(open_shelf(&second, 1, STG_IO_AUTO, &err), EBUSY, "cannot lock");
    STG_AUTO_FREE char *label = stg_format("format 1\nid %s\n", shelf.drives->id.text);
    stg_shelf_close(&shelf);
    MUST(mkdir(scratch_path("b").text, 0700));
    put_text("b/thesis.tex", "");
    MUST_FAIL(open_shelf(&shelf, 2, STG_IO_AUTO, &err), EEXIST, "thesis.tex");
    put_text("b/shardstage-drive", label);
    MUST_FAIL(open_shelf(&shelf, 2, STG_IO_AUTO, &err), EEXIST, "is a copy of");
}

static void a_broken_drive_takes_out_only_itself(void **state)
{
    (void)state;
    struct stg_shelf shelf;
    struct stg_record record;
    struct stg_drive *drives = open_drives(&shelf, 2);
    const struct sample *samples[] = { sample_new(100, BLOCK), sample_new(100, BLOCK) };
    MUST(sample_store(&drives[0], samples[0], 1, &err));
    MUST(sample_store(&drives[1], samples[1], 1, &err));
    MUST(stg_remove_tree(drives[0].path, &err));
    stg_drive_probe(&drives[0]);
    stg_drive_probe(&drives[1]);
    assert_int_equal(alarms.failures, 1);
    assert_null(stg_shelf_find(&shelf, &samples[0]->object.id, &record));
    assert_ptr_equal(stg_shelf_find(&shelf, &samples[1]->object.id, &record), &drives[1]);

    reopen(&shelf);
    stg_shelf_close(&shelf);
    put_text("a/index.db", "This is long enough to be taken for a database, and is none.");
    MUST(unlink(scratch_path("a/index.db-wal").text));
    drives = open_drives(&shelf, 2);
    assert_true(drives[0].failed && strstr(drives[0].failure.remedy, "delete index.db"));
    assert_int_equal(sample_held(&drives[1], samples[1]), 1);
    stg_shelf_close(&shelf);
    MUST_FAIL(open_shelf(&shelf, 1, STG_IO_AUTO, &err), EIO, "index.db");
}

static void an_object_found_on_two_drives_keeps_its_larger_part(void **state)
{
    (void)state;
    struct stg_shelf shelf;
    struct stg_drive *drives = open_drives(&shelf, 2);
    const struct sample *sample = sample_new(3 * BLOCK, BLOCK);
    MUST(sample_store(&drives[0], sample, 0x1, &err));
    MUST(sample_store(&drives[1], sample, 0x6, &err));
    drives = reopen(&shelf);
    assert_int_equal(sample_held(&drives[0], sample), 0);
    assert_int_equal(sample_held(&drives[1], sample), 0x6);
    stg_shelf_close(&shelf);
}

static void a_batch_gives_the_same_results_with_and_without_a_ring(void **state)
{
    (void)state;
    const struct sample *sample = sample_new(STG_IO_BATCH * 1000, BLOCK);
    for (int uring = 0; uring < 2; uring++) {
        STG_AUTO_CLOSE int fd =
            MUST(open(scratch_path("f").text, O_RDWR | O_CREAT | O_TRUNC, 0600));
        STG_AUTO_FREE uint8_t *back = stg_alloc(STG_IO_BATCH, 1000);
        struct stg_io *io = stg_io_new(uring);
        struct stg_io_op ops[STG_IO_BATCH];
        for (int i = 0; i < STG_IO_BATCH; i++)
            ops[i] = (struct stg_io_op){ true, fd, sample->bytes + 1000 * i, 1000, 1000 * i, 0 };
        stg_io_run(io, ops, STG_IO_BATCH);
        ops[0] = (struct stg_io_op){ .fd = fd, .buffer = back, .length = 64000, .offset = 10 };
        ops[1] = (struct stg_io_op){ .fd = -1, .buffer = back, .length = 1 };
        stg_io_run(io, ops, 2);
        assert_int_equal(ops[0].result, 63990);
        assert_int_equal(ops[1].result, -EBADF);
        assert_memory_equal(back, sample->bytes + 10, 63990);
        stg_io_free(io);
    }
}

/* As container runtimes do, for this process alone. */
static int deny_call(unsigned number)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = { STG_COUNT(steps), steps };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

static bool works_without(unsigned call, const struct sample *sample)
{
    struct stg_shelf shelf;
    struct stg_error err;
    if (deny_call(call) < 0 || open_shelf(&shelf, 1, STG_IO_URING, &err) == 0 ||
        !strstr(err.remedy, "cache.io") || open_shelf(&shelf, 1, STG_IO_AUTO, &err) < 0)
        return false;
    return !shelf.uring && sample_store(shelf.drives, sample, sample->slots, &err) == 0 &&
           stg_drive_check(shelf.drives, stg_io_new(true), &sample->object.id, 0, SIZE, &err) == 0;
}

static void where_io_uring_is_disabled_plain_calls_do_the_work(void **state)
{
    (void)state;
    const unsigned calls[] = { SYS_io_uring_setup, SYS_io_uring_enter };
    for (size_t i = 0; i < STG_COUNT(calls); i++) {
        const struct sample *sample = sample_new(SIZE, STRIPE);
        pid_t child = MUST(fork());
        if (child == 0)
            _exit(!works_without(calls[i], sample));
        int status = -1;
        MUST(waitpid(child, &status, 0));
        assert_int_equal(status, 0);
        struct stg_shelf shelf;
        assert_int_equal(sample_held(open_drives(&shelf, 1), sample), sample->slots);
        stg_shelf_close(&shelf);
    }
}

int main(void)
{
    umask(022);
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_file_is_sparse_until_its_last_stripe_makes_it_a_plain_copy),
        SCRATCH_TEST(a_slot_is_complete_only_with_all_of_its_stripes),
        SCRATCH_TEST(a_check_condemns_only_the_bad_stripe_and_its_repair_reaches_open_files),
        SCRATCH_TEST(shrinking_frees_space_and_leaves_open_readers_whole),
        SCRATCH_TEST(a_part_file_is_punched_only_while_it_is_not_lent),
        SCRATCH_TEST(a_file_that_was_cut_or_deleted_is_forgotten),
        SCRATCH_TEST(a_newer_format_is_refused_by_name_and_left_as_it_is),
        SCRATCH_TEST(a_folder_that_is_not_ours_to_take_is_refused),
        SCRATCH_TEST(a_broken_drive_takes_out_only_itself),
        SCRATCH_TEST(an_object_found_on_two_drives_keeps_its_larger_part),
        SCRATCH_TEST(a_batch_gives_the_same_results_with_and_without_a_ring),
        SCRATCH_TEST(where_io_uring_is_disabled_plain_calls_do_the_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
