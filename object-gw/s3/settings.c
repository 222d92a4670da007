#include "s3/settings.h"

#include "shardstage/text.h"

#include <errno.h>
#include <string.h>

/* The endpoint that AWS's variables and profile give for one service, or NULL. */
static const char *shared_endpoint(const struct stg_s3_inputs *inputs, const char *variable,
                                   const char *setting)
{
    if (stg_s3_is_true(STG_FIRST(stg_s3_variable(inputs, "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"),
                                 stg_s3_setting(inputs, "ignore_configured_endpoint_urls"))))
        return NULL;
    return STG_FIRST(stg_s3_variable(inputs, variable), stg_s3_variable(inputs, "AWS_ENDPOINT_URL"),
                     stg_s3_setting(inputs, setting), stg_s3_setting(inputs, "endpoint_url"));
}

static int choose_endpoint(const struct stg_s3_inputs *inputs, struct stg_s3_settings *settings,
                           struct stg_error *err)
{
    const char *text = STG_FIRST(inputs->store->endpoint,
                                 shared_endpoint(inputs, "AWS_ENDPOINT_URL_S3", "s3.endpoint_url"));
    return text ? stg_s3_endpoint_parse(text, &settings->endpoint, err) : 0;
}

static int choose_region(const struct stg_s3_inputs *inputs, struct stg_s3_settings *settings,
                         struct stg_error *err)
{
    const char *text = STG_FIRST(inputs->store->region, stg_s3_variable(inputs, "AWS_REGION"),
                                 stg_s3_variable(inputs, "AWS_DEFAULT_REGION"),
                                 stg_s3_setting(inputs, "region"), "us-east-1");
    if (!stg_s3_region_parse(text, &settings->region))
        return stg_fail(err, EINVAL, "set the store's region, or AWS_REGION, like us-east-1",
                        "'%s' is not the name of a region", text);
    return 0;
}

static enum stg_addressing choose_addressing(const struct stg_s3_inputs *inputs)
{
    const char *style = stg_s3_setting(inputs, "s3.addressing_style");
    if (inputs->store->addressing != STG_ADDRESSING_AUTO || !style)
        return inputs->store->addressing;
    if (strcasecmp(style, "path") == 0)
        return STG_ADDRESSING_PATH;
    return strcasecmp(style, "virtual") == 0 ? STG_ADDRESSING_VIRTUAL : STG_ADDRESSING_AUTO;
}

static struct stg_s3_transport choose_transport(const struct stg_s3_inputs *inputs,
                                                const struct stg_s3_endpoint *endpoint)
{
    bool plain = endpoint->plain_http;
    const char *own = inputs->store->proxy;
    const char *proxy =
        STG_FIRST(own, stg_s3_variable(inputs, plain ? "http_proxy" : "https_proxy"),
                  stg_s3_variable(inputs, plain ? "HTTP_PROXY" : "HTTPS_PROXY"),
                  stg_s3_variable(inputs, "all_proxy"), stg_s3_variable(inputs, "ALL_PROXY"), "");
    const char *exempt =
        STG_FIRST(stg_s3_variable(inputs, "no_proxy"), stg_s3_variable(inputs, "NO_PROXY"), "");
    const char *ca_file =
        STG_FIRST(inputs->store->ca_file, stg_s3_variable(inputs, "AWS_CA_BUNDLE"),
                  stg_s3_setting(inputs, "ca_bundle"), stg_s3_variable(inputs, "SSL_CERT_FILE"));
    return (struct stg_s3_transport){
        .ca_file = stg_s3_expand_home(inputs, ca_file),
        .proxy = stg_copy(strcasecmp(proxy, "none") == 0 ? "" : proxy),
        .no_proxy = stg_copy(own ? "" : exempt),
    };
}

/* MinIO and Ceph answer for STS at their own endpoint, and their tokens must not go to AWS. */
static int choose_sts(const struct stg_s3_inputs *inputs, struct stg_s3_settings *settings,
                      struct stg_error *err)
{
    const char *text =
        STG_FIRST(inputs->store->sts_endpoint,
                  shared_endpoint(inputs, "AWS_ENDPOINT_URL_STS", "sts.endpoint_url"));
    if (text && stg_s3_endpoint_parse(text, &settings->sts_endpoint, err) < 0)
        return stg_fail(err, EINVAL, "check the store's sts_endpoint, or AWS_ENDPOINT_URL_STS",
                        "for STS, %s", err->cause);
    if (!text)
        settings->sts_endpoint = stg_s3_endpoint_is_aws(&settings->endpoint)
                                     ? stg_s3_endpoint_of_aws("sts", settings->region.text)
                                     : settings->endpoint;
    settings->sts_transport = choose_transport(inputs, &settings->sts_endpoint);
    return 0;
}

static int resolve(struct stg_s3_inputs *inputs, struct stg_s3_settings *settings,
                   struct stg_error *err)
{
    inputs->profile_name =
        STG_FIRST(inputs->store->profile, stg_s3_variable(inputs, "AWS_PROFILE"), "default");
    int rc = stg_s3_inputs_read(inputs, err);
    if (rc == 0)
        rc = choose_endpoint(inputs, settings, err);
    if (rc == 0)
        rc = choose_region(inputs, settings, err);
    if (rc == 0)
        rc = stg_s3_plan_make(inputs, &settings->plan, err);
    if (rc < 0)
        return rc;
    settings->addressing = choose_addressing(inputs);
    settings->requester_pays = inputs->store->requester_pays;
    settings->transport = choose_transport(inputs, &settings->endpoint);
    return settings->plan.role_count > 0 ? choose_sts(inputs, settings, err) : 0;
}

int stg_s3_settings_load(const struct stg_config *config, const struct stg_store_config *store,
                         struct stg_s3_settings **out, struct stg_error *err)
{
    STG_AUTO(stg_s3_inputs_clear)
    struct stg_s3_inputs inputs = { .config = config, .store = store };
    struct stg_s3_settings *settings = stg_alloc(1, sizeof *settings);
    settings->references = 1;
    int rc = resolve(&inputs, settings, err);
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
    const struct stg_s3_plan *plan = &settings->plan;
    STG_AUTO_FREE char *where = settings->endpoint.host[0]
                                    ? stg_s3_endpoint_url(&settings->endpoint)
                                    : stg_format("AWS S3 in %s", settings->region.text);
    if (plan->last_resort)
        return stg_format("%s, with no keys unless this is an EC2 instance with a role", where);
    return plan->origin ? stg_format("%s, with keys from %s", where, plan->origin)
                        : stg_format("%s, anonymous", where);
}

struct stg_s3_settings *stg_s3_settings_hold(struct stg_s3_settings *settings)
{
    settings->references++;
    return settings;
}

void stg_s3_settings_release(struct stg_s3_settings *settings)
{
    if (!settings || --settings->references > 0)
        return;
    stg_s3_plan_clear(&settings->plan);
    stg_s3_transport_clear(&settings->transport);
    stg_s3_transport_clear(&settings->sts_transport);
    free(settings);
}
