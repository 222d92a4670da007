#include "supervisor/supervisor.h"

#include "shardstage/daemon.h"
#include "shardstage/system.h"
#include "shardstage/threads.h"
#include "supervisor/succession.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/auxv.h>
#include <sys/eventfd.h>

#define TICK_MS 100

enum wish { STOP = 1, RELOAD = 2, UPGRADE = 4 };

/* One thread runs the succession. The main thread, which gets the signals, passes wishes to it. */
static struct supervisor {
    struct stg_succession succession;
    struct stg_keep keep;
    pthread_t thread;
    int wake_fd;
    _Atomic unsigned wishes;
    struct stg_config *_Atomic reloaded;
    sem_t started;
    struct stg_error outcome; /* of the first worker's start */
} supervisor;

static void wish(enum wish what)
{
    supervisor.wishes |= what;
    eventfd_write(supervisor.wake_fd, 1);
}

static unsigned await_wishes(void)
{
    const struct stg_succession *succession = &supervisor.succession;
    struct pollfd fds[] = {
        { .fd = supervisor.wake_fd, .events = POLLIN },
        { .fd = succession->worker.report_fd, .events = POLLIN },
        { .fd = succession->refusing ? succession->connection.fd : -1, .events = POLLIN },
    };
    int64_t due_ms = succession->worker.pid ? TICK_MS : succession->restart_ms - stg_now_ms();
    eventfd_t count;
    if (poll(fds, STG_COUNT(fds), (int)STG_MIN(STG_MAX(due_ms, 0), TICK_MS)) > 0 && fds[0].revents)
        eventfd_read(supervisor.wake_fd, &count);
    return atomic_exchange(&supervisor.wishes, 0);
}

static void pass_reload_on(struct stg_succession *succession)
{
    struct stg_config *config = atomic_exchange(&supervisor.reloaded, NULL);
    if (config) {
        stg_config_release(succession->config);
        succession->config = config;
    }
    if (succession->worker.pid)
        kill(succession->worker.pid, SIGHUP);
}

static void *run(void *unused)
{
    (void)unused;
    struct stg_succession *succession = &supervisor.succession;
    int rc = stg_succession_begin(succession, &supervisor.outcome);
    sem_post(&supervisor.started);
    for (unsigned wishes; rc == 0 && !((wishes = await_wishes()) & STOP);) {
        if (wishes & RELOAD)
            pass_reload_on(succession);
        succession->upgrade_wanted |= (wishes & UPGRADE) != 0;
        if (!stg_succession_step(succession)) {
            stg_daemon_quit(succession->exit_status);
            return NULL;
        }
    }
    stg_succession_end(succession);
    if (succession->exit_status)
        stg_daemon_quit(succession->exit_status);
    return NULL;
}

static void release(void)
{
    struct stg_succession *succession = &supervisor.succession;
    stg_connection_close(&succession->connection);
    stg_keep_stop(&supervisor.keep);
    if (succession->board)
        stg_shared_unmap(&succession->mapping);
    stg_config_release(succession->config);
    stg_config_release(supervisor.reloaded);
}

static int assemble(const struct stg_config *config, struct stg_error *err)
{
    struct stg_succession *succession = &supervisor.succession;
    succession->config = stg_config_hold(config);
    succession->keep = &supervisor.keep;
    succession->may_resend = config->view.resend;
    succession->program_fd = open("/proc/self/exe", O_PATH | O_CLOEXEC);
    if (succession->program_fd < 0)
        return stg_fail(err, errno, "mount /proc", "cannot find this program: %m");
    if ((supervisor.wake_fd = eventfd(0, EFD_CLOEXEC)) < 0)
        return stg_fail(err, errno, NULL, "cannot start the supervisor: %m");
    if (stg_board_map(-1, &succession->mapping, err) < 0)
        return -err->code;
    struct stg_board *board = succession->board = succession->mapping.memory;
    if (stg_keep_start(&supervisor.keep, board, err) < 0 ||
        stg_connection_open(&succession->connection, config->view.mount, err) < 0)
        return -err->code;
    board->device = succession->connection.device;
    board->mounted_ms = stg_wall_ms();
    board->timeout_ms = config->view.request_timeout_ms;
    sem_init(&supervisor.started, 0, 0);
    if (stg_spawn(&supervisor.thread, "succession", run, NULL, err) < 0)
        return -err->code;
    TEMP_FAILURE_RETRY(sem_wait(&supervisor.started));
    if (supervisor.outcome.code == 0)
        return 0;
    pthread_join(supervisor.thread, NULL);
    *err = supervisor.outcome;
    return -err->code;
}

static int start(const struct stg_config *config, const struct stg_key *key, void **state,
                 struct stg_error *err)
{
    (void)key, (void)state;
    signal(SIGCHLD, SIG_DFL);
    int rc = assemble(config, err);
    if (rc < 0)
        release();
    return rc;
}

static void reload(void *state, const struct stg_config *config)
{
    (void)state;
    stg_config_release(atomic_exchange(&supervisor.reloaded, stg_config_hold(config)));
    wish(RELOAD);
}

static void upgrade(void *state)
{
    (void)state;
    wish(UPGRADE);
}

static void stop(void *state)
{
    (void)state;
    wish(STOP);
    pthread_join(supervisor.thread, NULL);
    release();
}

int stg_supervisor_main(int argc, char **argv)
{
    static const struct stg_daemon_spec spec = {
        .program = "shardstage-fuse",
        .summary = "Shows the datasets as files under view.mount. SIGUSR2 has the program that is "
                   "now on disk take the mount over.",
        .start = start,
        .reload = reload,
        .stop = stop,
        .upgrade = upgrade,
        .pid_suffix = STG_SUPERVISOR_SUFFIX,
    };
    supervisor.succession = (struct stg_succession){
        .arguments = argv,
        /* As it was named, so that an upgrade follows a link that has been turned since. */
        .program = (const char *)getauxval(AT_EXECFN),
        .worker.report_fd = -1,
        .former_fd = -1,
    };
    return stg_daemon_main(&spec, argc, argv);
}
