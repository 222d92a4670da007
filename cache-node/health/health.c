#include "base/threads.h"
#include "health/state.h"
#include "shardstage/system.h"

struct stg_health *stg_health_start(const struct stg_cache_config *config, struct stg_shelf *shelf,
                                    struct stg_stager *stager)
{
    struct stg_health *health = stg_alloc(1, sizeof *health);
    *health = (struct stg_health){
        .shelf = shelf,
        .stager = stager,
        .wards = stg_alloc(shelf->count, sizeof *health->wards),
        .drive_timeout_ms = config->drive_timeout_ms,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .woken = PTHREAD_COND_INITIALIZER,
    };
    stg_health_reload(health, config);
    for (size_t i = 0; i < shelf->count; i++) {
        struct stg_ward *ward = &health->wards[i];
        *ward = (struct stg_ward){ .health = health, .drive = &shelf->drives[i] };
        ward->watchdog = stg_thread_start("watchdog", stg_watchdog_run, ward);
        ward->scrubber = stg_scrubber_start(ward);
    }
    return health;
}

void stg_health_reload(struct stg_health *health, const struct stg_cache_config *config)
{
    STG_LOCKED(&health->lock);
    health->scrub_rate = config->scrub_rate;
    health->scrub_interval_ms = config->scrub_interval_ms;
    pthread_cond_broadcast(&health->woken);
}

bool stg_health_pause(struct stg_health *health, int64_t duration_ms)
{
    STG_LOCKED(&health->lock);
    if (!health->stopping && duration_ms > 0)
        stg_wait_until(&health->woken, &health->lock, stg_now_ms() + duration_ms);
    return !health->stopping;
}

void stg_health_stop(struct stg_health *health)
{
    if (!health)
        return;
    pthread_mutex_lock(&health->lock);
    health->stopping = true;
    pthread_cond_broadcast(&health->woken);
    pthread_mutex_unlock(&health->lock);
    for (size_t i = 0; i < health->shelf->count; i++) {
        pthread_join(health->wards[i].watchdog, NULL);
        pthread_join(health->wards[i].scrubber, NULL);
    }
    free(health->wards);
    free(health);
}
