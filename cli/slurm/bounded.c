#include "slurm/bounded.h"

#include "local/process.h"

#include "shardstage/scope.h"
#include "shardstage/system.h"
#include "shardstage/text.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#define OUTPUT_BYTES_MAX (64 * STG_MIB)
#define READ_BYTES 65536

/* As fork, but the child's standard output is a pipe that the parent reads from *from_child. */
static pid_t fork_piped(int *from_child)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    signal(SIGCHLD, SIG_DFL);
    pid_t child = fork();
    if (child == 0) {
        int nothing = open("/dev/null", O_RDWR);
        cli_process_keep_only((int[]){ nothing, ends[1], nothing }, 3);
        return 0;
    }
    close(ends[1]);
    *from_child = ends[0];
    return child;
}

static char *read_until(int fd, int64_t deadline_ms)
{
    STG_AUTO_FREE char *text = NULL;
    for (size_t size = 0; size < OUTPUT_BYTES_MAX;) {
        int64_t left_ms = deadline_ms - stg_now_ms();
        int ready = poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, (int)STG_MAX(left_ms, 0));
        if (ready < 0 && errno == EINTR)
            continue;
        text = stg_resize(text, size + READ_BYTES + 1, 1);
        ssize_t got = ready > 0 ? read(fd, text + size, READ_BYTES) : -1;
        if (got < 0)
            break;
        size += (size_t)got;
        text[size] = '\0';
        if (got == 0)
            return STG_TAKE(text);
    }
    return NULL;
}

/* A child that is past its deadline is not waited for: the kernel may not let it die. */
static char *collect(pid_t child, int fd, int64_t timeout_ms)
{
    int64_t deadline_ms = stg_now_ms() + timeout_ms;
    STG_AUTO_FREE char *text = read_until(fd, deadline_ms);
    int status = 0;
    while (waitpid(child, &status, WNOHANG) == 0) {
        if (!text || stg_now_ms() > deadline_ms + 50) {
            kill(child, SIGKILL);
            return NULL;
        }
        stg_sleep_ms(1);
    }
    return status == 0 ? STG_TAKE(text) : NULL;
}

json_t *cli_bounded(json_t *(*work)(const void *context), const void *context, int64_t timeout_ms)
{
    STG_AUTO_CLOSE int fd = -1;
    pid_t child = fork_piped(&fd);
    if (child == 0) {
        char *text = json_dumps(work(context), JSON_COMPACT);
        _exit(!text || dprintf(STDOUT_FILENO, "%s", text) < 0);
    }
    STG_AUTO_FREE char *text = child < 0 ? NULL : collect(child, fd, timeout_ms);
    return text ? json_loads(text, 0, NULL) : NULL;
}

char *cli_bounded_program(const char *const *words, int64_t timeout_ms)
{
    STG_AUTO_CLOSE int fd = -1;
    pid_t child = fork_piped(&fd);
    if (child == 0) {
        execvp(words[0], (char *const *)words);
        _exit(127);
    }
    return child < 0 ? NULL : collect(child, fd, timeout_ms);
}
