/* session.h - mounting a view, serving its requests, and unmounting it. For the main thread. */
#pragma once

#include "view.h"

#include <pthread.h>

/* Start it zeroed but for view. */
struct stg_session {
    struct stg_view *view;
    pthread_t loop;
    bool serving;
    _Atomic bool stopping;
    _Atomic bool disconnected;
};

/* Mounts and settles the terms with the kernel. ENODEV if this host or user cannot mount FUSE. */
int stg_session_mount(struct stg_session *session, struct stg_error *err);

/* Answers requests in the background, and has the daemon quit if it is unmounted from outside. */
int stg_session_serve(struct stg_session *session, struct stg_error *err);

/* Joins the threads and detaches the mount, busy or not. Safe at any stage. */
void stg_session_end(struct stg_session *session);
