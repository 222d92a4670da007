/* The configuration file, its overrides, and its reference page. */
#include "check.h"

#include "shardstage/hostlist.h"

#define AUTO_CONFIG STG_AUTO(stg_config_releasep) struct stg_config
#define SET(...) ((const char *[]){ __VA_ARGS__, NULL })

static const char site[] = "[cluster]\n"
                           "orchestrator = head\n"
                           "admins = ada, @ops\n"
                           "[cache]\n"
                           "path = /nvme0:3T\n"
                           "path = /nvme1\n"
                           "address = %h-data\n"
                           "rack = a\n"
                           "staging_rate = 2GiB/s\n"
                           "[node big]\n"
                           "hosts = store[01-04], Spare.example.org\n"
                           "path = /big:30T\n"
                           "rack = b\n"
                           "[node gpu9]\n"
                           "io = plain\n"
                           "[store default]\n"
                           "endpoint = https://s3.example.org\n"
                           "allow = ada, @vision s3://vision/train\n"
                           "[store nfs]\n"
                           "root = /shared//data/\n"
                           "allow = * /shared/./data/open sets\n";

static int load(const char *text, const char *host, const char *const *settings,
                struct stg_config **out, struct stg_error *err)
{
    STG_AUTO(stg_strings_clear) struct stg_strings overrides = { 0 };
    for (; settings && *settings; settings++)
        stg_strings_add(&overrides, *settings);
    const struct stg_config_request request = {
        .path = "f", .text = text, .name = host, .overrides = &overrides
    };
    return stg_config_load(&request, out, err);
}

static struct stg_config *loaded(const char *text, const char *host, const char *const *settings)
{
    struct stg_config *config = NULL;
    struct stg_error err;
    assert_ok(load(text, host, settings, &config, &err));
    return config;
}

TEST(an_empty_file_gives_defaults_that_listen_only_on_loopback)
{
    AUTO_CONFIG *config = loaded("", "h", NULL);
    assert_null(config->cluster.orchestrator);
    assert_null(config->orchestrator.listen);
    assert_string_equal(config->cache.listen, "127.0.0.1:7471");
    assert_string_equal(config->view.node, "h");
    assert_int_equal(config->store_count, 0);
}

TEST(values_are_completed_for_this_host)
{
    AUTO_CONFIG *config = loaded(site, "gpu1", NULL);
    assert_string_equal(config->cluster.orchestrator, "head:7470");
    assert_string_equal(config->cluster.admins.items[1], "@ops");
    assert_string_equal(config->cache.address, "gpu1-data");
    assert_int_equal(config->cache.staging_rate, 2 * STG_GIB);
    assert_int_equal(config->cache.drives.count, 2);
    assert_int_equal(config->cache.drives.items[0].size_bytes, 3072 * STG_GIB);
    assert_int_equal(config->cache.drives.items[1].size_bytes, 0);
}

TEST(a_rule_is_one_name_and_a_folder_as_sources_spell_it)
{
    AUTO_CONFIG *config = loaded(site, "gpu1", NULL);
    const struct stg_rule_list *rules = &stg_config_store(config, "default")->allow;
    const struct stg_store_config *nfs = stg_config_store(config, "nfs");
    assert_int_equal(rules->count, 2);
    assert_string_equal(rules->items[0].who, "ada");
    assert_string_equal(rules->items[1].who, "@vision");
    assert_string_equal(rules->items[1].prefix, "s3://vision/train/");
    assert_string_equal(nfs->root, "/shared/data");
    assert_string_equal(nfs->allow.items[0].prefix, "file:///shared/data/open sets/");
}

TEST(a_node_section_applies_to_its_hosts_and_replaces_the_drives)
{
    static const struct {
        const char *host, *rack, *drive;
        int io;
    } cases[] = {
        { "store04", "b", "/big", STG_IO_AUTO },  { "spare", "b", "/big", STG_IO_AUTO },
        { "store0", "a", "/nvme0", STG_IO_AUTO }, { "big", "a", "/nvme0", STG_IO_AUTO },
        { "gpu9", "a", "/nvme0", STG_IO_PLAIN },
    };
    EACH (it, cases) {
        AUTO_CONFIG *config = loaded(site, it->host, NULL);
        assert_string_equal(config->cache.rack, it->rack);
        assert_string_equal(config->cache.drives.items[0].path, it->drive);
        assert_int_equal(config->cache.io, it->io);
    }
}

TEST(an_override_outranks_the_file_and_its_node_sections)
{
    AUTO_CONFIG *config =
        loaded(site, "store01",
               SET("cache.rack=y", "cache.rack=z", "cache.path=/x", "cache.path=/y",
                   "cluster.orchestrator=", "store.region=auto", "store.a.b.profile=p=q"));
    assert_string_equal(config->cache.rack, "z");
    assert_int_equal(config->cache.drives.count, 2);
    assert_string_equal(config->cache.drives.items[1].path, "/y");
    assert_null(config->cluster.orchestrator);
    assert_string_equal(stg_config_store(config, "default")->region, "auto");
    assert_string_equal(stg_config_store(config, "a.b")->profile, "p=q");

    struct stg_error err;
    assert_fails(load("", "h", SET("verify"), &config, &err), EINVAL, "SECTION.KEY=VALUE");
    assert_fails(load("", "h", SET("view.verify=no"), &config, &err), EINVAL, "--set: view.verify");
}

TEST(a_file_reads_the_same_however_it_was_saved)
{
    static const char *const forms[] = {
        "[view]\nmount=/m#1",
        "\xef\xbb\xbf[view]\r\nmount = /m#1\r\n",
        "[view]\rmount = /m#1\r",
        "# top\n\n  [ View ] ; why\n\tMOUNT\t=\t/m#1/ \t# why\n",
        "[view]\nmount = \"/m#1\" ; why\n",
        "[view]\n[cache]\n[view]\nmount\xc2\xa0=\xc2\xa0/m#1\xc2\xa0\n",
    };
    EACH (it, forms) {
        AUTO_CONFIG *config = loaded(*it, "h", NULL);
        assert_string_equal(config->view.mount, "/m#1");
    }
    AUTO_CONFIG *quoted = loaded("[view]\nmount = \"/a ; b \"\n", "h", NULL);
    assert_string_equal(quoted->view.mount, "/a ; b ");
}

TEST(a_mistake_is_named_with_its_line_and_a_remedy)
{
    static const struct {
        const char *text, *cause, *remedy;
    } cases[] = {
        { "\r\n[cahce]", "f:2: unknown section [cahce]", "did you mean cache?" },
        { "[cache]\npaht = /a", "f:2: unknown key 'paht'", "did you mean path?" },
        { "[cache]\nmount = /a", "f:2: unknown key", "belongs in [view]" },
        { "[store s]\naws_secret_access_key = x", "f:2: unknown key", "credentials_file" },
        { "mount = /a", "f:1: 'mount' stands before any section", "header" },
        { "[view", "f:1: this section header is malformed", "[cache]" },
        { "[view]\nmount: /a", "f:2: this line is neither", "KEY = VALUE" },
        { "[store]", "f:1: the section [store] needs a name", "name it" },
        { "[view]\nmount=/a\nmount=/b", "f:3: mount is already set at f:2", "keep one" },
        { "[view]\nmount = ~/m", "f:2: view.mount: '~/m' is not an absolute", "'/'" },
        { "[view]\npassthrough = maybe", "f:2: view.passthrough", "yes or no" },
        { "[view]\nmemory = 256", "f:2: view.memory: 256 is not between 16.0 MiB", "" },
        { "[view]\nnode_timeout = 2", "'2' is not a duration", "90s" },
        { "[cache]\nio = uring", "f:2: cache.io", "auto|io_uring|plain" },
        { "[cache]\nserve_rate = 10Gb/s", "bits or bytes", "bytes a second" },
        { "[cache]\npath = /a:500", "smaller than 1 MiB", "unit" },
        { "[cache]\npath = /a:1T, /b:1T", "more than one drive", "a line of its own" },
        { "[cache]\npath = /a\npath = /a/:1G", "f:3: cache.path: /a is given twice", "once" },
        { "[node other]\nfetches = 0", "f:2: node.fetches", "" },
        { "[node other]\nhosts = a[2-1]", "f:2: node.hosts", "store[01-04]" },
        { "[cluster]\norchestrator = http://head", "not an address", "head:7470" },
        { "[orchestrator]\nhigh_watermark = 0.9", "f:2: orchestrator.high_watermark", "90%" },
        { "[orchestrator]\nhigh_watermark = 70", "f:2: the low watermark, 80%", "lower" },
        { "[store s]\nendpoint = minio:9000", "not a URL", "https://" },
        { "[store s]\nendpoint = http://h\nroot = /a", "f:3: store s has both", "its own" },
        { "[store s]\nallow = s3://b/", "not a rule", "WHO" },
        { "[store s]\nallow = ada s3://b/*", "not a rule", "WHO" },
        { "[store s]\nallow = ada s3://b/ s3://c/", "not a rule", "one folder" },
        { "[store s]\nallow = @ ops s3://b/", "without a group", "WHO" },
        { "[store s]\nroot = /a\nallow = * /a/../b", "not a rule", "WHO" },
        { "[store s]\nroot = /a\nallow = * /ab", "cannot allow file:///ab/", "move the rule" },
    };
    EACH (it, cases) {
        struct stg_config *config = NULL;
        struct stg_error err;
        assert_fails(load(it->text, "h", NULL, &config, &err), EINVAL, it->cause);
        assert_contains(err.remedy, it->remedy);
    }
}

TEST(a_mistake_never_quotes_what_may_be_a_secret)
{
    static const char *const texts[] = { "hunter2", "[store s]\nendpoint = http://u:hunter2@h",
                                         "[store s]\nsecret_key = hunter2" };
    EACH (it, texts) {
        struct stg_config *config = NULL;
        struct stg_error err;
        assert_fails(load(*it, "h", NULL, &config, &err), EINVAL, "f:");
        assert_null(strstr(err.cause, "hunter2"));
    }
}

TEST(any_damaged_file_loads_or_is_refused_by_line)
{
    uint64_t seed = 1;
    unsigned refused = 0;
    for (int i = 0; i < 5000; i++) {
        STG_AUTO_FREE char *text = mutate(&seed, site);
        AUTO_CONFIG *config = NULL;
        struct stg_error err;
        int rc = load(text, "store02", NULL, &config, &err);
        assert_true(rc == 0 || (rc == -EINVAL && stg_starts_with(err.cause, "f:")));
        refused += rc < 0;
    }
    assert_in_range(refused, 1000, 4900);
}

TEST(the_file_is_found_by_option_then_variable_then_home)
{
    static const char *const order[] = { "^/.local/state/shardstage/shardstage.conf", "^/variable",
                                         "^/option" };
    struct stg_error err;
    setenv("HOME", scratch, 1);
    for (size_t i = 0; i < STG_COUNT(order); i++) {
        AUTO_CONFIG *config = NULL;
        put_file(order[i], "");
        setenv("SHARDSTAGE_CONFIG", i >= 1 ? here(order[1]) : "", 1);
        const struct stg_config_request request = { .path = i == 2 ? here(order[2]) : NULL };
        assert_ok(stg_config_load(&request, &config, &err));
        assert_string_equal(config->path, here(order[i]));
    }
    struct stg_config *none = NULL;
    const struct stg_config_request request = { .path = here("^/wide") };
    assert_fails(stg_config_load(&request, &none, &err), EINVAL, "No such file");
    assert_ok(stg_write_file(request.path, "\xff\xfe[\0v\0", 6, 0600, &err));
    assert_fails(stg_config_load(&request, &none, &err), EINVAL, "UTF-16");
}

TEST(only_the_variables_that_stores_use_are_kept)
{
    setenv("AWS_REGION", "eu-north-1", 1);
    setenv("AWS_PROFILE", "", 1);
    setenv("HOMEWORK", "x", 1);
    AUTO_CONFIG *config = loaded("", "h", NULL);
    assert_string_equal(stg_config_getenv(config, "AWS_REGION"), "eu-north-1");
    assert_null(stg_config_getenv(config, "AWS_REG"));
    assert_null(stg_config_getenv(config, "AWS_PROFILE"));
    assert_null(stg_config_getenv(config, "HOMEWORK"));
}

TEST(host_lists_expand_as_slurms_do)
{
    static const char *const names[] = { "head",    "n09",     "n10",     "n7",
                                         "r1g0-ib", "r1g1-ib", "r2g0-ib", "r2g1-ib" };
    static const char *const bad[] = { "", ",", "n[", "n]", "n[]", "n[a]", "n[1-]", "n[[1]]" };
    STG_AUTO(stg_strings_clear) struct stg_strings hosts = { 0 };
    struct stg_error err;
    assert_ok(stg_hostlist_expand("head, n[09-10,7],r[1-2]g[0-1]-ib", &hosts, &err));
    assert_int_equal(hosts.count, STG_COUNT(names));
    for (size_t i = 0; i < STG_COUNT(names); i++)
        assert_string_equal(hosts.items[i], names[i]);
    EACH (it, bad)
        assert_fails(stg_hostlist_expand(*it, &hosts, &err), EINVAL, "not a list of hosts");
    assert_fails(stg_hostlist_expand("n[0-999][0-999]", &hosts, &err), E2BIG, "more than");
}

/* Tests run from the top of the checkout. */
static char *read_checkout(const char *path)
{
    struct stg_error err;
    char *text = NULL;
    assert_ok(stg_read_file(path, STG_MIB, &text, NULL, &err));
    return text;
}

/* A row is "| `KEY` | `DEFAULT` | MEANING |", under the heading "## [SECTION...". */
static void assert_row_documents(const char *heading, const char *row, size_t index)
{
    struct stg_config_key key;
    if (!stg_config_key_at(index, &key))
        stop_test("there is no key for the row %s", row);
    STG_AUTO_FREE char *title = stg_format("## [%s", key.section);
    STG_AUTO_FREE char *start = key.fallback ? stg_format("| `%s` | `%s` |", key.name, key.fallback)
                                             : stg_format("| `%s` | ", key.name);
    assert_contains(heading, title);
    assert_contains(row, start);
    assert_true(key.fallback || row[strlen(start)] != '`');
    assert_int_equal(strstr(row, "Repeats.") != NULL, key.repeats);
}

TEST(the_reference_has_each_key_with_its_default_and_no_other)
{
    STG_AUTO_FREE char *page = read_checkout("docs/configuration.md");
    const char *heading = "";
    size_t rows = 0;
    for (char *rest = page, *line; (line = strsep(&rest, "\n"));) {
        if (stg_starts_with(line, "## "))
            heading = line;
        else if (stg_starts_with(heading, "## [") && stg_starts_with(line, "| `"))
            assert_row_documents(heading, line, rows++);
    }
    struct stg_config_key key;
    if (stg_config_key_at(rows, &key))
        stop_test("the page lacks %s.%s", key.section, key.name);
}

TEST(a_quota_names_a_user_a_group_or_everyone_and_tells_zero_from_unset)
{
    const char *text = "[quota *]\nbytes = 0\n[quota @domain users]\nmax_pin = Unlimited\n";
    const char *const settings[] = { "quota.ada@example.org.max_pin=2d", NULL };
    STG_AUTO(stg_config_releasep) struct stg_config *config = loaded(text, "h", settings);
    assert_int_equal(config->quota_count, 3);
    assert_int_equal(config->quotas[0].bytes, 0);
    assert_int_equal(config->quotas[1].bytes, STG_LIMIT_UNSET);
    assert_int_equal(config->quotas[1].max_pin_ms, STG_UNLIMITED);
    assert_string_equal(config->quotas[2].who, "ada@example.org");
    struct stg_config *unused = NULL;
    struct stg_error err;
    const char *const bad[] = { "[quota]", "[quota @]", "[quota @*]", "[quota ada, bob]" };
    EACH (it, bad)
        assert_fails(load(*it, "h", NULL, &unused, &err), EINVAL, "one user or group");
    assert_fails(load("[quota a]\nmax_pin = 0s", "h", NULL, &unused, &err), EINVAL, "between");
}

TEST(the_examples_load)
{
    STG_AUTO_FREE char *file = read_checkout("examples/cluster.conf");
    STG_AUTO_FREE char *page = read_checkout("docs/configuration.md");
    stg_config_release(loaded(file, "h", NULL));
    size_t examples = 0;
    for (char *at = page; (at = strstr(at, "```ini\n")); examples++) {
        at += strlen("```ini\n");
        STG_AUTO_FREE char *text = stg_format("%.*s", (int)strcspn(at, "`"), at);
        stg_config_release(loaded(text, "h", NULL));
    }
    assert_true(examples > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_empty_file_gives_defaults_that_listen_only_on_loopback),
        cmocka_unit_test(values_are_completed_for_this_host),
        cmocka_unit_test(a_rule_is_one_name_and_a_folder_as_sources_spell_it),
        cmocka_unit_test(a_node_section_applies_to_its_hosts_and_replaces_the_drives),
        cmocka_unit_test(an_override_outranks_the_file_and_its_node_sections),
        cmocka_unit_test(a_file_reads_the_same_however_it_was_saved),
        cmocka_unit_test(a_mistake_is_named_with_its_line_and_a_remedy),
        cmocka_unit_test(a_mistake_never_quotes_what_may_be_a_secret),
        cmocka_unit_test(any_damaged_file_loads_or_is_refused_by_line),
        scratch_test(the_file_is_found_by_option_then_variable_then_home),
        cmocka_unit_test(only_the_variables_that_stores_use_are_kept),
        cmocka_unit_test(host_lists_expand_as_slurms_do),
        cmocka_unit_test(the_reference_has_each_key_with_its_default_and_no_other),
        cmocka_unit_test(a_quota_names_a_user_a_group_or_everyone_and_tells_zero_from_unset),
        cmocka_unit_test(the_examples_load),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
