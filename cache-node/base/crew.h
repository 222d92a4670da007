/* crew.h - threads that are started only once there is work for them.
 *
 * The owner's lock guards a crew, and is held for every call but stg_crew_join. */
#pragma once

#include <pthread.h>
#include <stddef.h>
#include <stdint.h>

#define STG_CREW_MAX 64

/* Set the first four fields and zero the rest. */
struct stg_crew {
    const char *name;
    void *(*run)(void *argument);
    void *argument;
    size_t limit;
    size_t count;
    size_t resting;
    size_t called; /* of those resting */
    pthread_cond_t wake;
    pthread_t threads[STG_CREW_MAX];
};

/* Wakes one thread that rests, or else starts one if the limit allows. */
void stg_crew_call(struct stg_crew *crew);
/* For its threads: waits for a call or the deadline. */
void stg_crew_rest(struct stg_crew *crew, pthread_mutex_t *lock, int64_t deadline_ms);
/* Wakes all, and starts no more. The owner has told them to end. */
void stg_crew_dismiss(struct stg_crew *crew);
void stg_crew_join(struct stg_crew *crew);
