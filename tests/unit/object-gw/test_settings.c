/* Where an S3 store is and whose keys it uses. Nothing here sends a request. */
#include "../lib/check.h"

#include "s3/settings.h"
#include "shardstage/store.h"

#define AUTO_SETTINGS STG_AUTO(stg_s3_settings_releasep) struct stg_s3_settings
#define KEYS "HOME=^ AWS_ACCESS_KEY_ID=env AWS_SECRET_ACCESS_KEY=hunter2 "

static int load(const char *section, const char *environment, struct stg_s3_settings **out,
                struct stg_error *err)
{
    STG_AUTO_FREE char *text = stg_format("[store s]\n%s", section);
    STG_AUTO(stg_config_releasep) struct stg_config *config = config_of(text, environment);
    return stg_s3_settings_load(config, config->stores, out, err);
}

static struct stg_s3_settings *loaded(const char *section, const char *environment)
{
    struct stg_s3_settings *settings = NULL;
    struct stg_error err;
    assert_ok(load(section, environment, &settings, &err));
    return settings;
}

static void write_profiles(void)
{
    put_file("^/.aws/config", "[default]\nregion = file\nendpoint_url = http://general\n"
                              "ca_bundle = ~/ca\n"
                              "[profile lab]\ns3 =\n  endpoint_url = http://nested\n"
                              "  addressing_style = virtual\nregion = lab\n"
                              "[profile sso]\nsso_session = x\n");
    put_file("^/.aws/credentials", "[default]\naws_access_key_id = home\n"
                                   "aws_secret_access_key = hunter2\n"
                                   "[lab]\naws_access_key_id = lab\naws_secret_access_key = s\n");
    put_file("^/own", "[default]\naws_access_key_id = own\naws_secret_access_key = s\n");
}

TEST(the_section_outranks_the_environment_which_outranks_the_profile)
{
    static const struct {
        const char *section, *environment, *host, *region, *key;
    } cases[] = {
        { "", "HOME=^", "general", "file", "home" },
        { "", "HOME=^ AWS_PROFILE=lab", "nested", "lab", "lab" },
        { "", "AWS_SHARED_CREDENTIALS_FILE=^/own", "", "us-east-1", "own" },
        { "", KEYS "AWS_ENDPOINT_URL=http://all AWS_DEFAULT_REGION=d", "all", "d", "env" },
        { "", KEYS "AWS_ENDPOINT_URL=http://all AWS_ENDPOINT_URL_S3=http://s3", "s3", "file",
          "env" },
        { "", KEYS "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=true AWS_DEFAULT_REGION=d AWS_REGION=r", "",
          "r", "env" },
        { "profile = lab", KEYS "AWS_PROFILE=sso", "nested", "lab", "lab" },
        { "endpoint = http://own\nregion = own\ncredentials_file = ^/own",
          KEYS "AWS_ENDPOINT_URL=http://all AWS_REGION=r", "own", "own", "own" },
    };
    write_profiles();
    EACH (it, cases) {
        AUTO_SETTINGS *settings = loaded(it->section, it->environment);
        assert_string_equal(settings->endpoint.host, it->host);
        assert_string_equal(settings->region.text, it->region);
        assert_string_equal(settings->plan.keys.access_key, it->key);
    }
}

TEST(trust_comes_from_the_most_particular_setting)
{
    static const char *const cases[][3] = {
        { "ca_file = /own", KEYS "AWS_CA_BUNDLE=/aws", "/own" },
        { "", KEYS "AWS_CA_BUNDLE=/aws", "/aws" },
        { "", KEYS "SSL_CERT_FILE=/ssl", "^/ca" },
        { "", KEYS "SSL_CERT_FILE=/ssl AWS_PROFILE=lab", "/ssl" },
    };
    write_profiles();
    EACH (it, cases) {
        AUTO_SETTINGS *settings = loaded((*it)[0], (*it)[1]);
        assert_string_equal(settings->transport.ca_file, here((*it)[2]));
    }
}

TEST(a_wrong_setting_is_named_and_no_secret_is)
{
    static const struct {
        const char *section, *environment, *words;
        int code;
    } cases[] = {
        { "", "AWS_EC2_METADATA_DISABLED=true", "no credentials", EACCES },
        { "", "AWS_SECRET_ACCESS_KEY=hunter2", "has no AWS_ACCESS_KEY_ID", EACCES },
        { "", KEYS "AWS_SESSION_TOKEN=hunter2\r\nX:1", "not plain ASCII", EACCES },
        { "", "HOME=^ AWS_PROFILE=sso", "single sign-on, which is not supported", EACCES },
        { "", "HOME=^ AWS_PROFILE=lob", "no profile 'lob'", EINVAL },
        { "", KEYS "AWS_REGION=a/b", "not the name of a region", EINVAL },
        { "", KEYS "AWS_ENDPOINT_URL=minio:9000", "does not begin with", EINVAL },
        { "", KEYS "AWS_ENDPOINT_URL=http://h:port", "not a valid URL", EINVAL },
        { "", KEYS "AWS_ENDPOINT_URL=http://u:hunter2@h", "user name", EINVAL },
        { "credentials_file = ^/absent", KEYS, "absent: No such file", EINVAL },
        { "credentials_file = ^/wrapped", KEYS, "wrapped:3: expected", EINVAL },
        { "credentials_file = ^/headless", KEYS, "headless:2: expected a heading", EINVAL },
    };
    write_profiles();
    put_file("^/headless", "\r\naws_secret_access_key = hunter2\r\n");
    put_file("^/wrapped", "[default]\naws_session_token = abc\nhunter2\n");
    EACH (it, cases) {
        struct stg_s3_settings *settings = NULL;
        struct stg_error err;
        assert_fails(load(it->section, it->environment, &settings, &err), it->code, it->words);
        assert_true(err.remedy[0] && !strstr(err.cause, "hunter2"));
    }
}

TEST(a_profile_reads_the_same_however_it_was_saved)
{
    static const char *const forms[] = {
        "[lab]\nkey=a/+#b==",
        "; it's old\r[other]\rkey = no\r[lab]\rkey = a/+#b==\r",
        "[lab]\naws_session_token =\n key = a/+#b==\n",
        "\xef\xbb\xbf[profile lab]\r\nKEY : a/+#b== ; why\r\n",
        "[other]\nnot a setting\n[ profile \"lab\" ] # why\n\tkey = 'a/+#b=='\n[lab2]\nkey = no\n",
        "[lab]\nkey = old\ns3 =\n  key = nested\nkey = a/+#b==\xc2\xa0\n",
    };
    EACH (it, forms) {
        STG_AUTO(stg_s3_profile_clear) struct stg_s3_profile profile = { 0 };
        struct stg_error err;
        assert_ok(stg_s3_profile_parse(&profile, "f", *it, "profile", "lab", &err));
        assert_string_equal(stg_s3_profile_get(&profile, "key"), "a/+#b==");
    }
}

TEST(a_command_keeps_its_quotes_and_default_has_any_case)
{
    STG_AUTO(stg_s3_profile_clear) struct stg_s3_profile profile = { 0 };
    struct stg_error err;
    const char *text = "[Default]\ncredential_process = \"/my tool\" \"a ; #b\" ; why\n";
    assert_ok(stg_s3_profile_parse(&profile, "f", text, "profile", "default", &err));
    assert_string_equal(stg_s3_profile_get(&profile, "credential_process"),
                        "\"/my tool\" \"a ; #b\"");
}

TEST(a_damaged_profile_is_read_or_refused_without_being_quoted)
{
    uint64_t seed = 1;
    for (int i = 0; i < 5000; i++) {
        STG_AUTO_FREE char *text = mutate(&seed, "[profile 'a']\ns3 =\n  x = \"1\" # c\nk = ZZ\n");
        STG_AUTO(stg_s3_profile_clear) struct stg_s3_profile profile = { 0 };
        struct stg_error err;
        if (stg_s3_profile_parse(&profile, "f", text, "profile", "a", &err) < 0)
            assert_null(strchr(err.cause, 'Z'));
        assert_int_equal(profile.settings.count % 2, 0);
    }
}

TEST(the_bucket_is_in_the_host_only_where_that_is_safe)
{
    static const struct {
        const char *section, *url, *address;
    } cases[] = {
        { "", "s3://b/k", "https://b.s3.us-east-1.amazonaws.com/k" },
        { "", "s3://b.c/k", "https://s3.us-east-1.amazonaws.com/b.c/k" },
        { "addressing = path", "s3://b/", "https://s3.us-east-1.amazonaws.com/b" },
        { "region = cn-north-1", "s3://b/", "https://b.s3.cn-north-1.amazonaws.com.cn/" },
        { "endpoint = https://h:443/", "s3://b//k", "https://h/b//k" },
        { "endpoint = http://[::1]:9000/s3/", "s3://b/k", "http://[::1]:9000/s3/b/k" },
        { "endpoint = http://h\naddressing = virtual", "s3://b/k", "http://b.h/k" },
        { "endpoint = http://h\naddressing = virtual", "s3://t:b/k", "http://h/t:b/k" },
    };
    EACH (it, cases) {
        AUTO_SETTINGS *settings = loaded(it->section, KEYS);
        STG_AUTO(stg_s3_address_clear)
        struct stg_s3_address address = stg_s3_address(&settings->endpoint, settings->addressing,
                                                       settings->region.text, it->url);
        assert_made(stg_format("%s%s", address.origin, address.path), it->address);
    }
}

TEST(a_description_says_where_and_whose_keys)
{
    static const char *const expected[] = {
        "https://h:9000, with keys from the environment",
        "AWS S3 in us-east-1, anonymous",
        "the files below /data",
    };
    STG_AUTO(stg_config_releasep)
    struct stg_config *config = config_of("[store a]\nendpoint = https://h:9000\n"
                                          "[store b]\nanonymous = yes\n[store c]\nroot = /data\n",
                                          KEYS);
    for (size_t i = 0; i < STG_COUNT(expected); i++) {
        struct stg_error err;
        char *text = NULL;
        assert_ok(stg_store_describe(config, &config->stores[i], &text, &err));
        assert_made(text, expected[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(the_section_outranks_the_environment_which_outranks_the_profile),
        scratch_test(trust_comes_from_the_most_particular_setting),
        scratch_test(a_wrong_setting_is_named_and_no_secret_is),
        cmocka_unit_test(a_profile_reads_the_same_however_it_was_saved),
        cmocka_unit_test(a_command_keeps_its_quotes_and_default_has_any_case),
        cmocka_unit_test(a_damaged_profile_is_read_or_refused_without_being_quoted),
        scratch_test(the_bucket_is_in_the_host_only_where_that_is_safe),
        scratch_test(a_description_says_where_and_whose_keys),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
