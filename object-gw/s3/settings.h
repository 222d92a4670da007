/* settings.h - how to reach an S3 store: its section of the configuration, else the environment,
 * else AWS's profile files. A snapshot never changes, so threads may share it. */
#pragma once

#include "keys/plan.h"
#include "s3/address.h"
#include "s3/transport.h"

struct stg_s3_settings {
    struct stg_s3_endpoint endpoint;
    struct stg_s3_region region;
    enum stg_addressing addressing;
    bool requester_pays;
    struct stg_s3_transport transport;
    struct stg_s3_plan plan;
    /* Only if the plan has roles. */
    struct stg_s3_endpoint sts_endpoint;
    struct stg_s3_transport sts_transport;
    _Atomic unsigned references;
};

/* Reads the profile files. Fails with EINVAL, or EACCES for want of credentials. */
int stg_s3_settings_load(const struct stg_config *config, const struct stg_store_config *store,
                         struct stg_s3_settings **out, struct stg_error *err);
char *stg_s3_settings_describe(const struct stg_s3_settings *settings); /* has no secret */
struct stg_s3_settings *stg_s3_settings_hold(struct stg_s3_settings *settings);
void stg_s3_settings_release(struct stg_s3_settings *settings); /* accepts NULL */
STG_DEFINE_AUTO(struct stg_s3_settings *, stg_s3_settings_release)
