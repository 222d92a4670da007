/* credentials.h - the chain of places that an S3 store's keys may come from. */
#pragma once

#include "s3/profile.h"

/* All NULL for an anonymous store. */
struct stg_s3_credentials {
    char *access_key;
    char *secret_key;
    char *token;  /* NULL for long-term keys */
    char *origin; /* for messages: "the environment", "profile 'x'" */
};

/* What a provider may consult. */
struct stg_s3_inputs {
    const struct stg_config *config;
    const struct stg_store_config *store;
    const char *profile_name;
    struct stg_s3_profile profile;
};

/* Fills *out, which starts zeroed and is the caller's to clear. EACCES if there are none. */
int stg_s3_credentials_find(const struct stg_s3_inputs *inputs, struct stg_s3_credentials *out,
                            struct stg_error *err);
bool stg_s3_credentials_equal(const struct stg_s3_credentials *a,
                              const struct stg_s3_credentials *b);
void stg_s3_credentials_clear(struct stg_s3_credentials *credentials);

/* Whether text is all visible ASCII, and so cannot break out of an HTTP header. */
bool stg_s3_is_token(const char *text);
