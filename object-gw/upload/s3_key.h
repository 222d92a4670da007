/* s3_key.h - looking at a key, and changing it only if nobody else has.
 *
 * Some stores ignore the conditions of a write. So the key is looked at first as well, which
 * leaves those stores only the length of one request in which a change goes unseen. */
#pragma once

#include "upload/s3_call.h"

int stg_up_s3_inspect(struct stg_up_job *job, struct stg_up_found *found, struct stg_error *err);

#define STG_UP_ALREADY 1

/* Returns 0 if the job may replace *found, and STG_UP_ALREADY, with the job's result set, if that
 * is the job's own object. */
int stg_up_s3_clear_way(struct stg_up_job *job, struct stg_up_found *found, struct stg_error *err);

/* Runs the call that makes the object, in place of found. Sets the job's result. */
int stg_up_s3_commit(struct stg_up_call *call, struct stg_up_found *found, struct stg_error *err);
