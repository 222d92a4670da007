#include "session.h"

#include "channel.h"
#include "mountpoint.h"
#include "passthrough.h"
#include "shardstage/daemon.h"
#include "shardstage/system.h"
#include "shardstage/text.h"
#include "shardstage/threads.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>

#define OPTIONS "nosuid,nodev,noatime,default_permissions,fsname=shardstage,subtype=shardstage"
#define WAKE_SIGNAL SIGUSR1
#define WAKE_INTERVAL_MS 5

__attribute__((format(printf, 2, 0))) static void log_for_libfuse(enum fuse_log_level level,
                                                                  const char *fmt, va_list args)
{
    char line[512];
    vsnprintf(line, sizeof line, fmt, args);
    stg_log(level <= FUSE_LOG_WARNING ? STG_LOG_WARNING : STG_LOG_INFO, "%s", stg_trim(line));
}

static struct fuse_session *new_session(struct stg_view *view)
{
    char *words[] = { "shardstage-fuse", "-o", geteuid() == 0 ? OPTIONS ",allow_other" : OPTIONS };
    struct fuse_args args = FUSE_ARGS_INIT(STG_COUNT(words), words);
    struct fuse_session *session =
        fuse_session_new(&args, &stg_view_ops, sizeof stg_view_ops, view);
    fuse_opt_free_args(&args);
    return session;
}

/* INIT is the first request, and is waiting as soon as the mount exists. */
static int answer_init(struct fuse_session *session)
{
    struct fuse_buf request = { 0 };
    int rc = fuse_session_receive_buf(session, &request);
    if (rc > 0)
        fuse_session_process_buf(session, &request);
    free(request.mem);
    return rc > 0 && !fuse_session_exited(session) ? 0 : -EPROTO;
}

static void probe_passthrough(struct stg_view *view)
{
    if (view->no_passthrough)
        return;
    int id = stg_passthrough_register(view->session, stg_table_fd(view->table));
    if (id > 0)
        stg_passthrough_unregister(view->session, id);
    else
        view->no_passthrough =
            id == -EPERM ? "it needs root (CAP_SYS_ADMIN)" : "the kernel refuses backing files";
}

int stg_session_mount(struct stg_session *session, struct stg_error *err)
{
    struct stg_view *view = session->view;
    const char *path = view->config->view.mount;
    fuse_set_log_func(log_for_libfuse);
    view->session = new_session(view);
    if (!view->session)
        return stg_fail(err, EIO, "see the log", "cannot start libfuse");
    if (fuse_session_mount(view->session, path) != 0)
        return stg_fail(err, ENODEV,
                        "install the fuse3 package, which has fusermount3; start a container "
                        "with --cap-add SYS_ADMIN",
                        "FUSE is not available: this user may not mount %s", path);
    view->device = stg_mountpoint_device(path);
    if (stg_channel_attach(view->session) < 0 || answer_init(view->session) < 0)
        return stg_fail(err, EPROTO, "see the log", "the kernel did not accept the mount %s", path);
    stg_mountpoint_raise_read_ahead(view->device);
    probe_passthrough(view);
    view->read_only = stg_mountpoint_set_read_only(path, view->device, true) == 0;
    return 0;
}

static void *serve(void *argument)
{
    struct stg_session *session = argument;
    struct fuse_loop_config *loop = fuse_loop_cfg_create();
    fuse_loop_cfg_set_max_threads(loop, (unsigned)session->view->config->view.threads);
    int rc = fuse_session_loop_mt(session->view->session, loop);
    fuse_loop_cfg_destroy(loop);
    if (!session->stopping) {
        session->disconnected = rc == 0;
        stg_log(rc == 0 ? STG_LOG_INFO : STG_LOG_ERROR, "%s %s", session->view->config->view.mount,
                rc == 0 ? "was unmounted" : "lost its connection to the kernel");
        stg_daemon_quit(rc == 0 ? 0 : 1);
    }
    return NULL;
}

static void ignore_signal(int number)
{
    (void)number;
}

int stg_session_serve(struct stg_session *session, struct stg_error *err)
{
    sigaction(WAKE_SIGNAL, &(struct sigaction){ .sa_handler = ignore_signal }, NULL);
    int rc = stg_spawn(&session->loop, "requests", serve, session, err);
    session->serving = rc == 0;
    return rc;
}

/* libfuse's loop looks at its exit flag only when a request or a signal wakes it. */
static void stop_serving(struct stg_session *session)
{
    session->stopping = true;
    while (session->serving && pthread_tryjoin_np(session->loop, NULL) == EBUSY) {
        fuse_session_exit(session->view->session);
        pthread_kill(session->loop, WAKE_SIGNAL);
        stg_sleep_ms(WAKE_INTERVAL_MS);
    }
    session->serving = false;
}

void stg_session_end(struct stg_session *session)
{
    struct stg_view *view = session->view;
    if (!view->session)
        return;
    stop_serving(session);
    /* If we were detached from outside, what is mounted there now belongs to someone else. */
    if (session->disconnected || stg_mountpoint_device(view->config->view.mount) == view->device)
        fuse_session_unmount(view->session);
    fuse_session_destroy(STG_TAKE(view->session));
}
