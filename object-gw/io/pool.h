/* pool.h - blocking calls on threads of their own, started as they are needed.
 *
 * A call to a dead NFS server may never return, so nothing here waits for a thread: work can be
 * abandoned, and the last thread to leave frees the pool. The functions belong to one thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

struct stg_gw_pool;

struct stg_gw_work {
    void (*run)(struct stg_gw_work *work);     /* on a pool thread */
    void (*ended)(struct stg_gw_work *work);   /* from stg_gw_pool_collect, unless abandoned */
    void (*discard)(struct stg_gw_work *work); /* last of all, on any thread */
    enum { STG_GW_QUEUED, STG_GW_RUNNING, STG_GW_FINISHED, STG_GW_ABANDONED } state;
    TAILQ_ENTRY(stg_gw_work) link;
};

/* wake is called from a pool thread when there is work to collect. */
struct stg_gw_pool *stg_gw_pool_new(void (*wake)(void *context), void *context);
void stg_gw_pool_free(struct stg_gw_pool *pool); /* once all work has ended or been abandoned */

/* False, leaving work with the caller, if there is no thread and none can be started. */
bool stg_gw_pool_submit(struct stg_gw_pool *pool, struct stg_gw_work *work);
void stg_gw_pool_abandon(struct stg_gw_pool *pool, struct stg_gw_work *work);
void stg_gw_pool_collect(struct stg_gw_pool *pool);

/* For the pool's threads, in the course of long work. */
void stg_gw_pool_note_moved(struct stg_gw_pool *pool);

/* When a thread last took up work or moved: the sign of life for what still waits in the queue. */
int64_t stg_gw_pool_moved_ms(const struct stg_gw_pool *pool);
