/* Kills a vault's process at its Nth change to the disk, cuts its power there, or fails that call,
 * for every N. */
#include "../faults.h"
#include "blobs.h"
#include "shardstage/api.h"

#include <dirent.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define OUTPUTS "drive/outputs"
#define KEPT "kept"

static bool keeps_copies;

static void copy_file(int from_fd, const char *to)
{
    static uint8_t bytes[1 << 20];
    ssize_t size = stg_pread_all(from_fd, bytes, sizeof bytes, 0);
    struct stat status = { 0 };
    STG_AUTO_CLOSE int fd = open(to, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    if (size < 0 || size == sizeof bytes || stg_write_all(fd, bytes, size) < 0 ||
        fstat(from_fd, &status) < 0)
        abort();
    futimens(fd, (struct timespec[]){ status.st_atim, status.st_mtim });
}

/* What a power cut would leave is a copy of each file as it was last synced. */
int fsync(int fd)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (strikes())
        return -1;
    STG_AUTO_FREE char *link = stg_format("/proc/self/fd/%d", fd);
    STG_AUTO_FREE char *path = keeps_copies ? realpath(link, NULL) : NULL;
    if (!path || !strstr(path, OUTPUTS "/"))
        return 0;
    STG_AUTO_FREE char *copy = stg_format("%s%s", scratch_path(KEPT).text, strrchr(path, '/'));
    pthread_mutex_lock(&lock);
    copy_file(fd, scratch_path("copy").text);
    syscall(SYS_renameat2, AT_FDCWD, scratch_path("copy").text, AT_FDCWD, copy, 0);
    pthread_mutex_unlock(&lock);
    return 0;
}

int fdatasync(int fd)
{
    return fsync(fd);
}

struct node {
    struct stg_config *config;
    struct alarms alarms;
    struct stg_shelf shelf;
    struct stg_vault *vault;
};

static int start(struct node *node, struct stg_error *err)
{
    STG_AUTO_FREE char *text =
        stg_format("[cache]\nio = plain\npath = %s:64M\n", scratch_path("drive").text);
    struct stg_config_request request = {
        .path = "test.conf", .text = text, .name = "n", .environment = &(struct stg_strings){ 0 }
    };
    *node = (struct node){ 0 };
    struct stg_drive_watcher watcher = alarms_watcher(&node->alarms);
    if (stg_config_load(&request, &node->config, err) < 0 ||
        stg_shelf_open(&node->shelf, &node->config->cache, &watcher, err) < 0)
        return -err->code;
    return stg_vault_open(node->config, &node->shelf, &node->vault, err);
}

static void stop(struct node *node)
{
    stg_vault_close(node->vault);
    stg_shelf_close(&node->shelf);
    stg_config_release(node->config);
}

enum action { WRITE, RENAME, PUSH, CLEAN, BEGIN_UPLOAD, DROP };
enum { OWN, COPY }; /* the two blobs */

/* Each step ends synced. The last four fields say what there is after it. */
static const struct step {
    enum action action;
    const char *own;
    const char *path;
    const char *copy;
    int uploads;
} life[] = {
    { DROP, NULL, NULL, NULL, 0 },
    { WRITE, "one", "tmp/a", NULL, 0 },
    { RENAME, "one", "final/a", NULL, 0 },
    { PUSH, "one", "final/a", "red", 0 },
    { PUSH, "one", "final/a", "red and green", 0 }, /* in place */
    { PUSH, "one", "final/a", "blue", 0 },
    { BEGIN_UPLOAD, "one", "final/a", "blue", 1 },
    { CLEAN, "one", "final/a", "blue", 1 },
    { WRITE, "one two", "final/a", "blue", 1 },
    { DROP, "one two", "final/a", NULL, 1 },
};

static int write_own(struct stg_vault *vault, const struct step *step, struct stg_error *err)
{
    struct stg_id id = blob_id(OWN);
    struct stg_blob_state state;
    STG_AUTO_CLOSE int fd = stg_vault_create(vault, &id, 0, blob_label(step->path), &state, err);
    if (fd < 0 || stg_pwrite_all(fd, step->own, strlen(step->own), 0) < 0)
        return -EIO;
    close(stg_take_fd(&fd));
    return stg_vault_publish(vault, &id, STG_BLOB_CHANGED | STG_BLOB_SYNC | STG_BLOB_RELEASE,
                             &state, err);
}

static int push_copy(struct stg_vault *vault, const struct step *step, struct stg_error *err)
{
    const char *base = step[-1].copy;
    struct stg_blob_push push = {
        .blob = blob_id(COPY),
        .generation = step - life,
        .size = strlen(step->copy),
        .base_generation = step - life - 1,
        .base_bytes = base && stg_starts_with(step->copy, base) ? strlen(base) : 0,
    };
    struct stg_arrival arrival;
    if (stg_arrival_begin(vault, &push, false, &arrival, err) < 0)
        return -err->code;
    int rc = stg_arrival_write(&arrival, (const uint8_t *)step->copy + arrival.start,
                               push.size - arrival.start, arrival.start, err);
    if (rc == 0)
        return stg_arrival_finish(vault, &arrival, blob_label("b"), err);
    stg_arrival_abandon(vault, &arrival);
    return rc;
}

static int take_step(struct stg_vault *vault, const struct step *step, struct stg_error *err)
{
    struct stg_id id = blob_id(step->action == DROP ? COPY : OWN);
    int rc;
    switch (step->action) {
    case WRITE:
        return write_own(vault, step, err);
    case PUSH:
        return push_copy(vault, step, err);
    case BEGIN_UPLOAD:
        return stg_vault_save_upload(vault, &(struct stg_upload_record){ "t", "s", "u", "id" },
                                     err);
    case RENAME:
        rc =
            stg_vault_note_move(vault, &(struct stg_blob_move){ 1, 7, "tmp", "final", false }, err);
        break;
    case CLEAN:
        rc = stg_vault_set_clean(vault, &id, stg_json_int(blob_report(vault, OWN), "generation"),
                                 true, err);
        break;
    default:
        rc = stg_vault_drop(vault, &id, 0, err);
    }
    return rc < 0 ? rc : stg_vault_sync(vault, err);
}

/* Sets *last to the last step that was acknowledged, and returns whether no fault came. */
static bool live(struct stg_vault *vault, size_t *last)
{
    struct stg_error err;
    for (*last = 0; *last + 1 < STG_COUNT(life) && calls_left > 0; ++*last) {
        if (take_step(vault, &life[*last + 1], &err) < 0)
            return false;
    }
    return calls_left > 0;
}

static bool holds(struct stg_vault *vault, uint8_t blob, const char *text)
{
    return text ? blob_holds(vault, blob, (const uint8_t *)text, strlen(text))
                : !blob_is(vault, blob, "published");
}

static bool is_named(struct stg_vault *vault, const char *path)
{
    const json_t *label = json_object_get(blob_report(vault, OWN), "label");
    return !path || strcmp(stg_json_string(label, "path"), path) == 0;
}

static void count_upload(void *count, const struct stg_upload_record *upload)
{
    *(int *)count += strcmp(upload->upload_id, "id") == 0;
}

/* After a restart, each thing is as the last acknowledged step left it, or as the next would. */
static void expect_recovery(size_t last, int call)
{
    const struct step *before = &life[last];
    const struct step *after = &life[STG_MIN(last + 1, STG_COUNT(life) - 1)];
    struct node node;
    int uploads = 0;
    MUST(start(&node, &err));
    struct stg_vault *vault = node.vault;
    stg_vault_scan_uploads(vault, count_upload, &uploads);
    if (node.shelf.drives[0].failed ||
        (before->own && !holds(vault, OWN, before->own) && !holds(vault, OWN, after->own)) ||
        (!holds(vault, COPY, before->copy) && !holds(vault, COPY, after->copy)) ||
        (!is_named(vault, before->path) && !is_named(vault, after->path)) ||
        uploads < before->uploads)
        FAIL("call %d, after step %zu, lost something", call, last);
    /* Bytes that the store lacks must never be taken for those that it has. */
    if (blob_is(vault, OWN, "clean") && !blob_is(vault, OWN, "writing"))
        assert_true(holds(vault, OWN, "one"));
    size_t blobs = (blob_report(vault, OWN) != NULL) + (blob_report(vault, COPY) != NULL);
    struct stat status;
    size_t journals = (stat(scratch_path(OUTPUTS "/journal.db").text, &status) == 0) +
                      (stat(scratch_path(OUTPUTS "/journal.db-wal").text, &status) == 0) +
                      (stat(scratch_path(OUTPUTS "/journal.db-journal").text, &status) == 0);
    if (stat(scratch_path(OUTPUTS).text, &status) == 0)
        assert_int_equal(count_files(scratch_path(OUTPUTS).text), blobs + journals);
    MUST(write_own(vault, &life[STG_COUNT(life) - 1], &err));
    stop(&node);
    MUST(stg_remove_tree(scratch_path(OUTPUTS).text, &err));
}

/* Files that were deleted stay so; the rest go back to what was synced, or to nothing. */
static void cut_power(void)
{
    DIR *folder = opendir(scratch_path(OUTPUTS).text);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        STG_AUTO_FREE char *kept = stg_format(KEPT "/%s", entry->d_name);
        STG_AUTO_FREE char *name = stg_format(OUTPUTS "/%s", entry->d_name);
        if (entry->d_type == DT_REG && rename(scratch_path(kept).text, scratch_path(name).text) < 0)
            MUST(truncate(scratch_path(name).text, 0));
    }
    if (folder)
        closedir(folder);
}

static void sweep_kills(bool with_power)
{
    size_t *last = mmap(NULL, sizeof *last, PROT_WRITE | PROT_READ, MAP_SHARED | MAP_ANON, -1, 0);
    int call = 1;
    for (int status = -1; status != 0; call++) {
        MUST(stg_remove_tree(scratch_path(KEPT).text, &err));
        MUST(mkdir(scratch_path(KEPT).text, 0700));
        *last = 0;
        pid_t child = MUST(fork());
        if (child == 0) {
            struct node node;
            struct stg_error err;
            int rc = start(&node, &err);
            keeps_copies = with_power;
            fault = KILL;
            calls_left = call;
            bool survived = rc == 0 && live(node.vault, last);
            while (calls_left == 0) /* another thread has met the fault, and is about to kill us */
                pause();
            _exit(!survived);
        }
        MUST(waitpid(child, &status, 0));
        if (status != 0 && !(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL))
            FAIL("call %d, after step %zu, gave wait status %#x", call, *last, (unsigned)status);
        if (with_power)
            cut_power();
        expect_recovery(*last, call);
    }
    assert_true(call > 100);
    munmap(last, sizeof *last);
}

static void a_kill_at_any_moment_loses_nothing_that_was_acknowledged(void **state)
{
    (void)state;
    sweep_kills(false);
}

static void a_power_cut_at_any_moment_loses_nothing_that_was_acknowledged(void **state)
{
    (void)state;
    sweep_kills(true);
}

static void sweep_failures(int code)
{
    int call = 1;
    for (bool survived = false; !survived; call++) {
        struct node node;
        size_t last;
        MUST(start(&node, &err));
        fault = code;
        calls_left = call;
        survived = live(node.vault, &last);
        calls_left = 0;
        const struct stg_drive *drive = &node.shelf.drives[0];
        if (code == ENOSPC && drive->failed && last > 0)
            FAIL("call %d took the drive out: %s", call, drive->failure.cause);
        stop(&node);
        expect_recovery(last, call);
    }
    assert_true(call > 100);
}

static void a_full_disk_at_any_moment_spares_the_drive_and_its_blobs(void **state)
{
    (void)state;
    sweep_failures(ENOSPC);
}

static void an_io_error_at_any_moment_is_never_acknowledged(void **state)
{
    (void)state;
    sweep_failures(EIO);
}

static void a_lost_journal_leaves_the_files_and_a_newer_one_is_refused(void **state)
{
    (void)state;
    struct node node;
    MUST(start(&node, &err));
    MUST(write_own(node.vault, &life[1], &err));
    stop(&node);
    struct path journal = scratch_path(OUTPUTS "/journal.db");
    MUST(unlink(scratch_path(OUTPUTS "/journal.db-wal").text));
    flip_byte(journal.text, 61); /* within user_version */
    MUST_FAIL(start(&node, &err), EPROTONOSUPPORT, "journal format");
    stop(&node);
    flip_byte(journal.text, 0);
    MUST(start(&node, &err));
    assert_non_null(strstr(node.shelf.drives[0].failure.remedy, "*.orphan"));
    stop(&node);
    MUST(unlink(journal.text));
    unlink(scratch_path(OUTPUTS "/journal.db-wal").text);
    for (int round = 0; round < 2; round++) {
        MUST(start(&node, &err));
        MUST(write_own(node.vault, &life[1], &err));
        stop(&node);
    }
    assert_int_equal(count_files(scratch_path(OUTPUTS).text), 4); /* the orphan is the fourth */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_kill_at_any_moment_loses_nothing_that_was_acknowledged),
        SCRATCH_TEST(a_power_cut_at_any_moment_loses_nothing_that_was_acknowledged),
        SCRATCH_TEST(a_full_disk_at_any_moment_spares_the_drive_and_its_blobs),
        SCRATCH_TEST(an_io_error_at_any_moment_is_never_acknowledged),
        SCRATCH_TEST(a_lost_journal_leaves_the_files_and_a_newer_one_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
