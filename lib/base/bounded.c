#include "shardstage/bounded.h"

#include "shardstage/system.h"
#include "shardstage/threads.h"

#include <errno.h>

/* Time is counted in steps, so that a process which was stopped does not blame the call. */
#define STEP_MS 100

struct errand {
    int (*run)(void *argument);
    void *argument;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int result;
    bool ended;
    bool abandoned;
};

static void *perform(void *context)
{
    struct errand *errand = context;
    int result = errand->run(errand->argument);
    pthread_mutex_lock(&errand->lock);
    errand->result = result;
    errand->ended = true;
    bool abandoned = errand->abandoned;
    pthread_cond_signal(&errand->changed);
    pthread_mutex_unlock(&errand->lock);
    if (abandoned) {
        free(errand->argument);
        free(errand);
    }
    return NULL;
}

static bool await_end(struct errand *errand, int64_t timeout_ms)
{
    STG_HOLD(&errand->lock);
    for (int64_t left_ms = timeout_ms; !errand->ended && left_ms > 0;) {
        if (!stg_wait_until(&errand->changed, &errand->lock, stg_now_ms() + STEP_MS))
            left_ms -= STEP_MS;
    }
    errand->abandoned = !errand->ended;
    return errand->ended;
}

int stg_run_bounded(int (*run)(void *argument), void **argument, int64_t timeout_ms)
{
    STG_AUTO_FREE struct errand *errand = stg_alloc(1, sizeof *errand);
    *errand = (struct errand){ run, *argument, PTHREAD_MUTEX_INITIALIZER,
                               .changed = PTHREAD_COND_INITIALIZER };
    pthread_t thread;
    if (pthread_create(&thread, NULL, perform, errand) != 0)
        return run(*argument); /* better without a deadline than not at all */
    if (await_end(errand, timeout_ms)) {
        pthread_join(thread, NULL);
        return errand->result;
    }
    pthread_detach(thread);
    errand = NULL;
    *argument = NULL;
    return -ETIMEDOUT;
}
