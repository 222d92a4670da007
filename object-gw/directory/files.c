#include "directory/files.h"

#include "reading.h"
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

static int describe(const struct stg_config *config, const struct stg_store_config *store,
                    char **text, struct stg_error *err)
{
    (void)config, (void)err;
    *text = stg_format("the files below %s", store->root);
    return 0;
}

const struct stg_gw_backend stg_directory_backend = {
    .scheme = STG_FILE_SCHEME,
    .has_folders = true,
    .describe = describe,
    .fetch = stg_dir_fetch,
    .abandon = stg_gw_reading_abandon,
    .list = stg_dir_list,
    .stat = stg_dir_stat,
};

struct stg_dir_etag stg_dir_etag(const struct stat *status)
{
    struct stg_dir_etag etag;
    (void)snprintf(etag.text, sizeof etag.text, "%" PRId64 "-%" PRId64 ".%09ld",
                   (int64_t)status->st_size, (int64_t)status->st_mtim.tv_sec,
                   status->st_mtim.tv_nsec);
    return etag;
}

bool stg_dir_within(const char *folder, const char *path)
{
    size_t size = strlen(folder);
    while (size > 0 && folder[size - 1] == '/')
        size--;
    return strncmp(folder, path, size) == 0 && (path[size] == '/' || path[size] == '\0');
}

static bool climbs(const char *path)
{
    for (const char *at = path; (at = strstr(at, "/..")); at++)
        if (at[3] == '/' || at[3] == '\0')
            return true;
    return path[0] != '/';
}

/* With O_PATH, O_NOFOLLOW opens a link itself instead of failing. */
static int open_component(int folder_fd, const char *name, int flags)
{
    struct stat status;
    STG_AUTO_CLOSE int fd = openat(folder_fd, name, flags | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return -errno;
    return S_ISLNK(status.st_mode) ? -ELOOP : stg_take_fd(&fd);
}

int stg_dir_open_stepwise(const char *path, int flags)
{
    if (climbs(path))
        return -EINVAL;
    STG_AUTO_FREE char *copy = stg_copy(path);
    char *rest = copy + 1;
    int fd = open_component(AT_FDCWD, "/", O_PATH);
    while (rest && fd >= 0) {
        const char *name = strsep(&rest, "/");
        int next = open_component(fd, *name ? name : ".", rest ? O_PATH : flags);
        close(fd);
        fd = next;
    }
    return fd;
}

int stg_dir_open(const char *path, int flags)
{
    if (climbs(path))
        return -EINVAL;
    struct open_how how = { .flags = (unsigned)(flags | O_CLOEXEC),
                            .resolve = RESOLVE_NO_SYMLINKS };
    long fd = syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
    if (fd >= 0)
        return (int)fd;
    return errno == ENOSYS || errno == EPERM ? stg_dir_open_stepwise(path, flags) : -errno;
}
