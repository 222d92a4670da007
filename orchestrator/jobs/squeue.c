#include "jobs/squeue.h"

#include "shardstage/scope.h"
#include "shardstage/system.h"
#include "shardstage/text.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define TIMEOUT_MS 30000
#define POLL_MS 100
#define OUTPUT_BYTES_MAX (128 * STG_MIB)
#define REMEDY "check slurm.squeue and slurm.conf, and that slurmctld and munged run"

static int spawn(char *const *command, const char *slurm_conf, int out_fd, int error_fd, pid_t *pid)
{
    STG_AUTO_FREE char *conf = stg_format("SLURM_CONF=%s", slurm_conf);
    char *environment[] = { conf, "SLURM_TIME_FORMAT=%s", "PATH=/usr/bin:/bin", NULL };
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&files, out_fd, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, error_fd, STDERR_FILENO);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    int code = posix_spawnp(pid, command[0], &files, &attributes, command, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return -code;
}

static int read_output(int fd, const _Atomic bool *cancelled, char **text)
{
    int64_t deadline_ms = stg_now_ms() + TIMEOUT_MS;
    for (size_t size = 0, room = 0; !*cancelled && stg_now_ms() < deadline_ms;) {
        if (size == room && room >= OUTPUT_BYTES_MAX)
            return -EFBIG;
        if (size == room)
            *text = stg_resize(*text, (room = room ? 2 * room : 64 * STG_KIB) + 1, 1);
        if (poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, POLL_MS) <= 0)
            continue;
        ssize_t got = read(fd, *text + size, room - size);
        if (got < 0)
            return -errno;
        (*text)[size += got] = '\0';
        if (got == 0)
            return 0;
    }
    return -ETIMEDOUT;
}

int stg_squeue_run(const char *program, const char *slurm_conf, const char *format,
                   const _Atomic bool *cancelled, char **output, struct stg_error *err)
{
    /* Without --array, pending tasks that have ids of their own are folded into their array. */
    char *const command[] = { (char *)program, "--all",    "--array",      "--noheader",
                              "--states=all",  "--Format", (char *)format, NULL };
    int ends[2] = { -1, -1 };
    STG_AUTO_CLOSE int error_fd = memfd_create("squeue", MFD_CLOEXEC);
    int rc = error_fd < 0 || pipe2(ends, O_CLOEXEC) < 0 ? -errno : 0;
    STG_AUTO_CLOSE int fd = ends[0];
    pid_t pid = 0;
    if (rc == 0)
        rc = spawn(command, slurm_conf, ends[1], error_fd, &pid);
    stg_close_fdp(&ends[1]);
    if (rc < 0)
        return stg_fail(err, -rc, REMEDY, "cannot run %s: %m", program);

    STG_AUTO_FREE char *text = NULL;
    rc = read_output(fd, cancelled, &text);
    if (rc < 0)
        kill(pid, SIGKILL);
    int status = -1;
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    if (rc < 0)
        return stg_fail(err, -rc, REMEDY, "no answer from %s: %m", program);
    char complaint[256] = "";
    stg_pread_all(error_fd, complaint, sizeof complaint - 1, 0);
    if (status != 0)
        return stg_fail(err, EIO, REMEDY, "%s failed: %s", program, stg_trim(complaint));
    *output = STG_TAKE(text);
    return 0;
}
