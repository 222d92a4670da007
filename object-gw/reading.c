#include "reading.h"

#include "shardstage/system.h"
#include "shardstage/text.h"
#include "shardstage/threads.h"

#include <errno.h>
#include <string.h>

struct task {
    struct stg_gw_reading reading;
    const struct stg_gw_reader *reader;
    struct stg_gw_pool *pool;
    struct stg_gw_work work;
    _Atomic int64_t moved_ms;
    _Atomic bool started;
    int result;
    struct stg_error error;

    pthread_mutex_t lock;
    uint8_t *target; /* NULL once abandoned */

    /* Only for the loop's thread. */
    struct stg_gw_job *job;
    struct stg_gw_timer timer;
};

bool stg_gw_reading_wanted(struct stg_gw_reading *reading)
{
    struct task *task = STG_GW_OWNER(reading, struct task, reading);
    STG_HOLD(&task->lock);
    return task->target != NULL;
}

bool stg_gw_reading_deliver(struct stg_gw_reading *reading, size_t at, const void *data,
                            size_t size)
{
    struct task *task = STG_GW_OWNER(reading, struct task, reading);
    task->moved_ms = stg_now_ms();
    stg_gw_pool_note_moved(task->pool);
    STG_HOLD(&task->lock);
    if (task->target)
        memcpy(task->target + at, data, size);
    return task->target != NULL;
}

static void run(struct stg_gw_work *work)
{
    struct task *task = STG_GW_OWNER(work, struct task, work);
    task->moved_ms = stg_now_ms();
    task->started = true;
    task->result = task->reader->read(&task->reading, &task->error);
}

static void ended(struct stg_gw_work *work)
{
    struct task *task = STG_GW_OWNER(work, struct task, work);
    stg_gw_timer_clear(task->job->loop, &task->timer);
    stg_gw_job_end(task->job, task->result < 0 ? &task->error : NULL);
}

static void discard(struct stg_gw_work *work)
{
    struct task *task = STG_GW_OWNER(work, struct task, work);
    pthread_mutex_destroy(&task->lock);
    stg_gw_store_release(task->reading.store);
    free(task->reading.url);
    free(task->reading.etag);
    free(task);
}

void stg_gw_reading_abandon(struct stg_gw_job *job)
{
    struct task *task = job->state;
    stg_gw_timer_clear(job->loop, &task->timer);
    pthread_mutex_lock(&task->lock);
    task->target = NULL;
    pthread_mutex_unlock(&task->lock);
    stg_gw_pool_abandon(task->pool, &task->work);
}

static int64_t patience_ms(const struct task *task)
{
    return task->reading.store->settings->timeout_ms + task->reader->grace_ms;
}

static void watch(struct stg_gw_timer *timer)
{
    struct task *task = STG_GW_OWNER(timer, struct task, timer);
    struct stg_gw_job *job = task->job;
    int64_t moved_ms = task->started ? task->moved_ms : stg_gw_pool_moved_ms(task->pool);
    int64_t left_ms = moved_ms + patience_ms(task) - stg_now_ms();
    if (left_ms > 0) {
        stg_gw_timer_set(job->loop, timer, left_ms);
        return;
    }
    struct stg_error err;
    stg_error_set(&err, EHOSTUNREACH, task->reader->remedy, "cannot read %s: no answer for %s",
                  task->reading.url, stg_duration_text(patience_ms(task)).text);
    stg_gw_reading_abandon(job);
    stg_gw_job_end(job, &err);
}

void stg_gw_reading_start(struct stg_gw_job *job, const struct stg_gw_store *store,
                          const struct stg_gw_reader *reader)
{
    const struct stg_fetch *fetch = job->fetch;
    struct task *task = stg_alloc(1, sizeof *task);
    *task = (struct task){
        .reading = { .store = stg_gw_store_hold(store),
                     .url = stg_copy(fetch->object->url),
                     .etag = stg_copy(fetch->object->etag),
                     .offset = fetch->offset,
                     .length = fetch->length },
        .reader = reader,
        .pool = stg_gw_loop_pool(job->loop),
        .work = { .run = run, .ended = ended, .discard = discard },
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .target = fetch->buffer,
        .job = job,
        .timer.fire = watch,
    };
    job->state = task;
    if (stg_gw_pool_submit(task->pool, &task->work)) {
        stg_gw_timer_set(job->loop, &task->timer, patience_ms(task));
        return;
    }
    struct stg_error err;
    stg_error_set(&err, EIO, "raise the limit on threads", "cannot start a thread to read %s",
                  task->reading.url);
    discard(&task->work);
    stg_gw_job_end(job, &err);
}
