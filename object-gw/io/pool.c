#include "io/pool.h"

#include "shardstage/scope.h"
#include "shardstage/system.h"

#include <pthread.h>
#include <signal.h>

/* Enough to hide the round trips of NFS when files are small. */
#define THREADS_MAX 16

struct stg_gw_pool {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    TAILQ_HEAD(, stg_gw_work) queued, finished;
    size_t unfinished; /* queued or running */
    size_t threads;
    bool closed;
    _Atomic int64_t moved_ms;
    void (*wake)(void *context);
    void *context;
};

struct stg_gw_pool *stg_gw_pool_new(void (*wake)(void *context), void *context)
{
    struct stg_gw_pool *pool = stg_alloc(1, sizeof *pool);
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->changed, NULL);
    TAILQ_INIT(&pool->queued);
    TAILQ_INIT(&pool->finished);
    pool->wake = wake;
    pool->context = context;
    return pool;
}

/* Unlocks a closed pool, and frees it if no thread is left. */
static void leave(struct stg_gw_pool *pool)
{
    bool last = pool->threads == 0;
    pthread_mutex_unlock(&pool->lock);
    if (!last)
        return;
    pthread_cond_destroy(&pool->changed);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

void stg_gw_pool_free(struct stg_gw_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->closed = true;
    pthread_cond_broadcast(&pool->changed);
    leave(pool);
}

static void run_next(struct stg_gw_pool *pool)
{
    struct stg_gw_work *work = TAILQ_FIRST(&pool->queued);
    TAILQ_REMOVE(&pool->queued, work, link);
    work->state = STG_GW_RUNNING;
    pool->moved_ms = stg_now_ms();
    pthread_mutex_unlock(&pool->lock);
    work->run(work);
    pthread_mutex_lock(&pool->lock);
    pool->unfinished--;
    if (work->state == STG_GW_ABANDONED) {
        work->discard(work);
        return;
    }
    work->state = STG_GW_FINISHED;
    if (TAILQ_EMPTY(&pool->finished))
        pool->wake(pool->context);
    TAILQ_INSERT_TAIL(&pool->finished, work, link);
}

static void *serve(void *argument)
{
    struct stg_gw_pool *pool = argument;
    pthread_mutex_lock(&pool->lock);
    while (!pool->closed) {
        if (TAILQ_EMPTY(&pool->queued))
            pthread_cond_wait(&pool->changed, &pool->lock);
        else
            run_next(pool);
    }
    pool->threads--;
    leave(pool);
    return NULL;
}

/* Signals stay with the program's own threads. */
static void add_thread(struct stg_gw_pool *pool)
{
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&thread, NULL, serve, pool) == 0) {
        pthread_detach(thread);
        pool->threads++;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

bool stg_gw_pool_submit(struct stg_gw_pool *pool, struct stg_gw_work *work)
{
    pthread_mutex_lock(&pool->lock);
    if (pool->unfinished >= pool->threads && pool->threads < THREADS_MAX)
        add_thread(pool);
    bool accepted = pool->threads > 0;
    if (accepted) {
        work->state = STG_GW_QUEUED;
        TAILQ_INSERT_TAIL(&pool->queued, work, link);
        pool->unfinished++;
        pthread_cond_signal(&pool->changed);
    }
    pthread_mutex_unlock(&pool->lock);
    return accepted;
}

void stg_gw_pool_abandon(struct stg_gw_pool *pool, struct stg_gw_work *work)
{
    pthread_mutex_lock(&pool->lock);
    bool running = work->state == STG_GW_RUNNING;
    if (work->state == STG_GW_QUEUED) {
        TAILQ_REMOVE(&pool->queued, work, link);
        pool->unfinished--;
    } else if (work->state == STG_GW_FINISHED) {
        TAILQ_REMOVE(&pool->finished, work, link);
    }
    work->state = STG_GW_ABANDONED;
    pthread_mutex_unlock(&pool->lock);
    if (!running)
        work->discard(work);
}

static struct stg_gw_work *take_finished(struct stg_gw_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    struct stg_gw_work *work = TAILQ_FIRST(&pool->finished);
    if (work)
        TAILQ_REMOVE(&pool->finished, work, link);
    pthread_mutex_unlock(&pool->lock);
    return work;
}

void stg_gw_pool_collect(struct stg_gw_pool *pool)
{
    for (struct stg_gw_work *work; (work = take_finished(pool));) {
        work->ended(work);
        work->discard(work);
    }
}

void stg_gw_pool_note_moved(struct stg_gw_pool *pool)
{
    pool->moved_ms = stg_now_ms();
}

int64_t stg_gw_pool_moved_ms(const struct stg_gw_pool *pool)
{
    return pool->moved_ms;
}
