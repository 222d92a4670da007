#include "mountpoint.h"

#include "shardstage/log.h"
#include "shardstage/system.h"
#include "shardstage/threads.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#define FUSE_MAGIC 0x65735546
#define ANSWER_TIMEOUT_S 3
#define STACKED_MOUNTS_MAX 16
#define READ_AHEAD_KB "4096"

enum state { FREE, DEAD, LIVE };

/* Asks the kernel alone, never the daemon behind the mount. */
static bool peek(const char *path, struct statx *out)
{
    return statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, 0, out) == 0;
}

dev_t stg_mountpoint_device(const char *path)
{
    struct statx status;
    return peek(path, &status) ? makedev(status.stx_dev_major, status.stx_dev_minor) : 0;
}

static void *examine(void *argument)
{
    STG_AUTO_FREE char *path = argument;
    struct statfs status;
    struct statx place;
    if (statfs(path, &status) < 0)
        return (void *)(intptr_t)(errno == ENOTCONN || errno == ECONNABORTED ? DEAD : FREE);
    bool mounted = status.f_type == FUSE_MAGIC && peek(path, &place) &&
                   place.stx_attributes & STATX_ATTR_MOUNT_ROOT;
    return (void *)(intptr_t)(mounted ? LIVE : FREE);
}

/* A frozen daemon would hold statfs for ever, so a thread that can be left behind calls it. */
static int find_state(const char *path, struct stg_error *err)
{
    pthread_t thread;
    int rc = stg_spawn(&thread, "examine", examine, stg_copy(path), err);
    if (rc < 0)
        return rc;
    void *state;
    const struct timespec until = { .tv_sec = stg_wall_ms() / 1000 + ANSWER_TIMEOUT_S };
    if (pthread_timedjoin_np(thread, &state, &until) == 0)
        return (int)(intptr_t)state;
    pthread_detach(thread);
    return LIVE;
}

static bool detach(const char *path)
{
    if (umount2(path, MNT_DETACH) == 0)
        return true;
    char *const command[] = { "fusermount3", "-u", "-z", "--", (char *)path, NULL };
    pid_t child;
    int status;
    return posix_spawnp(&child, command[0], NULL, NULL, command, environ) == 0 &&
           waitpid(child, &status, 0) == child && status == 0;
}

static int clear(const char *path, struct stg_error *err)
{
    int state = find_state(path, err);
    for (int i = 0; state == DEAD && i < STACKED_MOUNTS_MAX && detach(path); i++) {
        stg_log(STG_LOG_INFO, "cleared a dead mount at %s", path);
        state = find_state(path, err);
    }
    if (state == DEAD)
        return stg_fail(err, EPERM, "have its owner run fusermount3 -uz on it",
                        "cannot clear the dead mount at %s", path);
    if (state == LIVE)
        return stg_fail(err, EBUSY, "stop what serves it, or choose another view.mount",
                        "%s is already mounted", path);
    return state;
}

static int check_device(struct stg_error *err)
{
    STG_AUTO_CLOSE int fd = open("/dev/fuse", O_RDWR | O_CLOEXEC);
    if (fd >= 0)
        return 0;
    const char *remedy = errno == EACCES
                             ? "ask the administrator to give /dev/fuse its usual mode, 0666"
                             : "run `modprobe fuse`; start a container with --device /dev/fuse "
                               "--cap-add SYS_ADMIN";
    stg_error_set(err, errno, remedy, "FUSE is not available: cannot open /dev/fuse: %m");
    err->code = ENODEV;
    return -ENODEV;
}

int stg_mountpoint_prepare(const char *path, struct stg_error *err)
{
    int rc = clear(path, err);
    if (rc == 0)
        rc = check_device(err);
    if (rc < 0)
        return rc;
    if (stg_make_dirs(path, 0755, err) < 0)
        return stg_error_advise(err, "choose another view.mount");
    if (geteuid() != 0 && access(path, W_OK) < 0)
        return stg_fail(err, errno, "choose a view.mount that you own", "cannot mount on %s: %m",
                        path);
    return 0;
}

void stg_mountpoint_detach(const char *path, dev_t device)
{
    if (stg_mountpoint_device(path) == device)
        detach(path);
}

/* The number of a device that is gone can be another's by now, hence the look at its state. */
void stg_mountpoint_clear_dead(const char *path, dev_t device)
{
    struct stg_error ignored;
    if (stg_mountpoint_device(path) == device && find_state(path, &ignored) == DEAD)
        detach(path);
}

void stg_mountpoint_abort(const char *path, dev_t device)
{
    if (stg_mountpoint_device(path) == device && umount2(path, MNT_FORCE | MNT_DETACH) == 0)
        return;
    STG_AUTO_FREE char *control = stg_format("/sys/fs/fuse/connections/%u/abort", minor(device));
    STG_AUTO_CLOSE int fd = open(control, O_WRONLY | O_CLOEXEC);
    if (fd >= 0)
        stg_write_all(fd, "1", 1);
}

int stg_mountpoint_set_read_only(const char *path, dev_t device, bool read_only)
{
    if (stg_mountpoint_device(path) != device)
        return -ENODEV;
    STG_AUTO_CLOSE int fd = fspick(AT_FDCWD, path, FSPICK_CLOEXEC);
    if (fd < 0 || fsconfig(fd, FSCONFIG_SET_FLAG, read_only ? "ro" : "rw", NULL, 0) < 0 ||
        fsconfig(fd, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0) < 0)
        return -errno;
    return 0;
}

void stg_mountpoint_raise_read_ahead(dev_t device)
{
    char path[64];
    snprintf(path, sizeof path, "/sys/class/bdi/%u:%u/read_ahead_kb", major(device), minor(device));
    STG_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd >= 0)
        stg_write_all(fd, READ_AHEAD_KB, strlen(READ_AHEAD_KB));
}
