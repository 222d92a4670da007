/* plan.h - which provider a store's keys come from, and the roles to assume with them.
 *
 * Making a plan reads profile files, but runs no program and sends no request. */
#pragma once

#include "keys/keys.h"
#include "s3/inputs.h"

#define STG_S3_ROLES_MAX 8

enum stg_s3_provider {
    STG_S3_FIXED,        /* keys, which are NULL for an anonymous store */
    STG_S3_PROCESS,      /* location is a command line */
    STG_S3_WEB_IDENTITY, /* token_file is traded for the first role */
    STG_S3_CONTAINER,    /* location is a URL, which may want token or token_file */
    STG_S3_INSTANCE,     /* location is the metadata service */
};

struct stg_s3_role {
    char *arn;
    char *session_name;
    char *external_id; /* or NULL */
    char *duration_s;  /* or NULL */
};

struct stg_s3_plan {
    enum stg_s3_provider provider;
    struct stg_s3_keys keys;
    char *location;
    char *token;
    char *token_file;
    struct stg_s3_role roles[STG_S3_ROLES_MAX]; /* in the order that they are assumed */
    size_t role_count;
    char *origin;     /* of the final keys, for messages: "the environment". NULL if anonymous */
    bool last_resort; /* nothing says that this host has a metadata service */
};

/* Fills *out, which starts zeroed and is the caller's to clear. EACCES if there are no keys. */
int stg_s3_plan_make(const struct stg_s3_inputs *inputs, struct stg_s3_plan *out,
                     struct stg_error *err);
bool stg_s3_plan_is_fixed(const struct stg_s3_plan *plan); /* its keys are the ones to sign with */
bool stg_s3_plan_equal(const struct stg_s3_plan *a, const struct stg_s3_plan *b);
void stg_s3_plan_clear(struct stg_s3_plan *plan);

#define STG_S3_NO_KEYS_REMEDY                                                                      \
    "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, and run `shardstage up` "    \
    "again; or set the store's credentials_file; for a public bucket set anonymous = true"
