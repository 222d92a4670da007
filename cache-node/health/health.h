/* health.h - two threads for each drive, which find faults before a reader does.
 *
 * The watchdog takes out a drive that has stopped answering. The scrubber reads all that the drive
 * holds and condemns what has changed, which the orchestrator then has fetched again. */
#pragma once

#include "stage/stager.h"

struct stg_health;

/* shelf and stager must outlive it. */
struct stg_health *stg_health_start(const struct stg_cache_config *config, struct stg_shelf *shelf,
                                    struct stg_stager *stager);
void stg_health_reload(struct stg_health *health, const struct stg_cache_config *config);
void stg_health_stop(struct stg_health *health); /* accepts NULL */
