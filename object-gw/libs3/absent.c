/* absent.c - the backend for `signature = v2` in a build without libs3, which says how to get it.
 */
#include "backend.h"

#include <errno.h>

static int refuse(const struct stg_store_config *store, struct stg_error *err)
{
    return stg_fail(err, EINVAL,
                    "remove `signature` if the store takes Signature Version 4, as nearly all do; "
                    "else install libs3-dev and build with `make WITH_LIBS3=1`",
                    "store '%s' has signature = v2, but this build has no libs3", store->name);
}

static int describe(const struct stg_config *config, const struct stg_store_config *store,
                    char **text, struct stg_error *err)
{
    (void)config, (void)text;
    return refuse(store, err);
}

static void fetch(struct stg_gw_job *job, const struct stg_gw_store *store)
{
    struct stg_error err;
    refuse(store->settings, &err);
    stg_gw_job_end(job, &err);
}

static int list(struct stg_gw_survey *survey, const char *prefix, unsigned depth,
                stg_gw_visit *visit, void *context, struct stg_error *err)
{
    (void)prefix, (void)depth, (void)visit, (void)context;
    return refuse(survey->store->settings, err);
}

static int look_up(struct stg_gw_survey *survey, char *const *urls, size_t count,
                   stg_gw_visit *visit, void *context, struct stg_error *err)
{
    (void)urls, (void)count, (void)visit, (void)context;
    return refuse(survey->store->settings, err);
}

const struct stg_gw_backend stg_libs3_backend = {
    .scheme = STG_S3_SCHEME, .describe = describe, .fetch = fetch, .list = list, .stat = look_up
};
