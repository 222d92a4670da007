/* sts.c - AssumeRole and AssumeRoleWithWebIdentity. */
#include "keys/providers.h"
#include "s3/message.h"
#include "shardstage/system.h"

#include <errno.h>
#include <string.h>

#define FORM_TYPE "application/x-www-form-urlencoded; charset=utf-8"
#define SKEW_SUSPECT_S 60

static char *form_for(const struct stg_s3_role *role, const char *web_token)
{
    const struct stg_sigv4_pair all[] = {
        { "Action", web_token ? "AssumeRoleWithWebIdentity" : "AssumeRole" },
        { "Version", "2011-06-15" },
        { "RoleArn", role->arn },
        { "RoleSessionName", role->session_name },
        { "DurationSeconds", role->duration_s },
        { "ExternalId", web_token ? NULL : role->external_id },
        { "WebIdentityToken", web_token },
    };
    struct stg_sigv4_pair given[STG_COUNT(all)];
    return stg_sigv4_query(given, stg_sigv4_keep_given(all, STG_COUNT(all), given));
}

static int post(struct stg_s3_errand *errand, const char *form, struct stg_error *err)
{
    const struct stg_s3_settings *settings = errand->settings;
    const struct stg_s3_endpoint *endpoint = &settings->sts_endpoint;
    STG_AUTO_FREE char *base = stg_s3_endpoint_url(endpoint);
    STG_AUTO_FREE char *url = stg_format("%s/", base);
    STG_AUTO_FREE char *path = stg_format("%s/", endpoint->base);
    STG_AUTO_FREE char *who = stg_format("STS at %s", base);
    STG_AUTO(stg_s3_call_clear)
    struct stg_s3_call call = {
        .who = who,
        .remedy = "check the role's trust policy, the keys or token that assume it, and the "
                  "store's sts_endpoint",
        .method = "POST",
        .url = url,
        .content = form,
        .transport = &settings->sts_transport,
    };
    const struct stg_sigv4_digest digest = stg_sigv4_sha256(form, strlen(form));
    const struct stg_sigv4_pair headers[] = { { "host", endpoint->host },
                                              { "content-type", FORM_TYPE } };
    const struct stg_sigv4_request request = { .method = call.method,
                                               .path = path,
                                               .headers = headers,
                                               .header_count = STG_COUNT(headers),
                                               .payload_sha256 = digest.text };
    stg_s3_add_signed(&call.headers, &request, &errand->grant.keys, settings->region.text, "sts",
                      stg_wall_ms() / 1000 + errand->skew_s);
    int rc = stg_s3_call_make(errand, &call, err);
    return rc < 0 ? rc
                  : stg_s3_grant_from_sts(call.body.data, call.body.size, who, &errand->grant, err);
}

int stg_s3_assume_role(struct stg_s3_errand *errand, const struct stg_s3_role *role,
                       struct stg_error *err)
{
    /* Its issuer replaces a web token long before it expires, so it is read each time. */
    STG_AUTO_FREE char *web_token = NULL;
    bool signs = errand->grant.keys.access_key != NULL;
    int rc = signs ? 0 : stg_s3_read_token(errand->settings->plan.token_file, &web_token, err);
    if (rc == 0) {
        char *form = form_for(role, web_token);
        int64_t skew_s = errand->skew_s;
        rc = post(errand, form, err);
        if (rc == -EACCES && signs && llabs(errand->skew_s - skew_s) > SKEW_SUSPECT_S)
            rc = post(errand, form, err);
        stg_s3_free_secret(form);
    }
    return rc < 0 ? stg_error_wrap(err, "cannot assume role %.120s", role->arn) : 0;
}
