/* reconcile.h - brings the catalog's jobs into line with one reading of the queue. */
#pragma once

#include "jobs/book.h"

/* Asks the directory about the owners of jobs that want data. True if an answer has yet to come. */
bool stg_jobs_need_owners(struct stg_service *service, const struct stg_queue_listing *listing);

/* A job whose owner is not known yet keeps the wants that it has. */
void stg_jobs_reconcile(struct stg_service *service, const struct stg_queue_listing *listing,
                        int64_t began_wall_ms);

/* For when the queue can't be read: ends the jobs that hooks have seen leave all their nodes. */
void stg_jobs_believe_hooks(struct stg_catalog *catalog);

/* Forgets jobs that ended long ago, and without a queue ends those that nothing speaks of. */
void stg_jobs_expire(struct stg_catalog *catalog, bool queue_usable, int64_t wall_ms);
