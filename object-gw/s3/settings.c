#include "s3/settings.h"

#include "shardstage/system.h"
#include "shardstage/text.h"

#include <errno.h>
#include <string.h>

#define PROFILE_FILE_MAX (4 * STG_MIB)

/* The first of its arguments that is not NULL. */
#define FIRST(...)                                                                                 \
    first_of((const char *[]){ __VA_ARGS__ }, STG_COUNT(((const char *[]){ __VA_ARGS__ })))

static const char *first_of(const char *const *choices, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (choices[i])
            return choices[i];
    return NULL;
}

static const char *variable(const struct stg_s3_inputs *inputs, const char *name)
{
    return stg_config_getenv(inputs->config, name);
}

static const char *setting(const struct stg_s3_inputs *inputs, const char *name)
{
    return stg_s3_profile_get(&inputs->profile, name);
}

/* NULL if path is under a home that is not known. */
static char *expand_home(const struct stg_s3_inputs *inputs, const char *path)
{
    if (!stg_starts_with(path, "~/"))
        return stg_copy(path);
    const char *home = variable(inputs, "HOME");
    return home ? stg_format("%s%s", home, path + 1) : NULL;
}

/* AWS's tools take a file that is absent, or in another user's home, for an empty one. */
static int read_section(struct stg_s3_inputs *inputs, const char *file, const char *kind,
                        const char *name, struct stg_error *err)
{
    STG_AUTO_FREE char *path = expand_home(inputs, file);
    STG_AUTO_FREE char *text = NULL;
    size_t size;
    if (!path || (file != inputs->store->credentials_file && access(path, F_OK) < 0))
        return 0;
    if (stg_read_file(path, PROFILE_FILE_MAX, &text, &size, err) < 0)
        return stg_fail(err, EINVAL, "check the path, and that the daemon's user may read it", "%s",
                        err->cause);
    if (strlen(text) != size)
        return stg_fail(err, EINVAL, "save it as UTF-8", "%s is not plain text", path);
    return stg_s3_profile_parse(&inputs->profile, path, text, kind, name, err);
}

static int read_profile(struct stg_s3_inputs *inputs, struct stg_error *err)
{
    const char *config_file = FIRST(variable(inputs, "AWS_CONFIG_FILE"), "~/.aws/config");
    const char *keys_file =
        FIRST(inputs->store->credentials_file, variable(inputs, "AWS_SHARED_CREDENTIALS_FILE"),
              "~/.aws/credentials");
    const char *name = inputs->profile_name;
    int rc = read_section(inputs, config_file, "profile", name, err);
    if (rc == 0 && setting(inputs, "services"))
        rc = read_section(inputs, config_file, "services", setting(inputs, "services"), err);
    if (rc == 0)
        rc = read_section(inputs, keys_file, "profile", name, err);
    if (rc == 0 && !inputs->profile.found && strcmp(name, "default") != 0)
        return stg_fail(err, EINVAL, "check the store's profile, or AWS_PROFILE",
                        "there is no profile '%s' in %s or %s", name, keys_file, config_file);
    return rc;
}

static int choose_endpoint(const struct stg_s3_inputs *inputs, struct stg_s3_settings *settings,
                           struct stg_error *err)
{
    const char *ignore = variable(inputs, "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS");
    const char *text = inputs->store->endpoint;
    if (!text && !(ignore && strcasecmp(ignore, "true") == 0))
        text = FIRST(variable(inputs, "AWS_ENDPOINT_URL_S3"), variable(inputs, "AWS_ENDPOINT_URL"),
                     setting(inputs, "s3.endpoint_url"), setting(inputs, "endpoint_url"));
    return text ? stg_s3_endpoint_parse(text, &settings->endpoint, err) : 0;
}

static int choose_region(const struct stg_s3_inputs *inputs, struct stg_s3_settings *settings,
                         struct stg_error *err)
{
    const char *text =
        FIRST(inputs->store->region, variable(inputs, "AWS_REGION"),
              variable(inputs, "AWS_DEFAULT_REGION"), setting(inputs, "region"), "us-east-1");
    if (!stg_s3_region_parse(text, &settings->region))
        return stg_fail(err, EINVAL, "set the store's region, or AWS_REGION, like us-east-1",
                        "'%s' is not the name of a region", text);
    return 0;
}

static enum stg_addressing choose_addressing(const struct stg_s3_inputs *inputs)
{
    const char *style = setting(inputs, "s3.addressing_style");
    if (inputs->store->addressing != STG_ADDRESSING_AUTO || !style)
        return inputs->store->addressing;
    if (strcasecmp(style, "path") == 0)
        return STG_ADDRESSING_PATH;
    return strcasecmp(style, "virtual") == 0 ? STG_ADDRESSING_VIRTUAL : STG_ADDRESSING_AUTO;
}

static void choose_route(const struct stg_s3_inputs *inputs, struct stg_s3_settings *settings)
{
    bool plain = settings->endpoint.plain_http;
    const char *ca_file = FIRST(inputs->store->ca_file, variable(inputs, "AWS_CA_BUNDLE"),
                                setting(inputs, "ca_bundle"), variable(inputs, "SSL_CERT_FILE"));
    settings->ca_file = ca_file ? expand_home(inputs, ca_file) : NULL;
    settings->proxy =
        stg_copy(FIRST(variable(inputs, plain ? "http_proxy" : "https_proxy"),
                       variable(inputs, plain ? "HTTP_PROXY" : "HTTPS_PROXY"),
                       variable(inputs, "all_proxy"), variable(inputs, "ALL_PROXY"), ""));
    settings->no_proxy =
        stg_copy(FIRST(variable(inputs, "no_proxy"), variable(inputs, "NO_PROXY"), ""));
    settings->addressing = choose_addressing(inputs);
}

static int resolve(struct stg_s3_inputs *inputs, struct stg_s3_settings *settings,
                   struct stg_error *err)
{
    inputs->profile_name =
        FIRST(inputs->store->profile, variable(inputs, "AWS_PROFILE"), "default");
    int rc = read_profile(inputs, err);
    if (rc == 0)
        rc = choose_endpoint(inputs, settings, err);
    if (rc == 0)
        rc = choose_region(inputs, settings, err);
    if (rc < 0)
        return rc;
    choose_route(inputs, settings);
    return stg_s3_credentials_find(inputs, &settings->credentials, err);
}

int stg_s3_settings_load(const struct stg_config *config, const struct stg_store_config *store,
                         struct stg_s3_settings **out, struct stg_error *err)
{
    struct stg_s3_inputs inputs = { .config = config, .store = store };
    struct stg_s3_settings *settings = stg_alloc(1, sizeof *settings);
    settings->references = 1;
    int rc = resolve(&inputs, settings, err);
    stg_s3_profile_clear(&inputs.profile);
    if (rc < 0) {
        stg_s3_settings_release(settings);
        stg_error_wrap(err, "store '%s'", store->name);
        return rc;
    }
    *out = settings;
    return 0;
}

char *stg_s3_settings_describe(const struct stg_s3_settings *settings)
{
    const struct stg_s3_endpoint *endpoint = &settings->endpoint;
    const char *origin = settings->credentials.origin;
    STG_AUTO_FREE char *where =
        endpoint->host[0] ? stg_format("%s://%s%s", endpoint->plain_http ? "http" : "https",
                                       endpoint->host, endpoint->base)
                          : stg_format("AWS S3 in %s", settings->region.text);
    return origin ? stg_format("%s, with keys from %s", where, origin)
                  : stg_format("%s, anonymous", where);
}

void stg_s3_settings_release(struct stg_s3_settings *settings)
{
    if (!settings || --settings->references > 0)
        return;
    stg_s3_credentials_clear(&settings->credentials);
    free(settings->ca_file);
    free(settings->proxy);
    free(settings->no_proxy);
    free(settings);
}
