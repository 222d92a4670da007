/* backend.c - the table of the read-only backend for stores with `signature = v2`. */
#include "libs3/operations.h"
#include "reading.h"
#include "s3/client.h"

#include <string.h>

static int describe(const struct stg_config *config, const struct stg_store_config *store,
                    char **text, struct stg_error *err)
{
    STG_AUTO(stg_s3_settings_releasep) struct stg_s3_settings *settings = NULL;
    int rc = stg_s3_settings_load(config, store, &settings, err);
    if (rc < 0 || (rc = stg_libs3_check_settings(store, settings, err)) < 0)
        return rc;
    STG_AUTO_FREE char *usual = stg_s3_settings_describe(settings);
    *text = stg_format("%s, read-only through libs3", usual);
    return 0;
}

const char *stg_libs3_key_problem(const char *url)
{
    return strchr(url, ' ') ? "libs3 sends a space as '+', and would read another object" : NULL;
}

const struct stg_gw_backend stg_libs3_backend = {
    .scheme = STG_S3_SCHEME,
    .open = stg_s3_client_new,
    .close = stg_s3_client_free,
    .describe = describe,
    .fetch = stg_libs3_fetch,
    .abandon = stg_gw_reading_abandon,
    .list = stg_libs3_list,
    .stat = stg_libs3_stat,
};
