/* The configuration file, --set, and AWS's config and credentials files. */
#include "../fuzz.h"

#include "s3/address.h"
#include "s3/profile.h"

static void load(const char *text, const char *override)
{
    const struct stg_strings none = { 0 };
    STG_AUTO(stg_strings_clear) struct stg_strings overrides = { 0 };
    if (override)
        stg_strings_add(&overrides, override);
    const struct stg_config_request request = {
        .text = text, .name = "gpu01", .overrides = &overrides, .environment = &none
    };
    STG_AUTO(stg_config_releasep) struct stg_config *config = NULL;
    struct stg_error err;
    if (!fuzz_accepted(stg_config_load(&request, &config, &err), &err))
        return;
    for (size_t i = 0; i < config->store_count; i++) {
        const struct stg_store_config *store = &config->stores[i];
        struct stg_s3_endpoint endpoint;
        assert_ptr_equal(stg_config_store(config, store->name), store);
        if (store->endpoint &&
            fuzz_accepted(stg_s3_endpoint_parse(store->endpoint, &endpoint, &err), &err))
            assert_null(strpbrk(endpoint.host, "\r\n/@ "));
    }
}

void fuzz_one(char *text, size_t size)
{
    struct stg_s3_profile profile = { 0 };
    struct stg_error err;
    if (fuzz_accepted(stg_s3_profile_parse(&profile, "file", text, "profile", "lab", &err), &err))
        assert_int_equal(profile.settings.count % 2, 0);
    stg_s3_profile_clear(&profile);
    load(text, NULL);
    if (!memchr(text, '\n', size))
        load("", text);
}

void fuzz_seeds(void)
{
    struct stg_config_key key;
    for (size_t i = 0; stg_config_key_at(i, &key); i++) {
        STG_AUTO_FREE char *setting =
            stg_format("%s.%s=%s", key.section, key.name, key.fallback ? key.fallback : "/a");
        fuzz_seed_text(setting);
    }
    fuzz_seed_text("[cluster]\norchestrator = [::1]:7470 ; why\nadmins = ada, @ops\n"
                   "[node gpu]\nhosts = head,gpu[01-64,70]\npath = '/nvme0:1.5T'\n"
                   "[store default]\nendpoint = https://s3.example.org:9000/base\n"
                   "allow = @vision s3://data/\n[quota *]\nbytes = 5T\nmax_pin = 2 weeks\n");
    fuzz_seed_text(
        "[profile lab]\r\nregion = eu-west-1 # why\r\ns3 =\r\n  addressing_style = path\r\n");
}
