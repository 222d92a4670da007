/* Kills a drive's process at its Nth change to the disk, cuts its power there, or fails that call
 * or its Nth allocation, for every N. */
#include "../power_cut.h"
#include "samples.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum action { STORE, CONDEMN, SHRINK, DROP };

static const struct step {
    enum action action;
    uint64_t argument;
    uint64_t slots_after;
} life[] = {
    { STORE, 0x3, 0x3 }, { SHRINK, 0x1, 0x1 }, { STORE, 0x6, 0x7 },  { STORE, 0x8, 0xf },
    { CONDEMN, 1, 0xd }, { STORE, 0x2, 0xf },  { SHRINK, 0x9, 0x9 }, { DROP, 0, 0 },
};

static int open_drive(struct stg_drive *drive, struct stg_error *err)
{
    static struct alarms alarms;
    struct path path = scratch_path("drive");
    struct stg_drive_watcher watcher = alarms_watcher(&alarms);
    return stg_drive_open(drive, &(struct stg_drive_config){ path.text, STG_GIB }, true, &watcher,
                          err);
}

static int take_step(struct stg_drive *drive, const struct sample *sample, const struct step *step,
                     struct stg_error *err)
{
    const struct stg_id *id = &sample->object.id;
    switch (step->action) {
    case STORE:
        return sample_store(drive, sample, step->argument, err);
    case SHRINK:
        return stg_drive_shrink(drive, id, step->argument, err);
    case DROP:
        return stg_drive_drop(drive, id, 1, err);
    default:
        stg_drive_condemn(drive, id, step->argument);
        return 0;
    }
}

/* Counts the steps that ended before the fault, and returns whether that was all of them. */
static bool live(struct stg_drive *drive, const struct sample *sample, size_t *steps_done)
{
    struct stg_error err;
    for (*steps_done = 0; *steps_done < STG_COUNT(life); ++*steps_done) {
        if (take_step(drive, sample, &life[*steps_done], &err) < 0 || calls_left == 0)
            return false;
    }
    return true;
}

/* Returns the slots that a restart finds, and checks that the drive is sound and usable. */
static uint64_t restart(const struct sample *sample, const struct sample *bystander)
{
    struct stg_drive drive;
    MUST(open_drive(&drive, &err));
    uint64_t slots = sample_held(&drive, sample);
    assert_int_equal(count_files(scratch_path("drive/objects").text), 1 + (slots != 0));
    assert_int_equal(stg_drive_used(&drive),
                     4096 + stg_slots_charge(sample->object.size, BLOCK, slots));
    assert_int_equal(sample_held(&drive, bystander), 1);
    struct stat status;
    bool has_whole_name = stat(sample_path(&drive, sample, "").text, &status) == 0;
    assert_int_equal(has_whole_name, slots == sample->slots);
    assert_false(has_whole_name && (status.st_mode & S_IWUSR));
    if (slots != sample->slots)
        MUST(sample_store(&drive, sample, sample->slots & ~slots, &err));
    assert_int_equal(sample_held(&drive, sample), sample->slots);
    MUST(stg_drive_drop(&drive, &sample->object.id, 1, &err));
    stg_drive_close(&drive);
    return slots;
}

static const struct sample *store_bystander(void)
{
    const struct sample *sample = sample_new(100, BLOCK);
    struct stg_drive drive;
    MUST(open_drive(&drive, &err));
    MUST(sample_store(&drive, sample, 1, &err));
    stg_drive_close(&drive);
    return sample;
}

static bool is_killed_at(int call, const struct sample *sample, size_t *steps_done)
{
    pid_t child = MUST(fork());
    if (child == 0) {
        struct stg_drive drive;
        struct stg_error err;
        fault = KILL;
        calls_left = call;
        _exit(open_drive(&drive, &err) < 0 || !live(&drive, sample, steps_done));
    }
    int status = -1;
    MUST(waitpid(child, &status, 0));
    assert_true(status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));
    return status != 0;
}

static void a_kill_at_any_moment_loses_no_committed_stripe_and_exposes_no_other(void **state)
{
    (void)state;
    const struct sample *bystander = store_bystander();
    const struct sample *sample = sample_new(3 * BLOCK + 99, BLOCK);
    size_t *done = mmap(NULL, sizeof *done, PROT_WRITE | PROT_READ, MAP_SHARED | MAP_ANON, -1, 0);
    int call = 1;
    for (; is_killed_at(call, sample, done); call++, *done = 0) {
        uint64_t slots = restart(sample, bystander);
        uint64_t before = *done ? life[*done - 1].slots_after : 0;
        if (slots != before && slots != life[*done].slots_after)
            FAIL("call %d, in step %zu, left slots %#x", call, *done, (unsigned)slots);
    }
    assert_true(call > 50);
    munmap(done, sizeof *done);
}

static void a_kill_while_a_new_drive_is_labelled_leaves_it_usable(void **state)
{
    (void)state;
    const struct sample *sample = sample_new(3 * BLOCK + 99, BLOCK);
    size_t done = 0;
    for (int call = 1; call < 30; call++) {
        assert_true(is_killed_at(call, sample, &done));
        restart(sample, store_bystander());
        MUST(stg_remove_tree(scratch_path("drive").text, &err));
    }
}

static void a_power_cut_at_any_moment_loses_no_committed_stripe_and_exposes_no_other(void **state)
{
    (void)state;
    const struct sample *bystander = store_bystander();
    const struct sample *sample = sample_new(3 * BLOCK + 99, BLOCK);
    struct stg_drive drive;
    power_watch(scratch_path("drive").text, scratch_path("cuts").text);
    power.cutting = true;
    MUST(open_drive(&drive, &err));
    for (size_t i = 0; i < STG_COUNT(life); i++) {
        MUST(take_step(&drive, sample, &life[i], &err));
        power.steps_done++;
        power_consider_cut();
    }
    stg_drive_close(&drive);
    power_unwatch();
    assert_true(power.cut_count > 50);
    for (size_t i = 0; i < power.cut_count; i++) {
        STG_AUTO_FREE char *cut = power_cut_path(i);
        MUST(stg_remove_tree(scratch_path("drive").text, &err));
        MUST(rename(cut, scratch_path("drive").text));
        size_t done = power.cuts[i].steps_done;
        uint64_t slots = restart(sample, bystander);
        if (slots != (done ? life[done - 1].slots_after : 0) &&
            slots != life[STG_MIN(done, STG_COUNT(life) - 1)].slots_after)
            FAIL("cut %zu of kind %d, in step %zu, left slots %#x", i, power.cuts[i].loss, done,
                 (unsigned)slots);
    }
}

/* Closes the drive, and leaves of it only what was synced before. */
static void cut_power(struct stg_drive *drive)
{
    power_cut(KEEPS_NOTHING);
    power_unwatch();
    stg_drive_close(drive);
    STG_AUTO_FREE char *cut = power_cut_path(0);
    MUST(stg_remove_tree(scratch_path("drive").text, &err));
    MUST(rename(cut, scratch_path("drive").text));
}

static void sweep_failures(int code)
{
    const struct sample *bystander = store_bystander();
    const struct sample *sample = sample_new(3 * BLOCK + 99, BLOCK);
    int call = 1;
    for (bool survived = false; !survived; call++) {
        struct stg_drive drive;
        size_t done;
        power_watch(scratch_path("drive").text, scratch_path("cuts").text);
        MUST(open_drive(&drive, &err));
        fault = code;
        calls_left = call;
        survived = live(&drive, sample, &done);
        calls_left = 0;
        if (code == ENOSPC && drive.failed)
            FAIL("call %d took the drive out: %s", call, drive.failure.cause);
        if (code == ENOSPC)
            assert_int_equal(sample_held(&drive, bystander), 1);
        cut_power(&drive);
        restart(sample, bystander);
    }
    assert_true(call > 50);
}

static void a_full_disk_at_any_moment_spares_the_drive_and_its_other_objects(void **state)
{
    (void)state;
    sweep_failures(ENOSPC);
}

static void an_io_error_at_any_moment_leaves_no_false_record(void **state)
{
    (void)state;
    sweep_failures(EIO);
}

static void an_allocation_that_fails_at_any_moment_leaves_no_false_record(void **state)
{
    (void)state;
    sweep_failures(ENOMEM);
}

static void no_stripe_is_recorded_before_its_bytes_are_synced(void **state)
{
    (void)state;
    const struct sample *bystander = store_bystander();
    const struct sample *sample = sample_new(3 * BLOCK + 99, BLOCK);
    restart(sample, bystander); /* makes its folder, where a call may fail harmlessly */
    data_syncs = 0;
    for (int call = 1; data_syncs == 0; call++) {
        struct stg_drive drive;
        MUST(open_drive(&drive, &err));
        fault = EIO;
        calls_left = call;
        MUST_FAIL(sample_store(&drive, sample, 1, &err), EIO, "Input/output error");
        unsigned syncs = data_syncs;
        assert_true(drive.failed);
        stg_drive_close(&drive);
        assert_int_equal(restart(sample, bystander), 0);
        data_syncs = syncs;
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_kill_at_any_moment_loses_no_committed_stripe_and_exposes_no_other),
        SCRATCH_TEST(a_kill_while_a_new_drive_is_labelled_leaves_it_usable),
        SCRATCH_TEST(a_power_cut_at_any_moment_loses_no_committed_stripe_and_exposes_no_other),
        SCRATCH_TEST(a_full_disk_at_any_moment_spares_the_drive_and_its_other_objects),
        SCRATCH_TEST(an_io_error_at_any_moment_leaves_no_false_record),
        SCRATCH_TEST(an_allocation_that_fails_at_any_moment_leaves_no_false_record),
        SCRATCH_TEST(no_stripe_is_recorded_before_its_bytes_are_synced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
