/* Random edits of an output, with faults, held to what the planner promises of the bucket. */
#include "rig.h"

#include "outputs/flush.h"
#include "shardstage/api.h"

#include <stdio.h>
#include <string.h>

enum { SEEDS = 16, STEPS = 500 };

static json_t *tree;     /* as rig_tree, with the stamp `since` which each has been as it is */
static json_t *aimed_at; /* the keys that an order is changing, or failed to */

static void observe(struct rig *rig)
{
    STG_AUTO_JSON json_t *before = tree;
    tree = rig_tree(rig);
    int64_t now = stg_outputs_stamp(&rig->outputs);
    const char *path;
    json_t *entry;
    json_object_foreach (tree, path, entry) {
        const json_t *old = json_object_get(before, path);
        bool same = stg_json_int(old, "ino") == stg_json_int(entry, "ino") &&
                    stg_json_int(old, "bytes") == stg_json_int(entry, "bytes");
        json_object_set_new(entry, "since", json_integer(same ? stg_json_int(old, "since") : now));
    }
}

static void assert_stored_before(struct rig *rig, const char *folder, int64_t stamp)
{
    const char *path;
    json_t *entry;
    json_object_foreach (tree, path, entry) {
        if (strncmp(path, folder, stg_path_name(folder) - folder) == 0 &&
            stg_json_int(entry, "bytes") > 0 && stg_json_int(entry, "since") < stamp &&
            rig_stored(rig, path) != stg_json_int(entry, "bytes"))
            fail_msg("%s is not stored before '%s'", path, folder);
    }
}

static void marker_follows_its_data(struct rig *rig, const json_t *order, const char *path)
{
    const json_t *marker = json_object_get(tree, path);
    if (marker && *stg_path_name(path) == '.' &&
        stg_json_int(marker, "since") < stg_json_int(order, "order"))
        assert_stored_before(rig, path, stg_json_int(marker, "since"));
}

static size_t count_with(json_t *holders, int64_t bytes)
{
    size_t count = 0;
    const char *name;
    json_t *holder;
    json_object_foreach (holders, name, holder)
        count += stg_json_int(holder, "bytes") == bytes && !stg_json_bool(holder, "clean");
    return count;
}

/* A key that is being overwritten has had its content seen to already. */
static void old_key_outlasts_the_new(struct rig *rig, const json_t *order, const char *path)
{
    int64_t bytes = rig_stored(rig, path);
    const json_t *etag = json_object_get(json_object_get(rig->bucket, path), "etag");
    if (strcmp(stg_json_string(order, "do"), "delete") == 0 && bytes > 0 &&
        json_equal(etag, json_object_get(order, "expect")) &&
        !json_equal(etag, json_object_get(aimed_at, path)) && count_with(tree, bytes) > 0 &&
        count_with(rig->bucket, bytes) < 2)
        fail_msg("%s goes before its successor is there", path);
    if (etag)
        json_object_set_new(aimed_at, path, json_deep_copy(etag));
}

static void assert_nothing_lost(struct rig *rig)
{
    const char *path;
    json_t *entry;
    json_object_foreach (tree, path, entry) {
        int64_t bytes = stg_json_int(entry, "bytes");
        size_t places = count_with(rig->bucket, bytes);
        for (size_t i = 0; i < RIG_NODES; i++)
            places += count_with(rig->blobs[i], bytes);
        if (bytes > 0 && stg_json_bool(entry, "file") && places == 0)
            fail_msg("nothing keeps %s", path);
    }
}

static char *draw_path(struct rig *rig)
{
    static const char *const folders[] = { "", "", "a/", "b/", "a/b/" };
    static const char *const names[] = { "a", "b", "x", "y", "z", ".m" };
    return stg_format("%s%s", folders[rig_draw(rig, STG_COUNT(folders))],
                      names[rig_draw(rig, STG_COUNT(names))]);
}

static void edit(struct rig *rig)
{
    static const int64_t sizes[] = { 0, RIG_SMALL, RIG_SMALL, RIG_LARGE, RIG_LARGE };
    STG_AUTO_FREE char *path = draw_path(rig);
    STG_AUTO_FREE char *other = draw_path(rig);
    size_t choice = rig_draw(rig, 20);
    bool folderish = strchr("ab", *stg_path_name(path));
    if (choice < 7 && folderish && choice > 0)
        rig_make(rig, path, STG_FOLDER);
    else if (choice < 7)
        rig_write(rig, path, rig_draw(rig, RIG_NODES), sizes[rig_draw(rig, STG_COUNT(sizes))],
                  rig_draw(rig, 2));
    else if (choice < 14)
        rig_rename(rig, path, other, choice < 10 ? STG_RENAME_EXCHANGE : 0);
    else if (choice < 18)
        rig_remove(rig, path);
    else if (choice < 19)
        rig_link(rig, path, other);
    else
        rig_make(rig, path, STG_LINK);
    observe(rig);
}

static void disturb(struct rig *rig)
{
    size_t node = rig_draw(rig, RIG_NODES);
    size_t choice = rig_draw(rig, 40);
    if (choice == 0) {
        rig_restart(rig);
    } else if (choice < 12) {
        rig_node(rig, node)->health = choice < 3 ? STG_DOWN : STG_UP;
        rig_node(rig, node)->dirty = true;
    } else {
        rig_evict(rig, node);
    }
}

static void work(struct rig *rig)
{
    rig_turn(rig, (int64_t)rig_draw(rig, 2500));
    for (size_t count = rig_draw(rig, 30); count > 0; count--) {
        size_t luck = rig_draw(rig, 24);
        rig_carry_out(rig, rig_draw(rig, RIG_NODES), rig_draw(rig, 3),
                      luck == 0   ? RIG_FAILS
                      : luck == 1 ? RIG_LOSES_REPLY
                                  : RIG_WORKS);
        assert_nothing_lost(rig);
    }
}

static void assert_converged(struct rig *rig)
{
    const char *name;
    json_t *entry;
    json_object_foreach (tree, name, entry)
        assert_int_equal(rig_stored(rig, name), stg_json_int(entry, "bytes"));
    assert_int_equal(json_object_size(rig->bucket), json_object_size(tree));
    for (size_t i = 0; i < RIG_NODES; i++) {
        rig_evict(rig, i);
        assert_int_equal(json_object_size(rig->blobs[i]), 0);
    }
    assert_true(stg_db_number(
        rig->outputs.db,
        "SELECT (unflushed, unprotected, waiting, cached) = (0, 0, 0, 0) AND (files, bytes) ="
        " (SELECT count(*), total(size) FROM inodes WHERE kind != 1 AND nlink > 0)"
        " AND NOT EXISTS (SELECT 1 FROM changes UNION ALL SELECT 1 FROM holds) FROM outputs"));
}

static void run_seed(struct rig *rig)
{
    struct stg_flush flush = { rig->output.id, "", 0 };
    for (int step = 0; step < STEPS; step++) {
        size_t choice = rig_draw(rig, 10);
        (choice < 6 ? edit : choice < 9 ? work : disturb)(rig);
        assert_nothing_lost(rig);
        STG_AUTO_FREE char *pending = stg_flush_pending(&rig->outputs, &flush);
        if (!pending)
            assert_stored_before(rig, "", flush.mark);
        if (!pending && rig_draw(rig, 30) == 0)
            stg_flush_begin(&rig->outputs, &flush);
    }
    for (size_t i = 0; i < RIG_NODES; i++)
        rig_node(rig, i)->health = STG_UP;
    rig_converge(rig);
    assert_converged(rig);
}

/* The state is the seed. */
static void the_bucket_follows_any_edits_safely(void **state)
{
    void *made = NULL;
    rig_set_up(&made);
    struct rig *rig = made;
    rig->seed = *(uint64_t *)*state;
    rig->on_taken = old_key_outlasts_the_new;
    rig->on_acting = marker_follows_its_data;
    rig->output.dataset.copies = 1 + (int)(rig->seed % 2);
    stg_dataset_save(rig->outputs.catalog, &rig->output.dataset);
    STG_AUTO_JSON json_t *aims = aimed_at = json_object();
    tree = json_object();
    run_seed(rig);
    json_decref(tree);
    rig_tear_down(&made);
}

/* An argument gives another number of seeds. */
int main(int argc, char **argv)
{
    size_t count = argc > 1 ? strtoul(argv[1], NULL, 10) : SEEDS;
    STG_AUTO_FREE struct CMUnitTest *tests = stg_alloc(count, sizeof *tests);
    STG_AUTO_FREE struct {
        uint64_t seed;
        char name[64];
    } *runs = stg_alloc(count, sizeof *runs);
    for (size_t i = 0; i < count; i++) {
        runs[i].seed = i;
        tests[i] = (struct CMUnitTest)cmocka_unit_test_prestate(the_bucket_follows_any_edits_safely,
                                                                &runs[i].seed);
        snprintf(runs[i].name, sizeof runs[i].name, "%s/%zu", tests[i].name, i);
        tests[i].name = runs[i].name;
    }
    return _cmocka_run_group_tests("outputs", tests, count, NULL, NULL);
}
