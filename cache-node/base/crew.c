#include "base/crew.h"

#include "base/threads.h"

void stg_crew_call(struct stg_crew *crew)
{
    if (crew->called < crew->resting) {
        crew->called++;
        pthread_cond_signal(&crew->wake);
    } else if (crew->count < STG_MIN(crew->limit, STG_CREW_MAX)) {
        crew->threads[crew->count++] = stg_thread_start(crew->name, crew->run, crew->argument);
    }
}

void stg_crew_rest(struct stg_crew *crew, pthread_mutex_t *lock, int64_t deadline_ms)
{
    crew->resting++;
    stg_wait_until(&crew->wake, lock, deadline_ms);
    crew->resting--;
    crew->called -= crew->called > 0;
}

void stg_crew_dismiss(struct stg_crew *crew)
{
    crew->limit = 0;
    pthread_cond_broadcast(&crew->wake);
}

void stg_crew_join(struct stg_crew *crew)
{
    for (size_t i = 0; i < crew->count; i++)
        pthread_join(crew->threads[i], NULL);
}
