/* The orchestrator's orders about outputs, carried out on a directory store. */
#include "blobs.h"
#include "outputs/orders/agenda.h"
#include "shardstage/api.h"

#include <fcntl.h>
#include <sys/stat.h>

struct office {
    struct rig *rig;
    struct stg_agenda *agenda;
    json_t *results; /* by order */
};

static struct office open_office(const char *name, const char *settings)
{
    struct rig *rig = rig_start(name, "64M", settings);
    mkdir(scratch_path("store/out").text, 0700);
    return (struct office){ rig, stg_agenda_start(rig->config, &rig_key, rig->vault, rig->stager),
                            json_object() };
}

static void close_office(struct office *office)
{
    stg_agenda_stop(office->agenda);
    rig_stop(office->rig);
    json_decref(office->results);
}

static json_t *url_of(const char *key)
{
    return json_sprintf("%s%s", blob_label("")->url, key);
}

/* key and blob may be NULL and 0. Takes more over. */
static void give(struct office *office, int number, const char *deed, const char *key, uint8_t blob,
                 uint64_t generation, json_t *more)
{
    struct stg_id id = blob_id(blob);
    STG_AUTO_JSON json_t *orders =
        json_pack("[{s:i, s:s, s:s, s:o, s:s, s:I}]", "order", number, "do", deed, "store",
                  "default", "url", key ? url_of(key) : json_null(), "blob", stg_id_text(&id).text,
                  "generation", (json_int_t)generation);
    if (more)
        json_object_update_new(json_array_get(orders, 0), more);
    stg_agenda_take_orders(office->agenda, orders);
}

static const json_t *result_of(struct office *office, int number)
{
    STG_AUTO_JSON json_t *results = stg_agenda_results(office->agenda, 100);
    for (size_t i = 0; i < json_array_size(results); i++) {
        json_t *result = json_array_get(results, i);
        STG_AUTO_FREE char *key = stg_format("%d", (int)stg_json_int(result, "order"));
        assert_null(json_object_get(office->results, key));
        json_object_set(office->results, key, result);
    }
    stg_agenda_delivered(office->agenda, json_array_size(results));
    STG_AUTO_FREE char *key = stg_format("%d", number);
    return json_object_get(office->results, key);
}

/* Returns the ETag. code is "" for success. */
static const char *expect_end(struct office *office, int number, const char *code)
{
    const json_t *result;
    AWAIT((result = result_of(office, number)));
    const json_t *error = json_object_get(result, "error");
    if (strcmp(stg_json_string(error, "code"), code) != 0)
        FAIL("order %d ended with \"%s\", not %s", number, stg_json_string(error, "cause"), code);
    return stg_json_string(result, "etag");
}

static size_t count_stored(void)
{
    return count_files(scratch_path("store/out").text);
}

static void expect_stored(const char *name, const struct sample *sample)
{
    STG_AUTO_CLOSE int fd = open(scratch_path(name).text, O_RDONLY);
    assert_true(file_holds(fd, sample->bytes, sample->object.size));
}

static void a_blob_goes_to_the_store_and_comes_back(void **unused)
{
    (void)unused;
    struct office office = open_office("n", "");
    const struct sample *sample = sample_new(STG_MIB + 1, BLOCK);
    uint64_t generation = blob_write(office.rig, 1, "tmp", sample);
    for (int repeat = 0; repeat < 2; repeat++)
        give(&office, 1, "put", "a%20b", 1, generation,
             json_pack("{s:o}", "label", stg_blob_label_to_json(blob_label("a b"))));
    const char *etag = expect_end(&office, 1, "");
    assert_string_equal(
        stg_json_string(json_object_get(blob_report(office.rig->vault, 1), "label"), "path"),
        "a%20b");
    give(&office, 2, "copy", "c", 0, 0,
         json_pack("{s:{s:o, s:s, s:i}}", "from", "url", url_of("a%20b"), "etag", etag, "size",
                   (int)STG_MIB + 1));
    give(&office, 3, "delete", "a%20b", 0, 0, json_pack("{s:s, s:i}", "expect", etag, "after", 2));
    give(&office, 4, "drop", NULL, 1, generation - 1, NULL);
    give(&office, 5, "drop", NULL, 1, generation, NULL);
    expect_end(&office, 3, "");
    expect_end(&office, 4, "EAGAIN");
    expect_end(&office, 5, "");
    expect_stored("store/out/c", sample);
    assert_int_equal(count_stored(), 1);
    assert_null(blob_report(office.rig->vault, 1));
    give(&office, 6, "restore", NULL, 1, generation,
         json_pack("{s:i, s:b, s:o, s:{s:s, s:o, s:s}}", "size", (int)STG_MIB + 1, "keep", true,
                   "label", stg_blob_label_to_json(blob_label("c")), "object", "store", "default",
                   "url", url_of("c"), "etag", expect_end(&office, 2, "")));
    expect_end(&office, 6, "");
    assert_true(blob_holds(office.rig->vault, 1, sample->bytes, sample->object.size));
    assert_false(blob_is(office.rig->vault, 1, "clean"));
    give(&office, 7, "clean", NULL, 1, generation, NULL);
    expect_end(&office, 7, "");
    assert_true(blob_is(office.rig->vault, 1, "clean"));
    close_office(&office);
}

static void nothing_follows_an_order_that_failed_or_is_unknown(void **unused)
{
    (void)unused;
    struct office office = open_office("n", "");
    give(&office, 1, "put", "data", 1, 5, NULL);
    give(&office, 2, "put_text", "marker", 0, 0, json_pack("{s:s, s:i}", "text", "", "after", 1));
    give(&office, 3, "put_text", "last", 0, 0, json_pack("{s:s, s:i}", "text", "", "after", 2));
    give(&office, 4, "put_text", "other", 0, 0, json_pack("{s:s, s:i}", "text", "", "after", 99));
    give(&office, 5, "juggle", NULL, 0, 0, NULL);
    give(&office, 6, "put", NULL, 1, 5, NULL);
    const char *const codes[] = { "ENOENT",    "ECANCELED", "ECANCELED",
                                  "ECANCELED", "EPROTO",    "EPROTO" };
    for (int i = 0; i < (int)STG_COUNT(codes); i++)
        expect_end(&office, i + 1, codes[i]);
    assert_int_equal(count_stored(), 0);
    give(&office, 7, "put_text", "first", 0, 0, json_pack("{s:s}", "text", ""));
    expect_end(&office, 7, "");
    give(&office, 8, "put_text", "next", 0, 0, json_pack("{s:s, s:i}", "text", "", "after", 7));
    expect_end(&office, 8, "");
    close_office(&office);
}

static void count_upload(void *count, const struct stg_upload_record *upload)
{
    (void)upload;
    ++*(int *)count;
}

static int count_journalled(struct office *office)
{
    int count = 0;
    stg_vault_scan_uploads(office->rig->vault, count_upload, &count);
    return count;
}

/* Leaves order 1 uploading blob 1, at a rate that would take hours. */
static uint64_t begin_slowly(struct office *office, const struct sample *sample)
{
    *office = open_office("n", "upload_rate = 1K");
    uint64_t generation = blob_write(office->rig, 1, "a", sample);
    give(office, 1, "put", "a", 1, generation, NULL);
    AWAIT(count_stored() > 0);
    return generation;
}

static void bytes_that_change_during_their_upload_never_become_the_object(void **unused)
{
    (void)unused;
    struct office office;
    uint64_t generation = begin_slowly(&office, sample_new(9 * STG_MIB, BLOCK));
    struct stg_id id = blob_id(1);
    struct stg_blob_state state;
    int fd = MUST(stg_vault_open_write(office.rig->vault, &id, 0, blob_label("a"), &state, &err));
    MUST(stg_pwrite_all(fd, "torn", 4, 8 * STG_MIB));
    give(&office, 2, "drop", NULL, 1, 0, NULL);
    give(&office, 3, "put", "b", 1, generation, NULL);
    office.rig->config->cache.upload_rate = 0;
    stg_agenda_reload(office.agenda, office.rig->config);
    expect_end(&office, 1, "EAGAIN");
    expect_end(&office, 3, "EAGAIN");
    assert_int_equal(count_stored() + count_journalled(&office), 0);
    assert_null(result_of(&office, 2)); /* a drop waits for the writer */
    close(fd);
    expect_end(&office, 2, "");
    close_office(&office);
}

static void a_cancelled_upload_leaves_nothing(void **unused)
{
    (void)unused;
    struct office office;
    begin_slowly(&office, sample_new(9 * STG_MIB, BLOCK));
    give(&office, 2, "cancel", NULL, 0, 0, json_pack("{s:i}", "target", 1));
    expect_end(&office, 1, "ECANCELED");
    expect_end(&office, 2, "");
    assert_int_equal(count_stored() + count_journalled(&office), 0);
    close_office(&office);
}

static void an_order_that_has_lapsed_changes_no_key_though_the_node_is_back_in_touch(void **unused)
{
    (void)unused;
    struct office office = open_office("n", "upload_rate = 1K");
    give(&office, 1, "put_text", "kept", 0, 0, json_pack("{s:s}", "text", ""));
    expect_end(&office, 1, "");
    give(&office, 2, "put", "a", 1, blob_write(office.rig, 1, "a", sample_new(STG_MIB, BLOCK)),
         NULL);
    give(&office, 3, "delete", "a", 0, 0, NULL);
    stg_agenda_renew(office.agenda, stg_now_ms());
    give(&office, 4, "delete", "kept", 0, 0, NULL);
    stg_agenda_renew(office.agenda, INT64_MAX);
    for (int number = 2; number <= 4; number++)
        expect_end(&office, number, "ECANCELED");
    assert_int_equal(access(scratch_path("store/out/kept").text, F_OK), 0);
    give(&office, 5, "delete", "kept", 0, 0, NULL);
    expect_end(&office, 5, "");
    close_office(&office);
}

static void after_a_restart_an_upload_is_finished_if_it_is_ordered_and_else_aborted(void **unused)
{
    (void)unused;
    const struct sample *sample = sample_new(9 * STG_MIB, BLOCK);
    for (size_t ordered = 0; ordered <= 1; ordered++) {
        struct office office;
        uint64_t generation = begin_slowly(&office, sample);
        close_office(&office);
        office = open_office("n", "");
        assert_true(count_journalled(&office) > 0);
        stg_agenda_sweep(office.agenda, stg_now_ms());
        if (ordered)
            give(&office, 1, "put", "a", 1, generation, NULL);
        stg_agenda_sweep(office.agenda, stg_now_ms() + 10000);
        if (ordered)
            expect_end(&office, 1, "");
        AWAIT(stg_agenda_count(office.agenda) == 0);
        assert_int_equal(count_journalled(&office), 0);
        assert_int_equal(count_stored(), ordered);
        close_office(&office);
    }
    expect_stored("store/out/a", sample);
}

static void a_replica_has_the_bytes_the_generation_and_the_label(void **unused)
{
    (void)unused;
    struct office office = open_office("n", "");
    struct rig *peer = rig_start("peer", "64M", "");
    const struct sample *sample = sample_new(STG_MIB + 1, BLOCK);
    uint64_t generation = blob_write(office.rig, 1, "a", sample);
    give(&office, 1, "replicate", NULL, 1, generation,
         json_pack("{s:{s:s}}", "to", "address", stg_server_address(peer->server)));
    expect_end(&office, 1, "");
    assert_true(blob_holds(peer->vault, 1, sample->bytes, sample->object.size));
    STG_AUTO_JSON json_t *original = json_deep_copy(blob_report(office.rig->vault, 1));
    const json_t *copy = blob_report(peer->vault, 1);
    json_object_set(original, "drive", json_object_get(copy, "drive"));
    assert_true(json_equal(original, copy));
    rig_stop(peer);
    close_office(&office);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_blob_goes_to_the_store_and_comes_back),
        SCRATCH_TEST(nothing_follows_an_order_that_failed_or_is_unknown),
        SCRATCH_TEST(bytes_that_change_during_their_upload_never_become_the_object),
        SCRATCH_TEST(a_cancelled_upload_leaves_nothing),
        SCRATCH_TEST(an_order_that_has_lapsed_changes_no_key_though_the_node_is_back_in_touch),
        SCRATCH_TEST(after_a_restart_an_upload_is_finished_if_it_is_ordered_and_else_aborted),
        SCRATCH_TEST(a_replica_has_the_bytes_the_generation_and_the_label),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
