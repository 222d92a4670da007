/* threads.h - work that blocks, each on a thread of its own. Callers limit how many they start. */
#pragma once

#include "service.h"

struct stg_thread {
    /* On the new thread. It should end soon after *cancelled is set. */
    int (*run)(struct stg_thread *thread, const _Atomic bool *cancelled, struct stg_error *err);
    /* On the event thread, outside any transaction; error is NULL on success. At shutdown it is
     * not called, so thread must belong to something that is freed then. */
    void (*done)(struct stg_service *service, struct stg_thread *thread,
                 const struct stg_error *error);

    struct stg_threads *threads;
    pthread_t id;
    struct event *ended;
    int rc;
    struct stg_error error;
    LIST_ENTRY(stg_thread) link;
};

struct stg_threads *stg_threads_new(struct stg_service *service);
void stg_threads_free(struct stg_threads *threads); /* cancels and joins; accepts NULL */

int stg_thread_start(struct stg_threads *threads, struct stg_thread *thread, struct stg_error *err);
