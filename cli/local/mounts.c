#include "local/mounts.h"

#include "local/process.h"
#include "paths.h"

#include "shardstage/scope.h"
#include "shardstage/system.h"
#include "shardstage/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <mntent.h>
#include <signal.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/statfs.h>
#include <sys/wait.h>

enum { CHILD_TIMEOUT_MS = 5000, POLL_MS = 2, STACKED_MAX = 16 };

bool cli_mount_present(const char *path)
{
    struct stg_error ignored;
    STG_AUTO_FREE char *real = cli_path_resolve(path, &ignored);
    FILE *table = real ? setmntent("/proc/self/mounts", "re") : NULL;
    if (!table)
        return false;
    bool found = false;
    struct mntent entry;
    char strings[5 * PATH_MAX];
    while (getmntent_r(table, &entry, strings, sizeof strings))
        if (strcmp(entry.mnt_dir, real) == 0) /* the last one covers the others */
            found = stg_starts_with(entry.mnt_type, "fuse");
    endmntent(table);
    return found;
}

/* Returns what work returns, or -1 at the deadline. The child holds none of our descriptors, so
 * even if the kernel won't let it die, nobody waits for it. */
static int in_child(int (*work)(const char *path), const char *path)
{
    signal(SIGCHLD, SIG_DFL);
    pid_t child = fork();
    if (child == 0) {
        int nothing = open("/dev/null", O_RDWR);
        cli_process_keep_only((int[]){ nothing, nothing, nothing }, 3);
        _exit(work(path));
    }
    if (child < 0)
        return -1;
    int status = 0;
    for (int64_t deadline_ms = stg_now_ms() + CHILD_TIMEOUT_MS; stg_now_ms() < deadline_ms;) {
        if (waitpid(child, &status, WNOHANG) == child)
            return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
        stg_sleep_ms(POLL_MS);
    }
    kill(child, SIGKILL);
    return -1;
}

/* The kernel never answers statfs from its caches. */
static int ask_file_system(const char *path)
{
    struct statfs status;
    return statfs(path, &status) < 0 ? errno : 0;
}

enum cli_mount_state cli_mount_probe(const char *path)
{
    if (!cli_mount_present(path))
        return CLI_MOUNT_ABSENT;
    int code = in_child(ask_file_system, path);
    if (code == ENOTCONN || code == ECONNABORTED)
        return CLI_MOUNT_DEAD;
    return code < 0 ? CLI_MOUNT_SILENT : CLI_MOUNT_ANSWERS;
}

static int detach(const char *path)
{
    if (umount2(path, MNT_DETACH) == 0)
        return 0;
    execlp("fusermount3", "fusermount3", "-u", "-z", path, (char *)NULL);
    return 1;
}

int cli_mount_clear(const char *path, struct stg_error *err)
{
    for (int i = 0; cli_mount_probe(path) == CLI_MOUNT_DEAD; i++) {
        if (i == STACKED_MAX || (in_child(detach, path) != 0 && cli_mount_present(path))) {
            stg_error_set(err, EIO, NULL, "cannot clear the dead mount at %s", path);
            return stg_error_advise(err, "as root, run `umount -l %s`", path);
        }
    }
    return 0;
}
