/* queue.h - follows Slurm's queue, and holds the catalog's jobs to it.
 *
 * A reading changes only jobs that no hook has spoken of since it began, and one that fails changes
 * none but those whose epilog has run. */
#pragma once

#include "service.h"

struct stg_queue *stg_queue_new(struct stg_service *service);
void stg_queue_free(struct stg_queue *queue); /* after the threads; accepts NULL */

/* Whether it is configured, and its last reading did not fail. */
bool stg_queue_usable(const struct stg_queue *queue);
/* Brings the next reading forward, as far as the last one's cost allows. */
void stg_queue_hurry(struct stg_queue *queue);
/* The same for a hook that is waiting on the answer, which cannot sit out the pause. */
void stg_queue_demand(struct stg_queue *queue);
/* Whether a reading that began after this time has ended. Each wakes STG_TOPIC_THREADS. */
bool stg_queue_read_since(const struct stg_queue *queue, int64_t now_ms);

json_t *stg_queue_describe(const struct stg_queue *queue);
