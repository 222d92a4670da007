#include "shardstage/system.h"

#include "shardstage/scope.h"
#include "shardstage/text.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <time.h>

static int64_t clock_ms(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int64_t stg_now_ms(void)
{
    return clock_ms(CLOCK_MONOTONIC);
}

int64_t stg_wall_ms(void)
{
    return clock_ms(CLOCK_REALTIME);
}

void stg_sleep_ms(int64_t duration_ms)
{
    struct timespec span = { duration_ms / 1000, duration_ms % 1000 * 1000000 };
    nanosleep(&span, NULL);
}

void stg_random(void *out, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = getrandom((char *)out + done, size - done, 0);
        if (got < 0 && errno != EINTR)
            abort();
        done += got > 0 ? (size_t)got : 0;
    }
}

void stg_host_name(char out[static 64])
{
    char name[256] = "localhost";
    gethostname(name, sizeof name - 1);
    snprintf(out, 64, "%.*s", (int)STG_MIN(strcspn(name, "."), 63), name);
}

/* The mode holds whatever the umask, since others must reach sockets and mounts below. */
static int make_one_dir(const char *path, mode_t mode, struct stg_error *err)
{
    struct stat info;
    if (mkdir(path, mode) == 0 && chmod(path, mode) == 0)
        return 0;
    int code = errno;
    if (stat(path, &info) == 0 && S_ISDIR(info.st_mode))
        return 0;
    return stg_fail(err, code == EEXIST ? ENOTDIR : code, "choose a folder that you can write to",
                    "cannot create the folder %s: %m", path);
}

int stg_make_dirs(const char *path, mode_t mode, struct stg_error *err)
{
    STG_AUTO_FREE char *part = stg_copy(path);
    for (char *slash = part; *slash && (slash = strchr(slash + 1, '/'));) {
        if (slash[strspn(slash, "/")] == '\0')
            break;
        *slash = '\0';
        int rc = make_one_dir(part, 0755, err);
        if (rc < 0)
            return rc;
        *slash = '/';
    }
    return make_one_dir(path, mode, err);
}

static int remove_visited(const char *path, const struct stat *info, int type, struct FTW *where)
{
    (void)info, (void)type, (void)where;
    return remove(path) < 0 && errno != ENOENT ? -1 : 0;
}

int stg_remove_tree(const char *path, struct stg_error *err)
{
    if (nftw(path, remove_visited, 32, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) < 0 && errno != ENOENT)
        return stg_fail(err, errno, NULL, "cannot remove %s: %m", path);
    return 0;
}

int stg_read_file(const char *path, size_t max_bytes, char **data, size_t *size,
                  struct stg_error *err)
{
    STG_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return stg_fail(err, errno, "check the path and its permissions", "cannot open %s: %m",
                        path);
    STG_AUTO_FREE char *text = NULL;
    size_t used = 0;
    size_t room = 0;
    for (ssize_t got = -1; got != 0;) {
        if (used == room) {
            room = room * 2 + 4096;
            text = stg_resize(text, room + 1, 1);
        }
        got = read(fd, text + used, room - used);
        if (got < 0 && errno != EINTR)
            return stg_fail(err, errno, NULL, "cannot read %s: %m", path);
        used += got > 0 ? (size_t)got : 0;
        if (used > max_bytes)
            return stg_fail(err, E2BIG, "check that it is the right file", "%s is larger than %s",
                            path, stg_size_text(max_bytes).text);
    }
    text[used] = '\0';
    *data = STG_TAKE(text);
    if (size)
        *size = used;
    return 0;
}

static int sync_parent(const char *path)
{
    STG_AUTO_FREE char *copy = stg_copy(path);
    STG_AUTO_CLOSE int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 || fsync(fd) < 0 ? -errno : 0;
}

int stg_write_file(const char *path, const void *data, size_t size, mode_t mode,
                   struct stg_error *err)
{
    STG_AUTO_FREE char *temporary = stg_format("%s.XXXXXX", path);
    STG_AUTO_CLOSE int fd = mkostemp(temporary, O_CLOEXEC);
    int rc = fd < 0 ? -errno : stg_write_all(fd, data, size);
    if (rc == 0 && (fchmod(fd, mode) < 0 || fsync(fd) < 0 || rename(temporary, path) < 0))
        rc = -errno;
    if (rc < 0 && fd >= 0)
        unlink(temporary);
    if (rc == 0)
        rc = sync_parent(path);
    if (rc < 0)
        return stg_fail(err, -rc, "check the folder's permissions and free space",
                        "cannot write %s: %m", path);
    return 0;
}

int stg_rename_durably(const char *from, const char *to, struct stg_error *err)
{
    int rc = rename(from, to) < 0 ? -errno : sync_parent(to);
    return rc < 0 ? stg_fail(err, -rc, "check that folder", "cannot write %s: %m", to) : 0;
}

int stg_unlink_durably(const char *path, struct stg_error *err)
{
    int rc = unlink(path) < 0 ? -errno : sync_parent(path);
    return rc < 0 ? stg_fail(err, -rc, "check that folder", "cannot delete %s: %m", path) : 0;
}

int stg_write_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t put = write(fd, (const char *)data + done, size - done);
        if (put < 0 && errno != EINTR)
            return -errno;
        done += put > 0 ? (size_t)put : 0;
    }
    return 0;
}

int stg_pwrite_all(int fd, const void *data, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t put = pwrite(fd, (const char *)data + done, size - done, (off_t)(offset + done));
        if (put < 0 && errno != EINTR)
            return -errno;
        done += put > 0 ? (size_t)put : 0;
    }
    return 0;
}

ssize_t stg_pread_all(int fd, void *data, size_t size, uint64_t offset)
{
    size_t done = 0;
    while (done < size) {
        ssize_t got = pread(fd, (char *)data + done, size - done, (off_t)(offset + done));
        if (got == 0)
            break;
        if (got < 0 && errno != EINTR)
            return -errno;
        done += got > 0 ? (size_t)got : 0;
    }
    return (ssize_t)done;
}
