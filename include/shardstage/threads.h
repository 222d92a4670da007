/* threads.h - scoped locks, waits with a deadline, and named threads. */
#pragma once

#include "shardstage/error.h"
#include "shardstage/scope.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

static inline void stg_unlock_mutexp(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}

/* Holds mutex to the end of the scope. */
#define STG_HOLD(mutex)                                                                            \
    STG_AUTO(stg_unlock_mutexp) __attribute__((unused)) pthread_mutex_t *stg_held_ = (mutex);      \
    pthread_mutex_lock(stg_held_)

/* Waits for a signal or for deadline_ms on the clock of stg_now_ms. False at the deadline. */
static inline bool stg_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t deadline_ms)
{
    const struct timespec until = { deadline_ms / 1000, deadline_ms % 1000 * 1000000 };
    return pthread_cond_clockwait(cond, mutex, CLOCK_MONOTONIC, &until) == 0;
}

static inline int stg_spawn(pthread_t *thread, const char *name, void *(*run)(void *),
                            void *argument, struct stg_error *err)
{
    int code = pthread_create(thread, NULL, run, argument);
    if (code != 0)
        return stg_fail(err, code, "raise the limit on processes", "cannot start a thread: %m");
    pthread_setname_np(*thread, name);
    return 0;
}
