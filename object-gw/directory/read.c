/* read.c - fetching a range of a file, on a pool thread: a dead NFS server may never answer. */
#include "directory/files.h"

#include "reading.h"
#include "shardstage/system.h"
#include "shardstage/text.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#define CHUNK_BYTES (256 * STG_KIB)
#define OPEN_ATTEMPTS 3
#define CHECK_MOUNT "check that the file system is mounted on this host and its server is running"

static const char *path_of(const struct stg_gw_reading *reading)
{
    return reading->url + strlen(STG_FILE_SCHEME);
}

static const char *root_of(const struct stg_gw_reading *reading)
{
    return reading->store->settings->root;
}

static int changed(const struct stg_gw_reading *reading, const char *how, struct stg_error *err)
{
    return stg_fail(err, ESTALE,
                    "run `shardstage refresh` on the dataset to take up what the store holds now",
                    "cannot read %s: the file was %s after it was listed", path_of(reading), how);
}

static int explain(const struct stg_gw_reading *reading, int code, struct stg_error *err)
{
    bool absent = code == ENOENT || code == ENOTDIR;
    if (absent && access(root_of(reading), F_OK) < 0)
        return stg_fail(err, EHOSTUNREACH, CHECK_MOUNT,
                        "cannot read %s: the store's root %s is not there", path_of(reading),
                        root_of(reading));
    if (absent || code == ELOOP)
        return changed(reading, absent ? "deleted" : "replaced by a link", err);
    if (code == EACCES || code == EPERM)
        return stg_fail(err, EACCES, "let the daemon's user read it; NFS may treat root as nobody",
                        "cannot read %s: %m", path_of(reading));
    stg_error_set(err, code, CHECK_MOUNT, "cannot read %s: %m", path_of(reading));
    err->code = EIO;
    return -EIO;
}

/* The check_ and copy_ functions return a bare negative errno, or 1 if the file has changed. */
static int check_identity(const struct stg_gw_reading *reading, int fd)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return -errno;
    return !S_ISREG(status.st_mode) || strcmp(stg_dir_etag(&status).text, reading->etag) != 0;
}

static int copy_range(struct stg_gw_reading *reading, int fd)
{
    STG_AUTO_FREE uint8_t *chunk = malloc(STG_MIN(reading->length, CHUNK_BYTES));
    if (!chunk)
        return -ENOMEM;
    for (size_t at = 0; at < reading->length; at += CHUNK_BYTES) {
        size_t size = STG_MIN(reading->length - at, CHUNK_BYTES);
        ssize_t got = stg_pread_all(fd, chunk, size, reading->offset + at);
        if (got < 0 || (size_t)got < size)
            return got < 0 ? (int)got : 1;
        if (!stg_gw_reading_deliver(reading, at, chunk, size))
            return -ECANCELED;
    }
    return 0;
}

static int copy_file(struct stg_gw_reading *reading)
{
    /* O_NONBLOCK, because a FIFO put in the file's place would block the open. */
    STG_AUTO_CLOSE int fd = stg_dir_open(path_of(reading), O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return fd;
    int rc = check_identity(reading, fd);
    if (rc == 0)
        rc = copy_range(reading, fd);
    return rc == 0 ? check_identity(reading, fd) : rc;
}

static int check_root(const struct stg_gw_reading *reading, struct stg_error *err)
{
    if (stg_dir_within(root_of(reading), path_of(reading)))
        return 0;
    STG_AUTO_FREE char *real = realpath(root_of(reading), NULL);
    if (!real)
        return explain(reading, errno, err);
    if (!stg_dir_within(real, path_of(reading)))
        return stg_fail(err, EACCES, "check the store's root",
                        "cannot read %s: it is outside the store's root %s", path_of(reading),
                        root_of(reading));
    return 0;
}

static int read_file(struct stg_gw_reading *reading, struct stg_error *err)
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

void stg_dir_fetch(struct stg_gw_job *job, const struct stg_gw_store *store)
{
    static const struct stg_gw_reader reader = { .read = read_file, .remedy = CHECK_MOUNT };
    stg_gw_reading_start(job, store, &reader);
}
