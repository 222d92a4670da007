#include "outputs/pool.h"

#include "shardstage/system.h"
#include "shardstage/threads.h"

#define IDLE_MS 10000

TAILQ_HEAD(tasks, stg_task);

struct stg_pool {
    const char *name;
    size_t threads_max;
    size_t queue_max;
    pthread_mutex_t lock;
    pthread_cond_t work;
    pthread_cond_t ended;
    struct tasks queue;
    size_t queued;
    size_t threads;
    size_t idle;
    bool stopped;
    bool has_last;
    pthread_t last; /* to have ended; each that ends joins the one before */
};

struct stg_pool *stg_pool_new(const char *name, size_t threads_max, size_t queue_max)
{
    struct stg_pool *pool = stg_alloc(1, sizeof *pool);
    *pool = (struct stg_pool){ .name = name,
                               .threads_max = threads_max,
                               .queue_max = queue_max,
                               .lock = PTHREAD_MUTEX_INITIALIZER,
                               .work = PTHREAD_COND_INITIALIZER,
                               .ended = PTHREAD_COND_INITIALIZER };
    TAILQ_INIT(&pool->queue);
    return pool;
}

static void join_last(struct stg_pool *pool)
{
    if (pool->has_last)
        pthread_join(pool->last, NULL);
    pool->has_last = false;
}

/* NULL ends the thread. */
static struct stg_task *take(struct stg_pool *pool)
{
    int64_t until_ms = stg_now_ms() + IDLE_MS;
    STG_HOLD(&pool->lock);
    pool->idle++;
    while (pool->queued == 0 && !pool->stopped &&
           stg_wait_until(&pool->work, &pool->lock, until_ms))
        continue;
    pool->idle--;
    struct stg_task *task = TAILQ_FIRST(&pool->queue);
    if (task) {
        TAILQ_REMOVE(&pool->queue, task, in_queue);
        pool->queued--;
        return task;
    }
    join_last(pool);
    pool->last = pthread_self();
    pool->has_last = true;
    pool->threads--;
    pthread_cond_broadcast(&pool->ended);
    return NULL;
}

static void *work(void *pool)
{
    for (struct stg_task *task; (task = take(pool));)
        task->run(task);
    return NULL;
}

static bool enqueue(struct stg_pool *pool, struct stg_task *task)
{
    STG_HOLD(&pool->lock);
    if (pool->stopped || pool->queued == pool->queue_max)
        return false;
    pthread_t thread;
    struct stg_error ignored;
    if (pool->queued >= pool->idle && pool->threads < pool->threads_max &&
        stg_spawn(&thread, pool->name, work, pool, &ignored) == 0)
        pool->threads++;
    if (pool->threads == 0)
        return false;
    TAILQ_INSERT_TAIL(&pool->queue, task, in_queue);
    pool->queued++;
    return true;
}

bool stg_pool_submit(struct stg_pool *pool, struct stg_task *task)
{
    bool queued = enqueue(pool, task);
    if (queued)
        pthread_cond_signal(&pool->work);
    return queued;
}

void stg_pool_reap(struct stg_pool *pool)
{
    struct tasks dropped = TAILQ_HEAD_INITIALIZER(dropped);
    pthread_mutex_lock(&pool->lock);
    for (struct stg_task *task = TAILQ_FIRST(&pool->queue), *next; task; task = next) {
        next = TAILQ_NEXT(task, in_queue);
        if (!task->abandoned || !task->abandoned(task))
            continue;
        TAILQ_REMOVE(&pool->queue, task, in_queue);
        TAILQ_INSERT_TAIL(&dropped, task, in_queue);
        pool->queued--;
    }
    pthread_mutex_unlock(&pool->lock);
    for (struct stg_task *task = TAILQ_FIRST(&dropped), *next; task; task = next) {
        next = TAILQ_NEXT(task, in_queue);
        task->drop(task);
    }
}

void stg_pool_stop(struct stg_pool *pool)
{
    STG_HOLD(&pool->lock);
    pool->stopped = true;
    pthread_cond_broadcast(&pool->work);
    while (pool->threads > 0)
        pthread_cond_wait(&pool->ended, &pool->lock);
    join_last(pool);
}

void stg_pool_free(struct stg_pool *pool)
{
    if (pool)
        stg_pool_stop(pool);
    free(pool);
}
