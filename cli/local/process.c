#include "local/process.h"

#include "output.h"
#include "paths.h"

#include "shardstage/daemon.h"
#include "shardstage/system.h"
#include "shardstage/text.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum {
    READY_FD = 3,
    START_TIMEOUT_MS = 120000, /* a node may have a large index to read */
    START_QUIET_MS = 5000,
    STOP_TIMEOUT_MS = 10000,
    KILL_TIMEOUT_MS = 10000,
    POLL_MS = 10,
};

void cli_process_keep_only(const int *fds, int count)
{
    int moved[READY_FD + 1];
    for (int i = 0; i < count; i++)
        moved[i] = fcntl(fds[i], F_DUPFD, count);
    for (int i = 0; i < count; i++)
        dup2(moved[i], i);
    closefrom(count);
}

static char *find_program(const char *program, struct stg_error *err)
{
    STG_AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    if (!self) {
        stg_error_set(err, EIO, "mount /proc", "cannot find where shardstage is installed");
        return NULL;
    }
    STG_AUTO_FREE char *folder = cli_path_parent(self);
    return cli_path_join(folder, program);
}

static void reset_signals(void)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    for (int number = 1; number < SIGRTMIN; number++)
        signal(number, SIG_DFL);
}

_Noreturn static void become_daemon(const char *path, const struct cli_launch *launch, int log_fd,
                                    int ready_fd)
{
    setsid();
    reset_signals();
    cli_process_keep_only((int[]){ open("/dev/null", O_RDONLY), log_fd, log_fd, ready_fd },
                          READY_FD + 1);
    if (chdir("/") == 0)
        execl(path, path, "--config", launch->config, "--name", launch->name, "--pid-file",
              launch->pid_file, "--ready-fd", "3", (char *)NULL);
    struct stg_error err = { 0 };
    stg_error_set(&err, errno, "the daemons belong in the same folder as shardstage",
                  "cannot run %s: %m", path);
    err.code = ENOEXEC;
    stg_write_all(READY_FD, &err, sizeof err);
    _exit(127);
}

static bool wait_readable(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, timeout_ms) > 0;
}

static bool reap(pid_t child, int timeout_ms)
{
    int64_t deadline_ms = stg_now_ms() + timeout_ms;
    while (waitpid(child, NULL, WNOHANG) == 0) {
        if (stg_now_ms() > deadline_ms)
            return false;
        stg_sleep_ms(POLL_MS);
    }
    return true;
}

static int await_ready(const struct cli_launch *launch, pid_t child, int ready_fd,
                       struct stg_error *err)
{
    if (!wait_readable(ready_fd, START_QUIET_MS))
        cli_note("waiting for %s to start; its log is %s", launch->program, launch->log_file);
    bool answered = wait_readable(ready_fd, START_TIMEOUT_MS);
    bool reported = answered && read(ready_fd, err, sizeof *err) == sizeof *err;
    if (reported && err->code == 0)
        return 0;
    if (!reap(child, reported ? STOP_TIMEOUT_MS : 0)) {
        kill(child, SIGKILL);
        reap(child, KILL_TIMEOUT_MS);
    }
    if (reported)
        return -err->code;
    stg_error_set(err, answered ? EIO : ETIMEDOUT, NULL, "%s %s", launch->program,
                  answered ? "ended before it was ready" : "did not start in time");
    return stg_error_advise(err, "see %s", launch->log_file);
}

int cli_process_start(const struct cli_launch *launch, struct stg_error *err)
{
    STG_AUTO_FREE char *path = find_program(launch->program, err);
    if (!path)
        return -EIO;
    STG_AUTO_CLOSE int log_fd =
        open(launch->log_file, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (log_fd < 0)
        return stg_fail(err, errno, NULL, "cannot open %s: %m", launch->log_file);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return stg_fail(err, errno, NULL, "cannot start %s: %m", launch->program);
    STG_AUTO_CLOSE int ready_fd = ends[0];
    pid_t child = fork();
    if (child == 0)
        become_daemon(path, launch, log_fd, ends[1]);
    int rc = child < 0 ? stg_fail(err, errno, NULL, "cannot start %s: %m", launch->program) : 0;
    close(ends[1]);
    return rc < 0 ? rc : await_ready(launch, child, ready_fd, err);
}

/* A dying process drops the lock on its pid file before its other files, so where the kernel has
 * pidfds, wait for the exit itself. */
static bool await_exit(const char *pid_file, pid_t pid, int pid_fd, int timeout_ms)
{
    if (pid_fd >= 0)
        return wait_readable(pid_fd, timeout_ms);
    int64_t deadline_ms = stg_now_ms() + timeout_ms;
    while (stg_daemon_pid(pid_file) == pid && stg_now_ms() < deadline_ms)
        stg_sleep_ms(POLL_MS);
    return stg_daemon_pid(pid_file) != pid;
}

int cli_process_stop(const char *pid_file, bool force, struct stg_error *err)
{
    pid_t pid = stg_daemon_pid(pid_file);
    if (pid <= 0)
        return 0;
    STG_AUTO_CLOSE int pid_fd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (kill(pid, force ? SIGKILL : SIGTERM) < 0 && errno != ESRCH)
        return stg_fail(err, errno, "run this as the user who ran `shardstage up`",
                        "cannot stop process %d of %s: %m", pid, pid_file);
    kill(pid, SIGCONT); /* a suspended process would never see the request */
    if (await_exit(pid_file, pid, pid_fd, STOP_TIMEOUT_MS))
        return 1;
    kill(pid, SIGKILL);
    if (await_exit(pid_file, pid, pid_fd, KILL_TIMEOUT_MS))
        return 1;
    return stg_fail(err, ETIMEDOUT, "it may be stuck on a disk; see dmesg",
                    "process %d of %s outlived SIGKILL", pid, pid_file);
}

bool cli_process_suspended(pid_t pid)
{
    STG_AUTO_FREE char *path = stg_format("/proc/%d/status", pid);
    STG_AUTO_FREE char *status = NULL;
    size_t size;
    struct stg_error ignored;
    return stg_read_file(path, STG_MIB, &status, &size, &ignored) == 0 &&
           strstr(status, "\nState:\tT");
}
