#include "shardstage/api.h"
#include "shardstage/namespace.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define VERSION(number) "{'version':" #number ",'uid':'0123456789abcdef0123456789abcdef'}"
#define ONLY(name, versions) "{'datasets':[{'name':'" name "','versions':[" versions "]}]}"

/* Takes ' for ". */
static int parse(const char *text, struct stg_namespace **out)
{
    STG_AUTO_FREE char *copy = stg_copy(text);
    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';
    STG_AUTO_JSON json_t *reply = json_loads(copy, 0, NULL);
    struct stg_error err;
    assert_non_null(reply);
    return stg_namespace_parse(reply, out, &err);
}

static void names_versions_and_nodes_are_found_in_any_order(void **state)
{
    (void)state;
    STG_AUTO_NAMESPACE struct stg_namespace *names = NULL;
    assert_int_equal(parse("{'nodes':[{'id':9,'name':'n9'},{'id':2,'name':'n2','rack':null}],"
                           "'datasets':[{'name':'z','versions':[" VERSION(5) "," VERSION(
                               2) "]},"
                                  "{'name':'unlisted','versions':[]},"
                                  "{'name':'a','versions':[" VERSION(1) "]}]}",
                           &names),
                     0);
    const struct stg_known_dataset *dataset = stg_namespace_dataset(names, "z");
    assert_int_equal(stg_namespace_version(dataset, 0)->number, 5);
    assert_int_equal(stg_namespace_version(dataset, 2)->number, 2);
    assert_null(stg_namespace_version(dataset, 3));
    assert_non_null(stg_namespace_dataset(names, "a"));
    assert_null(stg_namespace_version(stg_namespace_dataset(names, "unlisted"), 0));
    assert_string_equal(stg_namespace_node(names, 2)->name, "n2");
    assert_null(stg_namespace_node(names, 3));
}

static void only_the_listed_users_and_groups_are_admitted(void **state)
{
    (void)state;
    STG_AUTO_NAMESPACE struct stg_namespace *names = NULL;
    assert_int_equal(parse("{'datasets':[{'name':'a','versions':[" VERSION(
                               1) "],"
                                  "'readers':{'uids':[1000,7,1000,'root'],'gids':[50]}},"
                                  "{'name':'b','versions':[" VERSION(1) "]}]}",
                           &names),
                     0);
    const struct stg_readers *readers = &names->datasets[0].readers;
    assert_int_equal(readers->uids.count, 2);
    assert_true(stg_readers_admit(readers, 7, NULL, 0));
    assert_true(stg_readers_admit(readers, 8, (uint32_t[]){ 8, 50 }, 2));
    assert_false(stg_readers_admit(readers, 50, (uint32_t[]){ 7 }, 1));
    assert_false(stg_readers_admit(readers, 0, NULL, 0));
    assert_false(stg_readers_admit(&names->datasets[1].readers, 7, NULL, 0));
}

static void a_malformed_reply_is_refused_whole(void **state)
{
    (void)state;
    const char *replies[] = {
        "[]",
        "{'generation':3}",
        ONLY("", VERSION(1)),
        ONLY("a/b", VERSION(1)),
        ONLY("a@1", VERSION(1)),
        ONLY("a", VERSION(0)),
        ONLY("a", "{'version':1,'uid':'12'}"),
    };
    for (size_t i = 0; i < STG_COUNT(replies); i++) {
        struct stg_namespace *names = NULL;
        assert_int_equal(parse(replies[i], &names), -EBADMSG);
        assert_null(names);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_versions_and_nodes_are_found_in_any_order),
        cmocka_unit_test(only_the_listed_users_and_groups_are_admitted),
        cmocka_unit_test(a_malformed_reply_is_refused_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
