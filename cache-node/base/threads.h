/* threads.h - scoped locks, waits with deadlines, and named threads. */
#pragma once

#include "shardstage/scope.h"

#include <pthread.h>
#include <stdint.h>

STG_DEFINE_AUTO(pthread_mutex_t *, pthread_mutex_unlock)

/* Holds mutex to the end of the scope. */
#define STG_LOCKED(mutex)                                                                          \
    STG_AUTO(pthread_mutex_unlockp)                                                                \
    pthread_mutex_t *stg_locked_ __attribute__((unused)) = (pthread_mutex_lock(mutex), (mutex))

/* Waits for a signal, or until stg_now_ms reaches deadline_ms. */
void stg_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline_ms);

/* For the fixed set of threads that a node starts with. Aborts without one, as stg_alloc does. */
pthread_t stg_thread_start(const char *name, void *(*run)(void *), void *argument);

/* Puts the calling thread's disk requests behind those of readers. */
void stg_thread_yield_disk(void);
