/* job.h - the output that a Slurm job writes to. */
#pragma once

#include "service.h"
#include "shardstage/directive.h"

/* Whether the directive's output, if any, exists and its owner may write there. */
int stg_job_check_output(struct stg_service *service, const struct stg_caller *owner,
                         const struct stg_directive *directive, struct stg_error *err);

/* Checks that, and records it for the job. With create, it also makes the job's folder. */
int stg_job_set_output(struct stg_service *service, int64_t job, const struct stg_caller *owner,
                       const struct stg_directive *directive, bool create, struct stg_error *err);

json_t *stg_describe_job_output(struct stg_service *service, int64_t job,
                                const struct stg_caller *reader); /* null if it has none */
