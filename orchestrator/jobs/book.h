/* book.h - Slurm jobs in the catalog, and the versions that each is to see.
 *
 * A job that only the queue has shown follows the newest version, since a job that it waits for may
 * yet refresh the dataset. Its versions freeze at the first hook, or when it or its array starts.
 */
#pragma once

#include "policy/jobs.h"
#include "routes/target.h"
#include "shardstage/directive.h"

#define STG_NOBODY ((uid_t)-2) /* may read only what everyone may */

enum stg_want_state { STG_WANT_NEW, STG_WANT_ADMITTED, STG_WANT_REFUSED };

/* The rights of a job's owner. Clear them with stg_caller_clear. Fails as work/directory.h does. */
int stg_caller_of(struct stg_service *service, uid_t user, gid_t group, struct stg_caller *out,
                  struct stg_error *err);
void stg_caller_clear(struct stg_caller *caller);

/* ENOSPC, with both sizes, if the version is larger than the whole cache. */
int stg_job_check_size(const struct stg_catalog *catalog, const struct stg_version *version,
                       struct stg_error *err);

/* Makes sure of its row. One with that id and another owner is of an earlier job, and goes. */
void stg_job_open(struct stg_catalog *catalog, int64_t job, uid_t user);
void stg_job_set_state(struct stg_catalog *catalog, int64_t job, enum stg_job_state state,
                       int64_t rank);

/* Adds the directive's datasets to the job, or fails and adds none. */
int stg_job_want(struct stg_service *service, int64_t job, const struct stg_caller *owner,
                 const struct stg_directive *directive, bool freeze, struct stg_error *err);

/* Whether the job's versions depend on which array it is in, and that is not known. */
bool stg_job_needs_array(struct stg_catalog *catalog, int64_t job,
                         const struct stg_directive *directive);

bool stg_job_has_mirrors(struct stg_catalog *catalog, int64_t job);
/* Has the job's mirrored datasets copied to the cache node of that name or host, if any. */
void stg_job_mirror(struct stg_catalog *catalog, int64_t job, const char *host);
