#include "shardstage/subprocess.h"

#include "shardstage/scope.h"
#include "shardstage/system.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define POLL_MS 20
#define READ_BYTES 65536

static int spawn(const struct stg_subprocess *subprocess, int out_fd, int error_fd, pid_t *pid)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, out_fd, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, error_fd, STDERR_FILENO);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
#if __GLIBC_PREREQ(2, 34) /* libcurl's sockets are not close-on-exec */
    posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
#endif
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSID);
    int code = posix_spawnp(pid, subprocess->command[0], &files, &attributes, subprocess->command,
                            subprocess->environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return -code;
}

/* Returns the number of bytes read. */
static ssize_t read_some(struct stg_subprocess *subprocess, int fd, size_t *room)
{
    if (*room - subprocess->output_bytes < READ_BYTES) {
        *room *= 2;
        subprocess->output = stg_resize(subprocess->output, *room + 1, 1);
    }
    ssize_t got =
        TEMP_FAILURE_RETRY(read(fd, subprocess->output + subprocess->output_bytes, READ_BYTES));
    if (got < 0)
        return -errno;
    subprocess->output[subprocess->output_bytes += got] = '\0';
    return subprocess->output_bytes > subprocess->output_bytes_max ? -EFBIG : got;
}

/* It leaves the child to be reaped, so that the id of its process group stays taken. */
static bool has_ended(pid_t pid)
{
    siginfo_t info = { 0 };
    return waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) < 0 || info.si_pid != 0;
}

/* The end of the output is not awaited: an agent that the program started may hold the pipe. */
static int collect(struct stg_subprocess *subprocess, pid_t pid, int fd)
{
    int64_t deadline_ms = stg_now_ms() + subprocess->timeout_ms;
    size_t room = READ_BYTES;
    subprocess->output = stg_alloc(room + 1, 1);
    while (!*subprocess->cancelled && stg_now_ms() < deadline_ms) {
        bool ended = has_ended(pid);
        struct pollfd readable = { .fd = fd, .events = POLLIN };
        int ready = poll(&readable, 1, ended ? 0 : fd < 0 ? POLL_MS / 10 : POLL_MS);
        if (ready == 0 && ended)
            return 0;
        ssize_t got = ready > 0 ? read_some(subprocess, fd, &room) : 1;
        if (got < 0)
            return (int)got;
        if (got == 0)
            fd = -1;
    }
    return -ETIMEDOUT;
}

int stg_subprocess_run(struct stg_subprocess *subprocess)
{
    int ends[2] = { -1, -1 };
    STG_AUTO_CLOSE int error_fd = memfd_create("stderr", MFD_CLOEXEC);
    int rc = error_fd < 0 || pipe2(ends, O_CLOEXEC) < 0 ? -errno : 0;
    STG_AUTO_CLOSE int fd = ends[0];
    pid_t pid = 0;
    if (rc == 0)
        rc = spawn(subprocess, ends[1], error_fd, &pid);
    stg_close_fdp(&ends[1]);
    if (rc < 0)
        return rc;
    rc = collect(subprocess, pid, fd);
    if (rc < 0)
        kill(-pid, SIGKILL);
    subprocess->status = -1;
    TEMP_FAILURE_RETRY(waitpid(pid, &subprocess->status, 0));
    stg_pread_all(error_fd, subprocess->complaint, sizeof subprocess->complaint - 1, 0);
    return rc;
}
