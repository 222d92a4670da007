#include "work/threads.h"

#include "timer.h"

struct stg_threads {
    struct stg_service *service;
    _Atomic bool cancelled;
    LIST_HEAD(, stg_thread) all;
};

struct stg_threads *stg_threads_new(struct stg_service *service)
{
    struct stg_threads *threads = stg_alloc(1, sizeof *threads);
    threads->service = service;
    return threads;
}

static void join(struct stg_thread *thread)
{
    pthread_join(thread->id, NULL);
    event_free(thread->ended);
    LIST_REMOVE(thread, link);
}

void stg_threads_free(struct stg_threads *threads)
{
    if (!threads)
        return;
    threads->cancelled = true;
    while (!LIST_EMPTY(&threads->all))
        join(LIST_FIRST(&threads->all));
    free(threads);
}

static void on_ended(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct stg_thread *thread = context;
    join(thread);
    struct stg_error error = thread->error; /* done may free thread */
    thread->done(thread->threads->service, thread, thread->rc < 0 ? &error : NULL);
}

static void *run(void *context)
{
    struct stg_thread *thread = context;
    thread->rc = thread->run(thread, &thread->threads->cancelled, &thread->error);
    event_active(thread->ended, EV_TIMEOUT, 0);
    return NULL;
}

int stg_thread_start(struct stg_threads *threads, struct stg_thread *thread, struct stg_error *err)
{
    thread->threads = threads;
    thread->ended = stg_timer_new(threads->service->base, on_ended, thread);
    int code = pthread_create(&thread->id, NULL, run, thread);
    if (code != 0) {
        event_free(thread->ended);
        return stg_fail(err, code, "try again", "cannot start a thread: %m");
    }
    LIST_INSERT_HEAD(&threads->all, thread, link);
    return 0;
}
