/* Which provider a store's keys come from, and what providers say. Nothing here asks one. */
#include "../lib/check.h"

#include "keys/grant.h"
#include "s3/settings.h"

#define AUTO_SETTINGS STG_AUTO(stg_s3_settings_releasep) struct stg_s3_settings
#define KEYS "AWS_ACCESS_KEY_ID=env AWS_SECRET_ACCESS_KEY=hunter2 "
#define WEB "AWS_WEB_IDENTITY_TOKEN_FILE=/token AWS_ROLE_ARN=web "
#define AGENT "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI=/v2/id "
#define FULL "AWS_CONTAINER_CREDENTIALS_FULL_URI="
#define MINUTE_MS 60000

static int load(const char *section, const char *environment, struct stg_s3_settings **out,
                struct stg_error *err)
{
    put_file("^/.aws/config",
             "[profile tool]\ncredential_process = get \"my keys\"\n"
             "[profile one]\nrole_arn = 1\nsource_profile = tool\n"
             "[profile two]\nrole_arn = 2\nsource_profile = one\n"
             "[profile self]\nrole_arn = s\nsource_profile = self\n"
             "aws_access_key_id = k\naws_secret_access_key = hunter2\n"
             "[profile web]\nrole_arn = w\nweb_identity_token_file = ~/token\n"
             "[profile env]\nrole_arn = e\ncredential_source = Environment\n"
             "[profile empty]\nregion = r\n"
             "[profile ping]\nrole_arn = p\nsource_profile = pong\n"
             "[profile pong]\nrole_arn = p\nsource_profile = ping\n"
             "[profile bare]\nrole_arn = b\n"
             "[profile lost]\nrole_arn = l\nsource_profile = gone\n"
             "[profile odd]\nrole_arn = o\ncredential_source = Moon\n"
             "[profile mfa]\nrole_arn = m\nsource_profile = tool\nmfa_serial = 1\n");
    STG_AUTO_FREE char *text = stg_format("[store s]\n%s", section);
    STG_AUTO_FREE char *variables = stg_format("HOME=^ %s", environment);
    STG_AUTO(stg_config_releasep) struct stg_config *config = config_of(text, variables);
    return stg_s3_settings_load(config, config->stores, out, err);
}

TEST(the_first_provider_that_is_set_up_is_chosen)
{
    static const struct {
        const char *section, *environment;
        enum stg_s3_provider provider;
        const char *where, *roles;
    } cases[] = {
        { "", KEYS WEB AGENT "AWS_PROFILE=tool", STG_S3_FIXED, "", "" },
        { "", WEB AGENT "AWS_PROFILE=tool", STG_S3_PROCESS, "get \"my keys\"", "" },
        { "", WEB AGENT, STG_S3_WEB_IDENTITY, "/token", "w" },
        { "", AGENT FULL "http://[::1]/", STG_S3_CONTAINER, "http://169.254.170.2/v2/id", "" },
        { "", FULL "http://127.0.0.2:80/a?b", STG_S3_CONTAINER, "http://127.0.0.2:80/a?b", "" },
        { "", "AWS_PROFILE=empty", STG_S3_INSTANCE, "http://169.254.169.254", "" },
        { "", "AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE=ipv6", STG_S3_INSTANCE,
          "http://[fd00:ec2::254]", "" },
        { "profile = two", KEYS, STG_S3_PROCESS, "get \"my keys\"", "12" },
        { "profile = self", "", STG_S3_FIXED, "", "s" },
        { "profile = web", "", STG_S3_WEB_IDENTITY, "^/token", "w" },
        { "profile = env", KEYS, STG_S3_FIXED, "", "e" },
    };
    EACH (it, cases) {
        AUTO_SETTINGS *settings = NULL;
        struct stg_error err;
        char roles[STG_S3_ROLES_MAX + 1] = "";
        assert_ok(load(it->section, it->environment, &settings, &err));
        const struct stg_s3_plan *plan = &settings->plan;
        for (size_t i = 0; i < plan->role_count; i++)
            roles[i] = plan->roles[i].arn[0];
        assert_int_equal(plan->provider, it->provider);
        assert_string_equal(STG_FIRST(plan->location, plan->token_file, ""), here(it->where));
        assert_string_equal(roles, it->roles);
    }
}

TEST(a_provider_that_is_set_up_wrongly_is_named)
{
    static const struct {
        const char *section, *environment, *words;
        int code;
    } cases[] = {
        { "profile = empty", KEYS WEB AGENT, "no credentials in profile 'empty'", EACCES },
        { "profile = ping", "", "goes in a circle", EINVAL },
        { "profile = bare", "", "needs one way to assume it", EINVAL },
        { "profile = lost", "", "no profile 'gone'", EINVAL },
        { "profile = odd", "", "unknown credential_source 'Moon'", EINVAL },
        { "profile = env", "", "no credentials in the credential_source", EACCES },
        { "profile = mfa", "", "MFA", EACCES },
        { "", "AWS_WEB_IDENTITY_TOKEN_FILE=/token", "has no role", EACCES },
        { "", FULL "http://127.0.0.1.example/", "not a URL that keys may come from", EINVAL },
        { "", FULL "http://localhost:hunter2@example/", "not a URL that keys", EINVAL },
        { "", FULL "file:///keys", "not a URL that keys", EINVAL },
    };
    EACH (it, cases) {
        struct stg_s3_settings *settings = NULL;
        struct stg_error err;
        assert_fails(load(it->section, it->environment, &settings, &err), it->code, it->words);
        assert_true(err.remedy[0] && !strstr(err.cause, "hunter2"));
    }
}

TEST(roles_are_assumed_at_aws_only_for_a_store_at_aws)
{
    static const char *const cases[][3] = {
        { "region = eu-west-1", WEB, "https://sts.eu-west-1.amazonaws.com" },
        { "endpoint = https://b.vpce.amazonaws.com", WEB, "https://sts.us-east-1.amazonaws.com" },
        { "endpoint = https://notamazonaws.com", WEB, "https://notamazonaws.com" },
        { "endpoint = http://own", WEB "AWS_ENDPOINT_URL_STS=http://sts", "http://sts" },
        { "sts_endpoint = http://own/a", WEB "AWS_ENDPOINT_URL_STS=http://sts", "http://own/a" },
    };
    EACH (it, cases) {
        AUTO_SETTINGS *settings = NULL;
        struct stg_error err;
        assert_ok(load((*it)[0], (*it)[1], &settings, &err));
        assert_made(stg_s3_endpoint_url(&settings->sts_endpoint), (*it)[2]);
    }
}

TEST(an_expiry_is_read_in_each_form_that_tools_print)
{
    static const char *const same[] = { "2030-01-02T03:04:05Z", "2030-01-02T03:04:05.123456Z",
                                        "2030-01-02T05:04:05+02:00", "2030-01-01 22:04:05.1-0500",
                                        "2030-01-02T03:04:05" };
    static const char *const bad[] = { "", "soon", "2030-01-02", "2030-01-02T03:04:05 tea" };
    EACH (it, same)
        assert_int_equal(stg_s3_time_parse(*it), 1893553445);
    EACH (it, bad)
        assert_int_equal(stg_s3_time_parse(*it), 0);
}

TEST(a_damaged_grant_is_refused_unquoted_or_has_keys_fit_for_a_header)
{
    static const char *const documents[] = {
        "{\"Version\":1,\"AccessKeyId\":\"ZZ\",\"SecretAccessKey\":\"ZZ\",\"SessionToken\":\"ZZ\"}",
        "<R><X><Credentials><AccessKeyId>ZZ</AccessKeyId><SecretAccessKey>ZZ</SecretAccessKey>"
        "<SessionToken>ZZ</SessionToken></Credentials></X></R>",
    };
    uint64_t seed = 1;
    unsigned accepted = 0;
    for (int i = 0; i < 10000; i++) {
        STG_AUTO_FREE char *text = mutate(&seed, documents[i % 2]);
        struct stg_s3_grant grant = { 0 };
        struct stg_error err;
        int rc = i % 2 ? stg_s3_grant_from_sts(text, strlen(text), "it", &grant, &err)
                       : stg_s3_grant_from_json(text, strlen(text), true, "it", &grant, &err);
        accepted += rc == 0;
        assert_true(rc < 0 ? !strchr(err.cause, 'Z')
                           : stg_s3_is_token(grant.keys.access_key) &&
                                 stg_s3_is_token(grant.keys.token ? grant.keys.token : ""));
        stg_s3_keys_clear(&grant.keys);
    }
    assert_in_range(accepted, 100, 5000);
}

TEST(keys_are_renewed_well_ahead_and_failures_back_off)
{
    assert_int_equal(stg_s3_renewal_delay_ms(60 * MINUTE_MS), 45 * MINUTE_MS);
    assert_int_equal(stg_s3_renewal_delay_ms(10 * MINUTE_MS), 5 * MINUTE_MS);
    assert_int_equal(stg_s3_renewal_delay_ms(1), 1000);
    assert_int_equal(stg_s3_renewal_retry_ms(10 * MINUTE_MS, 1), 200);
    assert_int_equal(stg_s3_renewal_retry_ms(10 * MINUTE_MS, UINT_MAX), 30000);
    assert_int_equal(stg_s3_renewal_retry_ms(-5, UINT_MAX), 3000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(the_first_provider_that_is_set_up_is_chosen),
        scratch_test(a_provider_that_is_set_up_wrongly_is_named),
        scratch_test(roles_are_assumed_at_aws_only_for_a_store_at_aws),
        cmocka_unit_test(an_expiry_is_read_in_each_form_that_tools_print),
        cmocka_unit_test(a_damaged_grant_is_refused_unquoted_or_has_keys_fit_for_a_header),
        cmocka_unit_test(keys_are_renewed_well_ahead_and_failures_back_off),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
