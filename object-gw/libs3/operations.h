/* operations.h - the rows of the libs3 backend's table. See backend.h. */
#pragma once

#include "libs3/call.h"

void stg_libs3_fetch(struct stg_gw_job *job, const struct stg_gw_store *store);
int stg_libs3_list(struct stg_gw_survey *survey, const char *prefix, unsigned depth,
                   stg_gw_visit *visit, void *context, struct stg_error *err);
int stg_libs3_stat(struct stg_gw_survey *survey, char *const *urls, size_t count,
                   stg_gw_visit *visit, void *context, struct stg_error *err);

/* The reason why libs3 must not be asked for this object, or NULL. */
const char *stg_libs3_key_problem(const char *url);
