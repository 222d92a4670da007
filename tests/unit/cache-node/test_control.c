/* What passes between a node and the orchestrator: orders, reports and the inventory. */
#include "control/describe.h"
#include "samples.h"
#include "shardstage/api.h"
#include "stage/order.h"

#define ID "\"id\": \"000102030405060708090a0b0c0d0e0f\""

static json_t *order_with(const char *changes)
{
    json_t *json = json_loads(
        "{\"order\": 17, " ID ", \"store\": \"default\", \"url\": \"s3://data/a%20b%FF\","
        " \"etag\": \"9b\", \"size\": 200000, \"stripe_size\": 65536, \"slots\": \"ff\","
        " \"priority\": 5, \"rebuild\": true, \"peers\": [{\"address\": \"n:1\", \"slots\": "
        "\"3\"}]}",
        0, NULL);
    MUST(json_object_update_new(json, json_loads(changes, 0, NULL)));
    return json;
}

static void an_order_is_decoded_and_cut_to_the_slots_that_exist(void **state)
{
    (void)state;
    STG_AUTO_JSON json_t *json = order_with("{}");
    struct stg_order *order = NULL;
    MUST(stg_order_parse(json, &order, &err));
    assert_string_equal(order->object.url, "s3://data/a b\xff");
    assert_int_equal(order->number, 17);
    assert_int_equal(order->slots, 0xf);
    assert_true(order->rebuild && !order->verify && order->priority == 5);
    assert_int_equal(order->peer_count, 1);
    assert_int_equal(order->peers[0].slots, 3);
    stg_order_free(order);
}

static void an_unreadable_order_never_passes_for_one_to_drop(void **state)
{
    (void)state;
    const char *faults[] = {
        "{\"slots\": \"xyz\"}", "{\"slots\": null}", "{\"slots\": 0}",
        "{\"id\": \"00\"}",     "{\"size\": -1}",    "{\"stripe_size\": 1000}",
        "{\"url\": \"%0\"}",    "{\"order\": 0}",    "{\"stripe_size\": 4295032832}",
    };
    struct stg_order *order = NULL;
    for (size_t i = 0; i < STG_COUNT(faults); i++) {
        STG_AUTO_JSON json_t *json = order_with(faults[i]);
        MUST_FAIL(stg_order_parse(json, &order, &err), EPROTO, "cannot read");
    }
    STG_AUTO_JSON json_t *drop = json_loads("{\"order\": 1, " ID ", \"slots\": \"0\"}", 0, NULL);
    MUST(stg_order_parse(drop, &order, &err));
    assert_int_equal(order->slots, 0);
    stg_order_free(order);
}

static void reports_merge_and_outlive_a_failed_call(void **state)
{
    (void)state;
    struct stg_reports *reports = stg_reports_new();
    const struct stg_id a = { { 1 } };
    const struct stg_id b = { { 2 } };
    const struct stg_error full = { .code = ENOSPC };
    struct stg_report_list taken;
    stg_reports_add(reports, &a, 1);
    stg_reports_end_order(reports, &a, 7, &full, NULL);
    stg_reports_end_order(reports, &b, 8, &full, NULL);
    stg_reports_add(reports, &a, 2);
    assert_int_equal(stg_reports_take(reports, 10, &taken), 2);
    stg_reports_end_order(reports, &b, 9, NULL, NULL);
    stg_reports_settle(reports, &taken, false);

    assert_int_equal(stg_reports_take(reports, 10, &taken), 2);
    const struct stg_report *newer = TAILQ_FIRST(&taken);
    const struct stg_report *repeated = TAILQ_NEXT(newer, link);
    assert_true(newer->order == 9 && !newer->error);
    assert_true(repeated->order == 7 && repeated->error->code == ENOSPC);
    assert_int_equal(repeated->damaged_stripes, 3);
    stg_reports_settle(reports, &taken, true);
    assert_int_equal(stg_reports_count(reports), 0);
    stg_reports_free(reports);
}

static void without_an_orchestrator_reports_give_way_to_an_inventory(void **state)
{
    (void)state;
    struct stg_reports *reports = stg_reports_new();
    for (uint32_t i = 0; i < 70000; i++)
        stg_reports_add(reports, &(struct stg_id){ { i, i >> 8, i >> 16 } }, 0);
    assert_int_equal(stg_reports_count(reports), 65536);
    assert_true(stg_reports_take_inventory_wish(reports));
    assert_false(stg_reports_take_inventory_wish(reports));
    stg_reports_free(reports);
}

static void an_inventory_in_pages_names_every_object_once(void **state)
{
    (void)state;
    struct path paths[] = { scratch_path("a"), scratch_path("b") };
    struct stg_drive_config drives[] = { { paths[0].text, STG_GIB }, { paths[1].text, STG_GIB } };
    struct alarms alarms;
    struct stg_drive_watcher watcher = alarms_watcher(&alarms);
    struct stg_shelf shelf;
    MUST(stg_shelf_open(&shelf, &(struct stg_cache_config){ .drives = { drives, 2 } }, &watcher,
                        &err));
    STG_AUTO_JSON json_t *expected = json_object();
    for (int i = 0; i < 9; i++) {
        const struct sample *sample = sample_new(100, BLOCK);
        MUST(sample_store(&shelf.drives[i % 2], sample, 1, &err));
        json_object_set_new(expected, stg_id_text(&sample->object.id).text,
                            json_string(shelf.drives[i % 2].id.text));
    }
    for (struct stg_inventory inventory = { 0 }; inventory.drive < shelf.count;) {
        STG_AUTO_JSON json_t *page = json_array();
        stg_describe_inventory(&shelf, &inventory, 2, page);
        assert_in_range(json_array_size(page), 0, 2);
        for (size_t i = 0; i < json_array_size(page); i++) {
            const json_t *report = json_array_get(page, i);
            const char *id = stg_json_string(report, "id");
            assert_string_equal(stg_json_string(report, "drive"), stg_json_string(expected, id));
            assert_int_equal(stg_json_int(report, "bytes"), 100);
            MUST(json_object_del(expected, id));
        }
    }
    assert_int_equal(json_object_size(expected), 0);
    stg_shelf_close(&shelf);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_order_is_decoded_and_cut_to_the_slots_that_exist),
        cmocka_unit_test(an_unreadable_order_never_passes_for_one_to_drop),
        cmocka_unit_test(reports_merge_and_outlive_a_failed_call),
        cmocka_unit_test(without_an_orchestrator_reports_give_way_to_an_inventory),
        SCRATCH_TEST(an_inventory_in_pages_names_every_object_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
