/* settings.h - how to reach an S3 store: its section of the configuration, else the environment,
 * else AWS's profile files. A snapshot never changes, so threads may share it. */
#pragma once

#include "s3/address.h"
#include "s3/credentials.h"

struct stg_s3_settings {
    struct stg_s3_endpoint endpoint;
    struct stg_s3_region region;
    enum stg_addressing addressing;
    char *ca_file;  /* NULL trusts the system's authorities */
    char *proxy;    /* empty for none */
    char *no_proxy; /* hosts that are reached directly */
    struct stg_s3_credentials credentials;
    _Atomic unsigned references;
};

/* Reads the profile files. Fails with EINVAL, or EACCES for want of credentials. */
int stg_s3_settings_load(const struct stg_config *config, const struct stg_store_config *store,
                         struct stg_s3_settings **out, struct stg_error *err);
char *stg_s3_settings_describe(const struct stg_s3_settings *settings); /* has no secret */
void stg_s3_settings_release(struct stg_s3_settings *settings);         /* accepts NULL */
STG_DEFINE_AUTO(struct stg_s3_settings *, stg_s3_settings_release)
