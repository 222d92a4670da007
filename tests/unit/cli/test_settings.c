#include "unit.h"

#include "local/settings.h"

#define UP(ini, ...) apply(ini, (char *[]){ "shardstage", "up", __VA_ARGS__, NULL })

static int apply(struct cli_ini *ini, char **words)
{
    STG_AUTO(cli_args_clear) struct cli_args args = { 0 };
    struct stg_error err;
    assert_int_equal(parse_words(words, &args, &err), 0);
    return cli_settings_apply(ini, "/no/dir", &args, &err);
}

/* What the daemon of that name would read. */
static struct stg_config *load(const struct cli_ini *ini, const char *name)
{
    STG_AUTO_FREE char *text = cli_ini_text(ini);
    struct stg_config *config = NULL;
    struct stg_error err;
    if (stg_config_load(&(struct stg_config_request){ .text = text, .name = name }, &config, &err))
        fail_msg("%s\n%s", err.cause, text);
    return config;
}

static void the_first_configuration_stays_inside_dir_and_on_loopback(void **state)
{
    (void)state;
    STG_AUTO(cli_ini_clear) struct cli_ini ini = { 0 };
    assert_int_equal(UP(&ini, "--json"), 0);
    STG_AUTO(stg_config_releasep) struct stg_config *config = load(&ini, "cache-1");
    assert_null(config->cluster.orchestrator);
    assert_string_equal(config->cluster.key_file, "/no/dir/cluster.key");
    assert_string_equal(config->cache.drives.items[0].path, "/no/dir/cache");
    assert_string_equal(config->cache.listen, "127.0.0.1:0");
    assert_string_equal(config->view.mount, "/no/dir/mnt");
    assert_string_equal(config->view.node, "cache-1");
    assert_non_null(stg_config_store(config, "default"));
    assert_string_equal(stg_config_store(config, "files")->root, "/");
}

static void comments_and_hand_edits_survive(void **state)
{
    (void)state;
    STG_AUTO(cli_ini_clear) struct cli_ini ini = { 0 };
    cli_ini_parse(&ini, "; ours\n[View]\n  Verify = always ; audit\nthreads = 4\n\n; next\n"
                        "[store.nfs]\nroot = /data\n");
    assert_int_equal(UP(&ini, "--set", "view.threads=8", "--set", "view.verify=always", "--set",
                        "store.nfs.root=/other"),
                     0);
    STG_AUTO_FREE char *text = cli_ini_text(&ini);
    assert_contains(text, "; ours\n[View]\n  Verify = always ; audit\nthreads = 8\n");
    assert_contains(text, "\n\n; next\n[store.nfs]\nroot = /other\n");
    assert_int_equal(UP(&ini, "--json"), 0);
    STG_AUTO_FREE char *again = cli_ini_text(&ini);
    assert_string_equal(again, text);
}

static void repeated_options_replace_the_list_and_an_empty_value_resets(void **state)
{
    (void)state;
    STG_AUTO(cli_ini_clear) struct cli_ini ini = { 0 };
    assert_int_equal(UP(&ini, "--cache", "/no/a", "--mount", "/no/m", "--set",
                        "store.files.allow=ada file:///old/"),
                     0);
    assert_int_equal(UP(&ini, "--cache", "/no/b:1G", "--cache", "/no/c #2:2G", "--set",
                        "view.mount=", "--set", "store.files.allow=* file:///x/", "--set",
                        "store.files.allow=* file:///y/"),
                     0);
    STG_AUTO(stg_config_releasep) struct stg_config *config = load(&ini, "cache-1");
    assert_int_equal(config->cache.drives.count, 2);
    assert_string_equal(config->cache.drives.items[1].path, "/no/c #2");
    assert_int_equal(config->cache.drives.items[1].size_bytes, 2 * STG_GIB);
    assert_int_equal(stg_config_store(config, "files")->allow.count, 2);
    assert_string_equal(config->view.mount, "/no/dir/mnt");
}

static void a_value_cannot_add_lines_of_its_own(void **state)
{
    (void)state;
    STG_AUTO(cli_ini_clear) struct cli_ini ini = { 0 };
    assert_int_equal(UP(&ini, "--set", "store.default.profile=x\n[cluster]\nadmins=eve"), -EINVAL);
    assert_int_equal(UP(&ini, "--mount", "/no/m\rthreads = 1"), -EINVAL);
}

static void each_trial_node_has_a_folder_under_each_path(void **state)
{
    (void)state;
    STG_AUTO(cli_ini_clear) struct cli_ini ini = { 0 };
    assert_int_equal(UP(&ini, "--nodes", "3", "--cache", "/no/a:1G", "--cache", "/no/b", "--set",
                        "node.cache-2.rack=b"),
                     0);
    assert_int_equal(UP(&ini, "--nodes", "2"), 0);
    assert_int_equal(cli_settings_trial_nodes(&ini), 2);
    STG_AUTO(stg_config_releasep) struct stg_config *second = load(&ini, "cache-2");
    assert_string_equal(second->cache.drives.items[0].path, "/no/a/cache-2");
    assert_int_equal(second->cache.drives.items[0].size_bytes, STG_GIB);
    assert_string_equal(second->cache.drives.items[1].path, "/no/b/cache-2");
    assert_string_equal(second->cache.rack, "b");
    assert_string_equal(second->view.node, "none");
    assert_int_equal(UP(&ini, "--nodes", "off"), 0);
    STG_AUTO(stg_config_releasep) struct stg_config *single = load(&ini, "cache-1");
    assert_string_equal(single->cache.drives.items[0].path, "/no/a");
    assert_string_equal(single->view.node, "cache-1");
}

static void a_setting_concerns_only_its_own_daemons(void **state)
{
    (void)state;
    static const char *const daemons[][2] = {
        { "orchestrator", "orchestrator" },
        { "cache", "cache-1" },
        { "cache", "cache-2" },
        { "view", "fuse" },
    };
    static struct {
        char *setting;
        const char *changed; /* a mark for each daemon */
    } cases[] = {
        { "view.threads=2", "---x" },        { "cache.io=plain", "-xx-" },
        { "node.cache-2.rack=b", "--x-" },   { "cluster.admins=ada", "x---" },
        { "cluster.run_dir=/no/r", "xxxx" }, { "store.default.region=eu", "----" },
    };
    for (size_t i = 0; i < STG_COUNT(cases) * STG_COUNT(daemons); i++) {
        const char *const *daemon = daemons[i % STG_COUNT(daemons)];
        STG_AUTO(cli_ini_clear) struct cli_ini ini = { 0 };
        assert_int_equal(UP(&ini, "--nodes", "2"), 0);
        STG_AUTO_FREE char *before = cli_settings_fingerprint(&ini, daemon[0], daemon[1]);
        assert_int_equal(UP(&ini, "--nodes", "3", "--set", cases[i / 4].setting), 0);
        STG_AUTO_FREE char *after = cli_settings_fingerprint(&ini, daemon[0], daemon[1]);
        assert_int_equal(strcmp(before, after) ? 'x' : '-', cases[i / 4].changed[i % 4]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_configuration_stays_inside_dir_and_on_loopback),
        cmocka_unit_test(comments_and_hand_edits_survive),
        cmocka_unit_test(repeated_options_replace_the_list_and_an_empty_value_resets),
        cmocka_unit_test(a_value_cannot_add_lines_of_its_own),
        cmocka_unit_test(each_trial_node_has_a_folder_under_each_path),
        cmocka_unit_test(a_setting_concerns_only_its_own_daemons),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
