/* describe.h - a job as the API shows it. */
#pragma once

#include "jobs/book.h"

/* NULL if there is no such job. What the reader may not see of it is null. */
json_t *stg_describe_job(struct stg_service *service, int64_t job, const struct stg_caller *reader);
