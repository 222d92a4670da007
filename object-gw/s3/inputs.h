/* inputs.h - the variables and profile files that fill in what a store's section leaves out. */
#pragma once

#include "s3/profile.h"

struct stg_s3_inputs {
    const struct stg_config *config;
    const struct stg_store_config *store;
    const char *profile_name;
    struct stg_s3_profile profile;
};

/* Reads the profile called profile_name. EINVAL if it is absent, unless it is "default". */
int stg_s3_inputs_read(struct stg_s3_inputs *inputs, struct stg_error *err);
void stg_s3_inputs_clear(struct stg_s3_inputs *inputs);

/* NULL if it is not set. */
const char *stg_s3_variable(const struct stg_s3_inputs *inputs, const char *name);
const char *stg_s3_setting(const struct stg_s3_inputs *inputs, const char *name);
bool stg_s3_is_true(const char *value); /* accepts NULL */

/* For the caller to free. NULL if path is, or is under a home that is not known. */
char *stg_s3_expand_home(const struct stg_s3_inputs *inputs, const char *path);

/* The first of its arguments that is not NULL. */
#define STG_FIRST(...)                                                                             \
    stg_s3_first_of((const char *[]){ __VA_ARGS__ }, STG_COUNT(((const char *[]){ __VA_ARGS__ })))

static inline const char *stg_s3_first_of(const char *const *choices, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (choices[i])
            return choices[i];
    return NULL;
}
