/* For LD_PRELOAD: a directory service that hangs, steered by files in the folder
 * $SHARDSTAGE_TEST_GATE. While NAME.hangs exists, a question about that user or group, or about the
 * group of that number, adds a line to it and waits. NAME.group gives the user one more gid. */
#include <dlfcn.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define REAL(function)                                                                             \
    __typeof__(function) *real;                                                                    \
    *(void **)&real = dlsym(RTLD_NEXT, #function)

static int open_file(const char *name, const char *kind, int flags, char path[static PATH_MAX])
{
    const char *folder = getenv("SHARDSTAGE_TEST_GATE");
    if (!folder || snprintf(path, PATH_MAX, "%s/%s.%s", folder, name, kind) >= PATH_MAX)
        return -1;
    return open(path, flags | O_CLOEXEC);
}

static void pass_gate(const char *name)
{
    char path[PATH_MAX];
    int fd = open_file(name, "hangs", O_WRONLY | O_APPEND, path);
    if (fd < 0)
        return;
    dprintf(fd, "asked\n");
    close(fd);
    while (access(path, F_OK) == 0)
        usleep(10000);
}

int getgrouplist(const char *user, gid_t group, gid_t *groups, int *ngroups)
{
    REAL(getgrouplist);
    pass_gate(user);
    int room = *ngroups;
    int rc = real(user, group, groups, ngroups);
    char path[PATH_MAX], text[16] = "";
    int fd = open_file(user, "group", O_RDONLY, path);
    if (fd < 0)
        return rc;
    if (rc >= 0 && rc < room && read(fd, text, sizeof text - 1) > 0) {
        groups[rc++] = (gid_t)strtoul(text, NULL, 10);
        *ngroups = rc;
    }
    close(fd);
    return rc;
}

int getpwnam_r(const char *name, struct passwd *resultbuf, char *buffer, size_t buflen,
               struct passwd **result)
{
    REAL(getpwnam_r);
    pass_gate(name);
    return real(name, resultbuf, buffer, buflen, result);
}

int getgrnam_r(const char *name, struct group *resultbuf, char *buffer, size_t buflen,
               struct group **result)
{
    REAL(getgrnam_r);
    pass_gate(name);
    return real(name, resultbuf, buffer, buflen, result);
}

int getgrgid_r(gid_t gid, struct group *resultbuf, char *buffer, size_t buflen,
               struct group **result)
{
    REAL(getgrgid_r);
    char number[16];
    snprintf(number, sizeof number, "%u", gid);
    pass_gate(number);
    return real(gid, resultbuf, buffer, buflen, result);
}
