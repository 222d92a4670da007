/* session.h - a worker's side of the connection. For the main thread. */
#pragma once

#include "view.h"

#include <pthread.h>

/* Start it zeroed but for view. */
struct stg_session {
    struct stg_view *view;
    pthread_t loop;
    pthread_t pulse;
    bool serving;
    bool beating;
    _Atomic bool stopping;
    _Atomic bool disconnected;
};

/* A libfuse session that logs as we do. options are as for mount -o, or NULL. */
struct fuse_session *stg_session_new(const struct fuse_lowlevel_ops *ops, const char *options,
                                     void *userdata, struct stg_error *err);

/* Settles the terms with the kernel, or has libfuse learn those that an earlier worker settled. */
int stg_session_attach(struct stg_session *session, struct stg_error *err);

/* Answers requests in the background, and has the daemon quit if it is unmounted from outside. */
int stg_session_serve(struct stg_session *session, struct stg_error *err);

/* Joins the threads and detaches the mount, busy or not. Safe at any stage. */
void stg_session_end(struct stg_session *session);
