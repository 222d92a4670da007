/* fields.h - typed fields of a request's body.
 *
 * One that is missing or null leaves *out alone. One of the wrong kind is EINVAL. */
#pragma once

#include "http/call.h"

int stg_field_text(const struct stg_call *call, const char *name, const char **out,
                   struct stg_error *err);
int stg_field_number(const struct stg_call *call, const char *name, int64_t min, int64_t max,
                     int64_t *out, struct stg_error *err);
int stg_field_flag(const struct stg_call *call, const char *name, bool *out, struct stg_error *err);
/* The index in choices, which ends with NULL. */
int stg_field_choice(const struct stg_call *call, const char *name, const char *const *choices,
                     int *out, struct stg_error *err);
