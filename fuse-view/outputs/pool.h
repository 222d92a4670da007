/* pool.h - threads that start when there is work and end when there is none. Thread-safe. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/queue.h>

/* Part of something larger, which run or drop may free. Exactly one of the two is called. */
struct stg_task {
    void (*run)(struct stg_task *task);
    /* Both or neither. abandoned is asked while the task is queued, and must not call the pool. */
    bool (*abandoned)(struct stg_task *task);
    void (*drop)(struct stg_task *task);
    TAILQ_ENTRY(stg_task) in_queue;
};

struct stg_pool;

struct stg_pool *stg_pool_new(const char *name, size_t threads_max, size_t queue_max);

/* False, with nothing called, if the queue is full, no thread can start or the pool has stopped. */
bool stg_pool_submit(struct stg_pool *pool, struct stg_task *task);

/* Drops the queued tasks that are abandoned. */
void stg_pool_reap(struct stg_pool *pool);

/* Runs what is queued, and waits for the threads. */
void stg_pool_stop(struct stg_pool *pool);
void stg_pool_free(struct stg_pool *pool); /* stops it too; accepts NULL */
