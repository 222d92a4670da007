#include "keys/plan.h"

#include "s3/address.h"
#include "shardstage/text.h"

#include <arpa/inet.h>
#include <errno.h>
#include <string.h>

#define CONTAINER_AGENT "http://169.254.170.2"
#define METADATA_IPV4 "http://169.254.169.254"
#define METADATA_IPV6 "http://[fd00:ec2::254]"
#define EXPORT_REMEDY                                                                              \
    "use another profile that has `credential_process = aws configure export-credentials "         \
    "--profile NAME --format process`"

/* Returns 1 if it filled plan, 0 to pass to the next, or a negative errno. */
typedef int chooser(const struct stg_s3_inputs *inputs, struct stg_s3_plan *plan,
                    struct stg_error *err);

/* Takes origin. */
static int chosen(struct stg_s3_plan *plan, enum stg_s3_provider provider, char *origin)
{
    free(plan->origin);
    plan->provider = provider;
    plan->origin = origin;
    return 1;
}

static int take_fixed(const char *access_key, const char *secret_key, const char *token,
                      const char *origin, struct stg_s3_plan *plan, struct stg_error *err)
{
    if (!access_key && !secret_key)
        return 0;
    if (!access_key || !secret_key)
        return stg_fail(err, EACCES, "give both the access key id and the secret access key",
                        "incomplete credentials: %s has no %s", origin,
                        access_key ? "AWS_SECRET_ACCESS_KEY" : "AWS_ACCESS_KEY_ID");
    int rc = stg_s3_keys_take(access_key, secret_key, token, origin, &plan->keys, err);
    return rc < 0 ? rc : chosen(plan, STG_S3_FIXED, stg_copy(origin));
}

static int from_environment(const struct stg_s3_inputs *inputs, struct stg_s3_plan *plan,
                            struct stg_error *err)
{
    return take_fixed(stg_s3_variable(inputs, "AWS_ACCESS_KEY_ID"),
                      stg_s3_variable(inputs, "AWS_SECRET_ACCESS_KEY"),
                      stg_s3_variable(inputs, "AWS_SESSION_TOKEN"), "the environment", plan, err);
}

static int add_role(struct stg_s3_plan *plan, const char *arn, const char *session_name,
                    const char *external_id, const char *duration_s)
{
    plan->roles[plan->role_count++] = (struct stg_s3_role){
        .arn = stg_copy(arn),
        .session_name = stg_copy(session_name ? session_name : "shardstage"),
        .external_id = stg_s3_copy_optional(external_id),
        .duration_s = stg_s3_copy_optional(duration_s),
    };
    return chosen(plan, plan->provider, stg_format("role %.120s", arn));
}

static int take_token_file(const struct stg_s3_inputs *inputs, const char *path,
                           struct stg_s3_plan *plan)
{
    plan->token_file = stg_s3_expand_home(inputs, path);
    if (!plan->token_file)
        plan->token_file = stg_copy(path);
    return chosen(plan, STG_S3_WEB_IDENTITY, NULL);
}

static int from_web_identity(const struct stg_s3_inputs *inputs, struct stg_s3_plan *plan,
                             struct stg_error *err)
{
    const char *path = stg_s3_variable(inputs, "AWS_WEB_IDENTITY_TOKEN_FILE");
    const char *arn =
        STG_FIRST(stg_s3_variable(inputs, "AWS_ROLE_ARN"), stg_s3_setting(inputs, "role_arn"));
    if (!path)
        return 0;
    if (!arn)
        return stg_fail(err, EACCES, "set AWS_ROLE_ARN to the role that the token may assume",
                        "incomplete credentials: AWS_WEB_IDENTITY_TOKEN_FILE has no role");
    take_token_file(inputs, path, plan);
    return add_role(plan, arn, stg_s3_variable(inputs, "AWS_ROLE_SESSION_NAME"), NULL, NULL);
}

/* Keys may cross in the clear only from this host or from the agents of ECS and EKS. */
static bool may_be_container_agent(const struct stg_s3_endpoint *endpoint)
{
    static const char *const agents[] = { "localhost", "[::1]", "169.254.170.2", "169.254.170.23",
                                          "[fd00:ec2::23]" };
    const char *host = endpoint->host;
    size_t size = host[0] == '[' ? strcspn(host, "]") + 1 : strcspn(host, ":");
    STG_AUTO_FREE char *name = stg_format("%.*s", (int)size, host);
    struct in_addr address;
    for (size_t i = 0; i < STG_COUNT(agents); i++)
        if (strcasecmp(name, agents[i]) == 0)
            return true;
    return !endpoint->plain_http ||
           (inet_pton(AF_INET, name, &address) == 1 && ntohl(address.s_addr) >> 24 == 127);
}

static int from_container(const struct stg_s3_inputs *inputs, struct stg_s3_plan *plan,
                          struct stg_error *err)
{
    const char *relative = stg_s3_variable(inputs, "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    const char *full = stg_s3_variable(inputs, "AWS_CONTAINER_CREDENTIALS_FULL_URI");
    if (!relative && !full)
        return 0;
    plan->location = relative ? stg_format(CONTAINER_AGENT "/%s", relative + (*relative == '/'))
                              : stg_copy(full);
    STG_AUTO_FREE char *bare =
        stg_format("%.*s", (int)strcspn(plan->location, "?"), plan->location);
    struct stg_s3_endpoint endpoint;
    if (stg_s3_endpoint_parse(bare, &endpoint, err) < 0 || !may_be_container_agent(&endpoint))
        return stg_fail(err, EINVAL, "use https://, a loopback address, or the agent's own address",
                        "AWS_CONTAINER_CREDENTIALS_%s_URI is not a URL that keys may come from",
                        relative ? "RELATIVE" : "FULL");
    plan->token_file =
        stg_s3_copy_optional(stg_s3_variable(inputs, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"));
    plan->token =
        stg_s3_copy_optional(stg_s3_variable(inputs, "AWS_CONTAINER_AUTHORIZATION_TOKEN"));
    return chosen(plan, STG_S3_CONTAINER, stg_copy("the container's agent"));
}

static int from_instance(const struct stg_s3_inputs *inputs, struct stg_s3_plan *plan,
                         struct stg_error *err)
{
    if (stg_s3_is_true(stg_s3_variable(inputs, "AWS_EC2_METADATA_DISABLED")))
        return 0;
    const char *mode = STG_FIRST(stg_s3_variable(inputs, "AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE"),
                                 stg_s3_setting(inputs, "ec2_metadata_service_endpoint_mode"), "");
    const char *url = STG_FIRST(stg_s3_variable(inputs, "AWS_EC2_METADATA_SERVICE_ENDPOINT"),
                                stg_s3_setting(inputs, "ec2_metadata_service_endpoint"),
                                strcasecmp(mode, "IPv6") == 0 ? METADATA_IPV6 : METADATA_IPV4);
    struct stg_s3_endpoint endpoint;
    if (stg_s3_endpoint_parse(url, &endpoint, err) < 0)
        return stg_fail(err, EINVAL, "write it as http://host[:port]",
                        "AWS_EC2_METADATA_SERVICE_ENDPOINT: %s", err->cause);
    plan->location = stg_s3_endpoint_url(&endpoint);
    return chosen(plan, STG_S3_INSTANCE, stg_copy("the instance's role"));
}

static int from_own_settings(const struct stg_s3_inputs *inputs, struct stg_s3_plan *plan,
                             struct stg_error *err)
{
    STG_AUTO_FREE char *origin = stg_format("profile '%s'", inputs->profile_name);
    int rc = take_fixed(stg_s3_setting(inputs, "aws_access_key_id"),
                        stg_s3_setting(inputs, "aws_secret_access_key"),
                        stg_s3_setting(inputs, "aws_session_token"), origin, plan, err);
    if (rc != 0)
        return rc;
    plan->location = stg_s3_copy_optional(stg_s3_setting(inputs, "credential_process"));
    if (plan->location)
        return chosen(plan, STG_S3_PROCESS, stg_format("the credential_process of %s", origin));
    if (stg_s3_setting(inputs, "sso_session") || stg_s3_setting(inputs, "sso_start_url"))
        return stg_fail(err, EACCES, EXPORT_REMEDY,
                        "no credentials: %s uses single sign-on, which is not supported", origin);
    return 0;
}

static int from_named_source(const struct stg_s3_inputs *inputs, const char *source,
                             struct stg_s3_plan *plan, struct stg_error *err)
{
    static const struct {
        const char *name;
        chooser *choose;
    } sources[] = { { "Environment", from_environment },
                    { "EcsContainer", from_container },
                    { "Ec2InstanceMetadata", from_instance } };
    for (size_t i = 0; i < STG_COUNT(sources); i++)
        if (strcasecmp(source, sources[i].name) == 0)
            return sources[i].choose(inputs, plan, err);
    return stg_fail(err, EINVAL, "write Environment, EcsContainer or Ec2InstanceMetadata",
                    "profile '%s' has the unknown credential_source '%s'", inputs->profile_name,
                    source);
}

static int follow_profile(const struct stg_s3_inputs *inputs, size_t depth,
                          struct stg_s3_plan *plan, struct stg_error *err);

/* As in AWS's tools, a source profile's own keys count before its role. */
static int from_source_profile(const struct stg_s3_inputs *inputs, const char *name, size_t depth,
                               struct stg_s3_plan *plan, struct stg_error *err)
{
    STG_AUTO(stg_s3_inputs_clear)
    struct stg_s3_inputs source = { inputs->config, inputs->store, .profile_name = name };
    int rc = stg_s3_inputs_read(&source, err);
    if (rc < 0)
        return rc;
    if (stg_s3_setting(&source, "aws_access_key_id") || strcmp(name, inputs->profile_name) == 0)
        return from_own_settings(&source, plan, err);
    return follow_profile(&source, depth + 1, plan, err);
}

static int find_source_of_role(const struct stg_s3_inputs *inputs, size_t depth,
                               struct stg_s3_plan *plan, struct stg_error *err)
{
    const char *profile = stg_s3_setting(inputs, "source_profile");
    const char *source = stg_s3_setting(inputs, "credential_source");
    const char *token_file = STG_FIRST(
        stg_s3_setting(inputs, "web_identity_token_file"),
        profile || source ? NULL : stg_s3_variable(inputs, "AWS_WEB_IDENTITY_TOKEN_FILE"));
    if (!!profile + !!source + !!token_file != 1)
        return stg_fail(err, EINVAL,
                        "give it one of source_profile, credential_source and "
                        "web_identity_token_file",
                        "profile '%s' has a role_arn, and needs one way to assume it",
                        inputs->profile_name);
    if (token_file)
        return take_token_file(inputs, token_file, plan);
    int rc = profile ? from_source_profile(inputs, profile, depth, plan, err)
                     : from_named_source(inputs, source, plan, err);
    if (rc == 0)
        return stg_fail(err, EACCES, "check that setting, and what it names",
                        "no credentials in the %s '%s' of profile '%s'",
                        profile ? "source_profile" : "credential_source",
                        STG_FIRST(profile, source), inputs->profile_name);
    return rc;
}

static int follow_profile(const struct stg_s3_inputs *inputs, size_t depth,
                          struct stg_s3_plan *plan, struct stg_error *err)
{
    const char *arn = stg_s3_setting(inputs, "role_arn");
    if (!arn)
        return from_own_settings(inputs, plan, err);
    if (depth == STG_S3_ROLES_MAX)
        return stg_fail(err, EINVAL, "end the chain in a profile that has keys",
                        "source_profile goes in a circle, or through more than %d roles, at "
                        "profile '%s'",
                        STG_S3_ROLES_MAX, inputs->profile_name);
    if (stg_s3_setting(inputs, "mfa_serial"))
        return stg_fail(err, EACCES, EXPORT_REMEDY,
                        "no credentials: profile '%s' needs an MFA code, which a daemon cannot "
                        "ask for",
                        inputs->profile_name);
    int rc = find_source_of_role(inputs, depth, plan, err);
    if (rc < 0)
        return rc;
    return add_role(plan, arn, stg_s3_setting(inputs, "role_session_name"),
                    stg_s3_setting(inputs, "external_id"),
                    stg_s3_setting(inputs, "duration_seconds"));
}

static int from_profile(const struct stg_s3_inputs *inputs, struct stg_s3_plan *plan,
                        struct stg_error *err)
{
    return follow_profile(inputs, 0, plan, err);
}

static int from_last_resort(const struct stg_s3_inputs *inputs, struct stg_s3_plan *plan,
                            struct stg_error *err)
{
    plan->last_resort = true;
    return from_instance(inputs, plan, err);
}

static int explain_absence(const struct stg_s3_inputs *inputs, struct stg_error *err)
{
    if (inputs->store->credentials_file)
        return stg_fail(err, EACCES, "add aws_access_key_id and aws_secret_access_key to it",
                        "no credentials for profile '%s' in %s", inputs->profile_name,
                        inputs->store->credentials_file);
    return stg_fail(err, EACCES, STG_S3_NO_KEYS_REMEDY, "no credentials in %sprofile '%s'",
                    inputs->store->profile ? "" : "the environment or in ", inputs->profile_name);
}

int stg_s3_plan_make(const struct stg_s3_inputs *inputs, struct stg_s3_plan *out,
                     struct stg_error *err)
{
    static chooser *const chain[] = { from_environment, from_profile, from_web_identity,
                                      from_container, from_last_resort };
    /* A store that names its own keys never borrows those of the daemon or its host. */
    bool own = inputs->store->profile || inputs->store->credentials_file;
    int rc = inputs->store->anonymous;
    for (size_t i = 0; rc == 0 && i < STG_COUNT(chain); i++)
        rc = own && chain[i] != from_profile ? 0 : chain[i](inputs, out, err);
    return rc == 0 ? explain_absence(inputs, err) : STG_MIN(rc, 0);
}

bool stg_s3_plan_is_fixed(const struct stg_s3_plan *plan)
{
    return plan->provider == STG_S3_FIXED && plan->role_count == 0;
}

static bool same_role(const struct stg_s3_role *a, const struct stg_s3_role *b)
{
    return strcmp(a->arn, b->arn) == 0 && strcmp(a->session_name, b->session_name) == 0 &&
           stg_s3_same_optional(a->external_id, b->external_id) &&
           stg_s3_same_optional(a->duration_s, b->duration_s);
}

bool stg_s3_plan_equal(const struct stg_s3_plan *a, const struct stg_s3_plan *b)
{
    bool same = a->provider == b->provider && a->role_count == b->role_count &&
                stg_s3_keys_equal(&a->keys, &b->keys) &&
                stg_s3_same_optional(a->location, b->location) &&
                stg_s3_same_optional(a->token, b->token) &&
                stg_s3_same_optional(a->token_file, b->token_file);
    for (size_t i = 0; same && i < a->role_count; i++)
        same = same_role(&a->roles[i], &b->roles[i]);
    return same;
}

void stg_s3_plan_clear(struct stg_s3_plan *plan)
{
    for (size_t i = 0; i < plan->role_count; i++) {
        free(plan->roles[i].arn);
        free(plan->roles[i].session_name);
        free(plan->roles[i].external_id);
        free(plan->roles[i].duration_s);
    }
    stg_s3_keys_clear(&plan->keys);
    stg_s3_free_secret(plan->token);
    free(plan->location);
    free(plan->token_file);
    free(plan->origin);
    *plan = (struct stg_s3_plan){ 0 };
}
