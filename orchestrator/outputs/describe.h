/* describe.h - outputs as the API shows them. None of this takes longer for a large one. */
#pragma once

#include "outputs/output.h"
#include "service.h"

json_t *stg_describe_output(struct stg_service *service, int64_t id);

/* The sums of `status`, over the outputs that the caller may see. Adds those to *count. */
json_t *stg_describe_outputs(struct stg_service *service, const struct stg_caller *caller,
                             json_int_t *count);

/* A row's `error` as one line that names the file. The caller frees it. */
char *stg_describe_upload_error(const char *path, const char *error);
