/* read.c - fetching a range of a file on a pool thread.
 *
 * The thread reads into memory of its own and copies from there. A read from a dead NFS server
 * can then be abandoned: it no longer has the caller's buffer to write to when it returns. */
#include "directory/files.h"

#include "shardstage/system.h"
#include "shardstage/text.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>

#define CHUNK_BYTES (256 * STG_KIB)
#define OPEN_ATTEMPTS 3
#define CHECK_MOUNT "check that the file system is mounted on this host and its server is running"

struct reading {
    struct stg_gw_work work;
    char *root, *path, *etag;
    uint64_t offset;
    size_t length;
    _Atomic int64_t moved_ms;
    _Atomic bool started;
    int result;
    struct stg_error error;

    pthread_mutex_t lock;
    uint8_t *target; /* NULL once abandoned */

    /* Only for the loop's thread. */
    struct stg_gw_job *job;
    struct stg_gw_timer timer;
    int64_t timeout_ms;
};

static int changed(const struct reading *reading, const char *how, struct stg_error *err)
{
    return stg_fail(err, ESTALE,
                    "run `shardstage refresh` on the dataset to take up what the store holds now",
                    "cannot read %s: the file was %s after it was listed", reading->path, how);
}

static int explain(const struct reading *reading, int code, struct stg_error *err)
{
    bool absent = code == ENOENT || code == ENOTDIR;
    if (absent && access(reading->root, F_OK) < 0)
        return stg_fail(err, EHOSTUNREACH, CHECK_MOUNT,
                        "cannot read %s: the store's root %s is not there", reading->path,
                        reading->root);
    if (absent || code == ELOOP)
        return changed(reading, absent ? "deleted" : "replaced by a link", err);
    if (code == EACCES || code == EPERM)
        return stg_fail(err, EACCES, "let the daemon's user read it; NFS may treat root as nobody",
                        "cannot read %s: %m", reading->path);
    stg_error_set(err, code, CHECK_MOUNT, "cannot read %s: %m", reading->path);
    err->code = EIO;
    return -EIO;
}

/* The check_ and copy_ functions return a bare negative errno, or 1 if the file has changed. */
static int check_identity(const struct reading *reading, int fd)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return -errno;
    return !S_ISREG(status.st_mode) || strcmp(stg_dir_etag(&status).text, reading->etag) != 0;
}

static bool hand_over(struct reading *reading, size_t at, const uint8_t *chunk, size_t size)
{
    pthread_mutex_lock(&reading->lock);
    bool wanted = reading->target != NULL;
    if (wanted)
        memcpy(reading->target + at, chunk, size);
    pthread_mutex_unlock(&reading->lock);
    reading->moved_ms = stg_now_ms();
    return wanted;
}

static int copy_range(struct reading *reading, int fd)
{
    STG_AUTO_FREE uint8_t *chunk = malloc(STG_MIN(reading->length, CHUNK_BYTES));
    if (!chunk)
        return -ENOMEM;
    for (size_t at = 0; at < reading->length; at += CHUNK_BYTES) {
        size_t size = STG_MIN(reading->length - at, CHUNK_BYTES);
        ssize_t got = stg_pread_all(fd, chunk, size, reading->offset + at);
        if (got < 0 || (size_t)got < size)
            return got < 0 ? (int)got : 1;
        if (!hand_over(reading, at, chunk, size))
            return -ECANCELED;
    }
    return 0;
}

static int copy_file(struct reading *reading)
{
    /* O_NONBLOCK, because a FIFO put in the file's place would block the open. */
    STG_AUTO_CLOSE int fd = stg_dir_open(reading->path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return fd;
    int rc = check_identity(reading, fd);
    if (rc == 0)
        rc = copy_range(reading, fd);
    return rc == 0 ? check_identity(reading, fd) : rc;
}

static int check_root(const struct reading *reading, struct stg_error *err)
{
    if (stg_dir_within(reading->root, reading->path))
        return 0;
    STG_AUTO_FREE char *real = realpath(reading->root, NULL);
    if (!real)
        return explain(reading, errno, err);
    if (!stg_dir_within(real, reading->path))
        return stg_fail(err, EACCES, "check the store's root",
                        "cannot read %s: it is outside the store's root %s", reading->path,
                        reading->root);
    return 0;
}

static int read_file(struct reading *reading, struct stg_error *err)
{
    int rc = check_root(reading, err);
    if (rc < 0)
        return rc;
    /* The kernel's ESTALE is about an NFS handle. Opening again shows what became of the file. */
    rc = -ESTALE;
    for (int attempt = 0; attempt < OPEN_ATTEMPTS && rc == -ESTALE; attempt++)
        rc = copy_file(reading);
    if (rc < 0)
        return explain(reading, -rc, err);
    return rc > 0 ? changed(reading, "changed or replaced", err) : 0;
}

static void run(struct stg_gw_work *work)
{
    struct reading *reading = STG_GW_OWNER(work, struct reading, work);
    reading->moved_ms = stg_now_ms();
    reading->started = true;
    reading->result = read_file(reading, &reading->error);
}

static void ended(struct stg_gw_work *work)
{
    struct reading *reading = STG_GW_OWNER(work, struct reading, work);
    stg_gw_timer_clear(reading->job->loop, &reading->timer);
    stg_gw_job_end(reading->job, reading->result < 0 ? &reading->error : NULL);
}

static void discard(struct stg_gw_work *work)
{
    struct reading *reading = STG_GW_OWNER(work, struct reading, work);
    pthread_mutex_destroy(&reading->lock);
    free(reading->root);
    free(reading->path);
    free(reading->etag);
    free(reading);
}

void stg_dir_abandon(struct stg_gw_job *job)
{
    struct reading *reading = job->state;
    stg_gw_timer_clear(job->loop, &reading->timer);
    pthread_mutex_lock(&reading->lock);
    reading->target = NULL;
    pthread_mutex_unlock(&reading->lock);
    stg_gw_pool_abandon(stg_gw_loop_pool(job->loop), &reading->work);
}

static void watch(struct stg_gw_timer *timer)
{
    struct reading *reading = STG_GW_OWNER(timer, struct reading, timer);
    struct stg_gw_job *job = reading->job;
    int64_t moved_ms =
        reading->started ? reading->moved_ms : stg_gw_pool_moved_ms(stg_gw_loop_pool(job->loop));
    int64_t left_ms = moved_ms + reading->timeout_ms - stg_now_ms();
    if (left_ms > 0) {
        stg_gw_timer_set(job->loop, timer, left_ms);
        return;
    }
    struct stg_error err;
    stg_error_set(&err, EHOSTUNREACH, CHECK_MOUNT, "cannot read %s: no answer for %s",
                  reading->path, stg_duration_text(reading->timeout_ms).text);
    stg_dir_abandon(job);
    stg_gw_job_end(job, &err);
}

void stg_dir_fetch(struct stg_gw_job *job, const struct stg_gw_store *store)
{
    const struct stg_fetch *fetch = job->fetch;
    struct reading *reading = stg_alloc(1, sizeof *reading);
    *reading = (struct reading){
        .work = { .run = run, .ended = ended, .discard = discard },
        .root = stg_copy(store->settings->root),
        .path = stg_copy(fetch->object->url + strlen(STG_FILE_SCHEME)),
        .etag = stg_copy(fetch->object->etag),
        .offset = fetch->offset,
        .length = fetch->length,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .target = fetch->buffer,
        .job = job,
        .timer.fire = watch,
        .timeout_ms = store->settings->timeout_ms,
    };
    job->state = reading;
    if (stg_gw_pool_submit(stg_gw_loop_pool(job->loop), &reading->work)) {
        stg_gw_timer_set(job->loop, &reading->timer, reading->timeout_ms);
        return;
    }
    struct stg_error err;
    stg_error_set(&err, EIO, "raise the limit on threads", "cannot start a thread to read %s",
                  reading->path);
    discard(&reading->work);
    stg_gw_job_end(job, &err);
}
