#include "s3/credentials.h"

#include "shardstage/text.h"

#include <errno.h>
#include <string.h>

#define EXPORT_REMEDY                                                                              \
    "write keys to the credentials file, for example from `aws configure export-credentials`"

/* Returns 1 if it filled out, 0 to pass to the next provider, or a negative errno. */
typedef int provider(const struct stg_s3_inputs *inputs, struct stg_s3_credentials *out,
                     struct stg_error *err);

bool stg_s3_is_token(const char *text)
{
    while (*text > ' ' && *text < 0x7F)
        text++;
    return *text == '\0';
}

static char *trimmed_copy(const char *text)
{
    if (!text)
        return NULL;
    STG_AUTO_FREE char *copy = stg_copy(text);
    return stg_copy(stg_trim(copy));
}

/* Takes a pair of static keys from out->origin. */
static int take_keys(const char *access_key, const char *secret_key, const char *token,
                     struct stg_s3_credentials *out, struct stg_error *err)
{
    if (!access_key && !secret_key)
        return 0;
    if (!access_key || !secret_key)
        return stg_fail(err, EACCES, "give both the access key id and the secret access key",
                        "incomplete credentials: %s has no %s", out->origin,
                        access_key ? "AWS_SECRET_ACCESS_KEY" : "AWS_ACCESS_KEY_ID");
    out->access_key = trimmed_copy(access_key);
    out->secret_key = trimmed_copy(secret_key);
    out->token = trimmed_copy(token);
    if (!stg_s3_is_token(out->access_key) || (out->token && !stg_s3_is_token(out->token)))
        return stg_fail(err, EACCES, "copy the credentials again",
                        "the access key or session token in %s has a space or a character that "
                        "is not plain ASCII",
                        out->origin);
    return 1;
}

static int from_nowhere(const struct stg_s3_inputs *inputs, struct stg_s3_credentials *out,
                        struct stg_error *err)
{
    (void)out;
    (void)err;
    return inputs->store->anonymous;
}

static int from_environment(const struct stg_s3_inputs *inputs, struct stg_s3_credentials *out,
                            struct stg_error *err)
{
    /* A store that names its own keys never borrows those of whoever started the daemon. */
    if (inputs->store->profile || inputs->store->credentials_file)
        return 0;
    out->origin = stg_copy("the environment");
    return take_keys(stg_config_getenv(inputs->config, "AWS_ACCESS_KEY_ID"),
                     stg_config_getenv(inputs->config, "AWS_SECRET_ACCESS_KEY"),
                     stg_config_getenv(inputs->config, "AWS_SESSION_TOKEN"), out, err);
}

static int from_profile(const struct stg_s3_inputs *inputs, struct stg_s3_credentials *out,
                        struct stg_error *err)
{
    const struct stg_s3_profile *profile = &inputs->profile;
    out->origin = stg_format("profile '%s'", inputs->profile_name);
    return take_keys(stg_s3_profile_get(profile, "aws_access_key_id"),
                     stg_s3_profile_get(profile, "aws_secret_access_key"),
                     stg_s3_profile_get(profile, "aws_session_token"), out, err);
}

static int explain_absence(const struct stg_s3_inputs *inputs, struct stg_error *err)
{
    static const char *const indirect[] = { "credential_process", "role_arn", "sso_session",
                                            "sso_start_url" };
    for (size_t i = 0; i < STG_COUNT(indirect); i++)
        if (stg_s3_profile_get(&inputs->profile, indirect[i]))
            return stg_fail(err, EACCES, EXPORT_REMEDY,
                            "no credentials: profile '%s' uses %s, which is not supported",
                            inputs->profile_name, indirect[i]);
    if (inputs->store->credentials_file)
        return stg_fail(err, EACCES, "add aws_access_key_id and aws_secret_access_key to it",
                        "no credentials for profile '%s' in %s", inputs->profile_name,
                        inputs->store->credentials_file);
    return stg_fail(err, EACCES,
                    "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, and run "
                    "`shardstage up` again; or set the store's credentials_file; for a public "
                    "bucket set anonymous = true",
                    "no credentials in %sprofile '%s'",
                    inputs->store->profile ? "" : "the environment or in ", inputs->profile_name);
}

int stg_s3_credentials_find(const struct stg_s3_inputs *inputs, struct stg_s3_credentials *out,
                            struct stg_error *err)
{
    static provider *const providers[] = { from_nowhere, from_environment, from_profile };
    for (size_t i = 0; i < STG_COUNT(providers); i++) {
        int rc = providers[i](inputs, out, err);
        if (rc != 0)
            return STG_MIN(rc, 0);
        stg_s3_credentials_clear(out);
    }
    return explain_absence(inputs, err);
}

static bool same(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

bool stg_s3_credentials_equal(const struct stg_s3_credentials *a,
                              const struct stg_s3_credentials *b)
{
    return same(a->access_key, b->access_key) && same(a->secret_key, b->secret_key) &&
           same(a->token, b->token);
}

void stg_s3_credentials_clear(struct stg_s3_credentials *credentials)
{
    if (credentials->secret_key)
        explicit_bzero(credentials->secret_key, strlen(credentials->secret_key));
    free(credentials->access_key);
    free(credentials->secret_key);
    free(credentials->token);
    free(credentials->origin);
    *credentials = (struct stg_s3_credentials){ 0 };
}
