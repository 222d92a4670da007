/* s3_multipart.h - a multipart upload from its start, or from where it stopped, to its end. */
#pragma once

#include "upload/s3_call.h"

/* With origin, the store copies the parts. Sets the job's result. */
int stg_up_s3_multipart(struct stg_up_job *job, uint64_t part_size,
                        const struct stg_up_origin *origin, struct stg_error *err);
int stg_up_s3_abort(struct stg_up_job *job, struct stg_error *err);
