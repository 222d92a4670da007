/* The order of uploads, leases and stray data, case by case; and the policy behind them. */
#include "rig.h"

#include "catalog/roster.h"
#include "outputs/care.h"
#include "outputs/chores.h"
#include "outputs/flush.h"
#include "outputs/leases.h"
#include "outputs/orders.h"
#include "policy/blobs.h"
#include "policy/uploads.h"
#include "shardstage/api.h"

#include <errno.h>

static bool flushed(struct rig *rig, struct stg_flush *flush)
{
    STG_AUTO_FREE char *pending = stg_flush_pending(&rig->outputs, flush);
    return !pending;
}

static void drain_inbox(struct rig *rig, size_t node)
{
    for (int turn = 0; turn < 5; turn++) {
        rig_turn(rig, 2500);
        while (rig_carry_out(rig, node, 0, RIG_WORKS))
            continue;
    }
}

/* The heartbeat of that node's host, some time on, which says that a program has the file open. */
static void confirm_open(struct rig *rig, const json_t *blob, size_t node)
{
    rig->outputs.now_ms += 1000;
    stg_lease_note_open(&rig->outputs, stg_json_int(json_object_get(blob, "label"), "ino"),
                        rig_node(rig, node)->name, true);
}

static void a_marker_waits_for_data_on_another_node_also_after_its_folder_moves(void **state)
{
    struct rig *rig = *state;
    rig_make(rig, "tmp", STG_FOLDER);
    rig_write(rig, "tmp/z", 1, RIG_LARGE, false);
    rig_write(rig, "tmp/.m", 0, RIG_SMALL, false);
    rig_rename(rig, "tmp", "step", 0);
    drain_inbox(rig, 0);
    assert_int_equal(json_object_size(rig->bucket), 0);
    rig_converge(rig);
    assert_int_equal(json_object_size(rig->bucket), 2);
    assert_true(rig_stored(rig, "step/.m") > 0);
}

static void a_silent_node_holds_up_only_its_folder_and_an_open_file_nothing(void **state)
{
    struct rig *rig = *state;
    rig_make(rig, "a", STG_FOLDER);
    rig_make(rig, "b", STG_FOLDER);
    confirm_open(rig, rig_open(rig, "b/log", 0, false), 0);
    rig_write(rig, "a/x", 1, RIG_LARGE, false);
    rig_node(rig, 1)->health = STG_DOWN;
    rig_write(rig, "a/.m", 0, RIG_SMALL, false);
    rig_write(rig, "latest", 0, RIG_SMALL, false);
    rig_write(rig, "b/.m", 0, RIG_SMALL, false);
    drain_inbox(rig, 0);
    assert_int_equal(json_object_size(rig->bucket), 1);
    assert_true(rig_stored(rig, "b/.m") > 0);
}

static void rotation_that_outruns_uploads_leaves_a_checkpoint_in_the_bucket(void **state)
{
    struct rig *rig = *state;
    struct stg_flush flush = { rig->output.id, "", 0 };
    rig_write(rig, "0", 0, RIG_LARGE, false);
    rig_converge(rig);
    rig_write(rig, "1", 1, RIG_LARGE, false);
    rig_remove(rig, "0");
    stg_flush_begin(&rig->outputs, &flush);
    rig_write(rig, "2", 1, RIG_LARGE, false);
    rig_remove(rig, "1");
    drain_inbox(rig, 0);
    assert_false(
        stg_db_number(rig->outputs.db, "SELECT 1 FROM blob_orders WHERE kind = ?", STG_DO_DELETE));
    assert_true(rig_stored(rig, "0") > 0);
    assert_false(flushed(rig, &flush));
    rig_converge(rig);
    assert_true(rig_stored(rig, "0") < 0 && rig_stored(rig, "2") > 0 && flushed(rig, &flush));
}

static void assert_marker_and_delete_wait_for_node_1(struct rig *rig)
{
    drain_inbox(rig, 0);
    drain_inbox(rig, 2);
    assert_int_equal(rig_stored(rig, ".m"), -1);
    assert_false(
        stg_db_number(rig->outputs.db, "SELECT 1 FROM blob_orders WHERE kind = ?", STG_DO_DELETE));
    assert_true(rig_stored(rig, "old") > 0);
}

static void store_old_checkpoint(struct rig *rig)
{
    rig_write(rig, "old", 0, RIG_LARGE, false);
    rig_converge(rig);
}

static void finish_checkpoint(struct rig *rig)
{
    rig_write(rig, ".m", 0, RIG_SMALL, false);
    rig_remove(rig, "old");
}

static void assert_checkpoint_follows(struct rig *rig)
{
    rig_converge(rig);
    assert_true(rig_stored(rig, "new") > 0 && rig_stored(rig, ".m") > 0);
    assert_int_equal(rig_stored(rig, "old"), -1);
}

static void a_closed_file_keeps_its_place_though_its_node_is_late_to_say_so(void **state)
{
    struct rig *rig = *state;
    store_old_checkpoint(rig);
    json_t *blob = rig_open(rig, "new", 1, false);
    rig_fill(rig, blob, RIG_LARGE);
    json_object_set_new(blob, "writing", json_true());
    rig_report(rig, blob, 1);
    rig_commit(rig, blob, 1);
    finish_checkpoint(rig);
    assert_marker_and_delete_wait_for_node_1(rig);
    json_object_set_new(blob, "writing", json_false());
    rig_report(rig, blob, 1);
    assert_checkpoint_follows(rig);
}

static void a_mapping_or_a_busy_log_holds_up_a_marker_and_a_delete_only_for_a_while(void **state)
{
    struct rig *rig = *state;
    store_old_checkpoint(rig);
    json_t *mapped = rig_open(rig, "mapped", 1, false);
    rig_fill(rig, mapped, RIG_LARGE);
    json_object_set_new(mapped, "writing", json_true());
    rig_report(rig, mapped, 1);
    rig_commit(rig, mapped, 1);
    rig_write(rig, "log", 0, RIG_SMALL, false);
    rig_open(rig, "log", 0, true);
    finish_checkpoint(rig);
    for (int second = 0; second < 35; second++) {
        rig_write(rig, "log", 0, RIG_SMALL, true);
        rig_open(rig, "log", 0, true);
        rig_turn(rig, 1000);
        for (size_t node = 0; node < RIG_NODES; node++)
            rig_carry_out(rig, node, 0, RIG_WORKS);
    }
    assert_true(rig_stored(rig, ".m") > 0);
    assert_int_equal(rig_stored(rig, "old"), -1);
}

static void a_closed_file_keeps_its_place_though_a_restart_swallowed_its_release(void **state)
{
    struct rig *rig = *state;
    store_old_checkpoint(rig);
    json_t *blob = rig_open(rig, "new", 1, false);
    rig_fill(rig, blob, RIG_LARGE);
    rig_report(rig, blob, 1);
    finish_checkpoint(rig);
    rig_restart(rig);
    assert_marker_and_delete_wait_for_node_1(rig);
    rig_commit(rig, blob, 1);
    assert_checkpoint_follows(rig);
}

static void a_closed_file_keeps_its_place_though_its_host_dies_and_its_lease_lapses(void **state)
{
    struct rig *rig = *state;
    store_old_checkpoint(rig);
    json_t *blob = rig_open(rig, "new", 1, false);
    rig_fill(rig, blob, RIG_LARGE);
    json_object_set_new(blob, "writing", json_true());
    rig_report(rig, blob, 1);
    finish_checkpoint(rig);
    rig_node(rig, 1)->health = STG_LOST;
    rig_turn(rig, 60000);
    assert_marker_and_delete_wait_for_node_1(rig);
    rig_node(rig, 1)->health = STG_UP; /* by its other call, before it has told of its blobs */
    stg_outputs_work(&rig->outputs);
    json_object_set_new(blob, "writing", json_false());
    rig_report(rig, blob, 1);
    assert_marker_and_delete_wait_for_node_1(rig);
    assert_checkpoint_follows(rig);
}

static void a_file_that_stays_open_on_a_dead_mount_holds_up_nothing_for_good(void **state)
{
    struct rig *rig = *state;
    store_old_checkpoint(rig);
    json_t *blob = rig_open(rig, "log", 1, false);
    rig_fill(rig, blob, RIG_SMALL);
    json_object_set_new(blob, "writing", json_true());
    rig_report(rig, blob, 1);
    finish_checkpoint(rig);
    rig_turn(rig, 31000);
    rig_converge(rig);
    assert_true(rig_stored(rig, ".m") > 0);
    assert_int_equal(rig_stored(rig, "old"), -1);
}

static void a_running_upload_keeps_its_place_when_its_file_is_opened_again(void **state)
{
    struct rig *rig = *state;
    store_old_checkpoint(rig);
    rig_write(rig, "new", 1, RIG_LARGE, false);
    finish_checkpoint(rig);
    rig_turn(rig, 2500);
    confirm_open(rig, rig_open(rig, "new", 1, false), 1);
    assert_marker_and_delete_wait_for_node_1(rig);
    assert_checkpoint_follows(rig);
}

static void a_large_file_that_is_renamed_over_another_takes_its_place(void **state)
{
    struct rig *rig = *state;
    store_old_checkpoint(rig);
    rig_write(rig, "new", 1, RIG_LARGE, false);
    finish_checkpoint(rig);
    rig_write(rig, "new.tmp", 1, RIG_LARGE, false);
    rig_rename(rig, "new.tmp", "new", 0);
    assert_marker_and_delete_wait_for_node_1(rig);
    assert_checkpoint_follows(rig);
}

static void a_copy_on_a_lost_node_does_not_let_the_only_key_be_overwritten(void **state)
{
    struct rig *rig = *state;
    rig_write(rig, "a", 1, RIG_LARGE, false);
    rig_turn(rig, 2500);
    assert_true(rig_carry_out(rig, 1, 0, RIG_WORKS));
    int64_t bytes = rig_stored(rig, "a");
    rig_node(rig, 1)->health = STG_LOST;
    rig_write(rig, "b", 0, RIG_LARGE, false);
    rig_rename(rig, "b", "a", STG_RENAME_EXCHANGE);
    rig_converge(rig);
    assert_int_equal(rig_stored(rig, "b"), bytes);
}

static void a_copy_older_than_the_object_does_not_replace_what_was_lost(void **state)
{
    struct rig *rig = *state;
    rig_write(rig, "f", 0, RIG_SMALL, false);
    rig_node(rig, 0)->draining = true; /* so that it gets a second copy */
    rig_node(rig, 2)->health = STG_DOWN;
    rig_turn(rig, 0);
    assert_true(rig_carry_out(rig, 0, 0, RIG_WORKS));
    assert_int_equal(json_object_size(rig->blobs[1]), 1);
    rig_node(rig, 1)->health = STG_DOWN;
    rig_write(rig, "f", 0, RIG_SMALL, true);
    rig_converge(rig);
    int64_t bytes = rig_stored(rig, "f");
    json_t *lost = rig_open(rig, "f", 0, true);
    rig_fill(rig, lost, RIG_SMALL);
    rig_commit(rig, lost, 0);
    json_object_set_new(lost, "present", json_false());
    rig_report(rig, lost, 0);
    rig_node(rig, 1)->health = STG_UP;
    rig_converge(rig);
    assert_int_equal(rig_stored(rig, "f"), bytes);
}

/* Its drive fails before the upload. Returns the blob, which the node still has. */
static json_t *write_and_lose(struct rig *rig, const char *path, bool append)
{
    json_t *blob = rig_open(rig, path, 0, append);
    rig_fill(rig, blob, RIG_LARGE);
    rig_commit(rig, blob, 0);
    json_object_set_new(blob, "present", json_false());
    rig_report(rig, blob, 0);
    rig_turn(rig, 2500);
    return blob;
}

static struct stg_inode inode_at(struct rig *rig, const char *path)
{
    struct stg_inode inode;
    assert_true(stg_tree_resolve(&rig->outputs, rig->output.id, path, &inode));
    return inode;
}

static void a_refresh_takes_a_lost_file_back_to_its_object_and_keeps_what_turns_up(void **state)
{
    struct rig *rig = *state;
    for (int append = 0; append < 2; append++) {
        const char *name = append ? "f" : "g";
        rig_write(rig, name, 0, RIG_SMALL, false);
        rig_converge(rig);
        int64_t stored = rig_stored(rig, name);
        stg_db_run(rig->outputs.db, "UPDATE inodes SET mode = ?, uid = 7 WHERE kind = 0", 0600);
        json_t *lost = write_and_lose(rig, name, append);
        int64_t bytes = stg_json_int(lost, "bytes");
        rig_refresh(rig);
        rig_converge(rig);
        struct stg_inode inode = inode_at(rig, name);
        STG_AUTO_SOURCE source = stg_blob_source(&rig->outputs, inode.blob);
        assert_non_null(source.path);
        assert_true(inode.mode == 0600 && inode.uid == 7);
        assert_false(stg_db_number(rig->outputs.db, "SELECT 1 FROM changes"));
        json_object_set_new(lost, "present", json_true());
        rig_report(rig, lost, 0);
        rig_converge(rig);
        assert_int_equal(rig_stored(rig, name), stored);
        assert_int_equal(rig_stored(rig, append ? "f.conflict-0-1" : "g.conflict-0-1"), bytes);
    }
}

static void a_refresh_spares_a_file_on_a_silent_node_and_a_key_that_is_to_be_copied(void **state)
{
    struct rig *rig = *state;
    rig_write(rig, "away", 1, RIG_LARGE, false);
    rig_write(rig, "last", 2, RIG_LARGE, false);
    rig_converge(rig);
    rig_evict(rig, 2);
    int64_t last = rig_stored(rig, "last");
    rig_write(rig, "away", 1, RIG_LARGE, true);
    int64_t away = rig->serial;
    rig_node(rig, 1)->health = STG_LOST;
    rig_rename(rig, "last", "previous", 0);
    write_and_lose(rig, "last", false);
    rig_refresh(rig);
    STG_AUTO_SOURCE source = stg_blob_source(&rig->outputs, inode_at(rig, "previous").blob);
    assert_non_null(source.path);
    rig_node(rig, 1)->health = STG_UP;
    rig_converge(rig);
    assert_int_equal(rig_stored(rig, "previous"), last);
    assert_int_equal(rig_stored(rig, "away"), away);
}

static void a_lost_file_that_was_renamed_is_taken_back_only_under_its_stored_name(void **state)
{
    struct rig *rig = *state;
    rig_write(rig, "f", 0, RIG_SMALL, false);
    rig_write(rig, "g", 0, RIG_SMALL, false);
    rig_converge(rig);
    int64_t stored = rig_stored(rig, "f");
    write_and_lose(rig, "f", true);
    rig_rename(rig, "f", "g", 0);
    rig_refresh(rig);
    rig_converge(rig);
    assert_int_equal(rig_stored(rig, "f"), stored);
    rig_rename(rig, "g", "f", 0);
    rig_refresh(rig);
    rig_converge(rig);
    assert_false(stg_db_number(rig->outputs.db, "SELECT 1 FROM changes"));
    assert_int_equal(rig_stored(rig, "f"), stored);
}

static void a_log_that_never_settles_is_uploaded_within_about_a_minute(void **state)
{
    struct rig *rig = *state;
    for (int second = 0; second < 62; second++) {
        assert_true(second > 58 || rig_stored(rig, "events") < 0);
        rig_write(rig, "events", 0, RIG_SMALL, true);
        rig_turn(rig, 1000);
        rig_carry_out(rig, 0, 0, RIG_WORKS);
    }
    assert_true(rig_stored(rig, "events") > 0);
}

static void a_lapsed_writers_data_is_kept_beside_the_file(void **state)
{
    struct rig *rig = *state;
    for (int in_place = 0; in_place < 2; in_place++) {
        const char *name = in_place ? "f" : "g";
        rig_write(rig, name, 0, RIG_SMALL, false);
        json_t *late = rig_open(rig, name, 0, in_place);
        rig_fill(rig, late, RIG_SMALL);
        int64_t bytes = stg_json_int(late, "bytes");
        assert_null(rig_open(rig, name, 1, false));
        rig_turn(rig, 31000);
        assert_int_equal(rig_write(rig, name, 1, RIG_SMALL, false), 0);
        int64_t newer = rig->serial;
        rig_report(rig, late, 0);
        rig_converge(rig);
        assert_int_equal(rig_stored(rig, name), newer);
        assert_int_equal(rig_stored(rig, in_place ? "f.conflict-0-1" : "g.conflict-0-1"), bytes);
    }
}

static void a_report_publishes_what_no_view_committed_and_an_unfinished_draft_goes(void **state)
{
    struct rig *rig = *state;
    json_t *synced = rig_open(rig, "f", 0, false);
    rig_fill(rig, synced, RIG_SMALL);
    int64_t bytes = stg_json_int(synced, "bytes");
    rig_report(rig, synced, 0);
    rig_converge(rig);
    rig_report(rig, rig_open(rig, "f", 1, false), 1);
    rig_converge(rig);
    assert_int_equal(rig_stored(rig, "f"), bytes);
    assert_int_equal(json_object_size(rig->blobs[1]), 0);
}

static void unknown_data_is_adopted_but_a_removed_file_does_not_return(void **state)
{
    struct rig *rig = *state;
    json_t *removed = rig_open(rig, "gone", 0, false);
    rig_fill(rig, removed, RIG_SMALL);
    json_t *stray = rig_open(rig, "kept", 1, false);
    rig_fill(rig, stray, RIG_SMALL);
    int64_t bytes = stg_json_int(stray, "bytes");
    json_object_update_new(json_object_get(stray, "label"),
                           json_pack("{s:i, s:s}", "ino", 7, "path", "d/e"));
    rig_remove(rig, "gone");
    rig_restart(rig);
    rig_converge(rig);
    assert_int_equal(rig_stored(rig, "d/e"), bytes);
    assert_int_equal(rig_stored(rig, "gone"), -1);
    assert_int_equal(json_object_size(rig->blobs[0]), 0);
}

static void a_draining_node_hands_on_what_only_it_has(void **state)
{
    struct rig *rig = *state;
    rig->outputs.settle_ms = 60000;
    rig_write(rig, "f", 0, RIG_LARGE, false);
    rig_node(rig, 0)->draining = true;
    assert_true(stg_node_has_only_copies(rig->outputs.db, rig_node(rig, 0)->id));
    drain_inbox(rig, 0);
    assert_int_equal(json_object_size(rig->bucket), 0);
    assert_false(stg_node_has_only_copies(rig->outputs.db, rig_node(rig, 0)->id));
}

static void a_copy_on_a_node_that_is_away_does_not_let_another_node_go(void **state)
{
    struct rig *rig = *state;
    rig->outputs.settle_ms = 60000;
    rig->output.dataset.copies = 2;
    stg_dataset_save(rig->outputs.catalog, &rig->output.dataset);
    rig_write(rig, "f", 0, RIG_LARGE, false);
    drain_inbox(rig, 0);
    size_t second = json_object_size(rig->blobs[1]) ? 1 : 2;
    assert_false(stg_node_has_only_copies(rig->outputs.db, rig_node(rig, 0)->id));
    rig_node(rig, second)->health = STG_LOST;
    rig_node(rig, second)->dirty = true;
    stg_roster_save(rig->outputs.catalog);
    assert_true(stg_node_has_only_copies(rig->outputs.db, rig_node(rig, 0)->id));
}

static void names_that_no_key_could_have_are_refused(void **state)
{
    struct rig *rig = *state;
    STG_AUTO_FREE char *path = stg_format("%0255d", 0);
    assert_int_equal(rig_make(rig, "\xff", STG_FILE), -EILSEQ);
    assert_int_equal(rig_make(rig, "..", STG_FOLDER), -EINVAL);
    for (int depth = 0; depth < 3; depth++) {
        assert_int_equal(rig_make(rig, path, STG_FOLDER), 0);
        STG_AUTO_FREE char *above = path;
        path = stg_format("%s/%0255d", above, 0);
    }
    assert_int_equal(rig_make(rig, path, STG_FILE), -ENAMETOOLONG);
}

static void small_files_and_markers_are_ordered_and_retries_slow_down(void **state)
{
    (void)state;
    assert_true(stg_upload_is_ordered("checkpoint", (1 << 20) - 1));
    assert_true(stg_upload_is_ordered(".metadata", RIG_LARGE));
    assert_true(stg_upload_is_ordered("ckpt-1.INDEX", RIG_LARGE));
    assert_false(stg_upload_is_ordered("__3_0.distcp", 1 << 20));
    assert_int_equal(stg_upload_backoff_ms(2), 2 * stg_upload_backoff_ms(1));
    assert_int_equal(stg_upload_backoff_ms(INT64_MAX), 30000);
}

static void a_key_is_not_changed_while_it_is_anothers_or_the_only_source(void **state)
{
    (void)state;
    struct stg_key_facts facts = {
        .wanted = true, .on_node = true, .recorded = true, .foreign = true
    };
    assert_int_equal(stg_key_step_of(&facts), STG_STEP_CONFLICT);
    facts.force = true;
    assert_int_equal(stg_key_step_of(&facts), STG_STEP_PUT);
    facts = (struct stg_key_facts){ .wanted = true,
                                    .in_store = true,
                                    .recorded = true,
                                    .sole_source = true,
                                    .heir = STG_HEIR_LATER };
    assert_int_equal(stg_key_step_of(&facts), STG_STEP_RESCUE);
    facts.kept = true;
    assert_int_equal(stg_key_step_of(&facts), STG_STEP_COPY);
    facts.wanted = false;
    assert_int_equal(stg_key_step_of(&facts), STG_STEP_AWAIT_HEIR);
    facts.foreign = true;
    assert_int_equal(stg_key_step_of(&facts), STG_STEP_LEAVE);
}

static void a_second_copy_goes_to_another_rack_that_has_room(void **state)
{
    struct rig *rig = *state;
    const struct stg_cluster *cluster = &rig->outputs.catalog->cluster;
    const int64_t taken = rig_node(rig, 0)->id;
    for (size_t i = 0; i < RIG_NODES; i++)
        rig_node(rig, i)->rack = stg_copy(i < 2 ? "a" : "b");
    rig_node(rig, 2)->drives[0].outputs.dirty_bytes =
        rig_node(rig, 2)->drives[0].capacity_bytes - 10;
    assert_ptr_equal(stg_blob_node_choose(cluster, 10, 0, &taken, 1), rig_node(rig, 2));
    assert_ptr_equal(stg_blob_node_choose(cluster, 11, 0, &taken, 1), rig_node(rig, 1));
    assert_int_equal(stg_drive_room(&rig_node(rig, 2)->drives[0]), 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_marker_waits_for_data_on_another_node_also_after_its_folder_moves),
        RIG_TEST(a_silent_node_holds_up_only_its_folder_and_an_open_file_nothing),
        RIG_TEST(rotation_that_outruns_uploads_leaves_a_checkpoint_in_the_bucket),
        RIG_TEST(a_closed_file_keeps_its_place_though_its_node_is_late_to_say_so),
        RIG_TEST(a_closed_file_keeps_its_place_though_a_restart_swallowed_its_release),
        RIG_TEST(a_mapping_or_a_busy_log_holds_up_a_marker_and_a_delete_only_for_a_while),
        RIG_TEST(a_closed_file_keeps_its_place_though_its_host_dies_and_its_lease_lapses),
        RIG_TEST(a_file_that_stays_open_on_a_dead_mount_holds_up_nothing_for_good),
        RIG_TEST(a_running_upload_keeps_its_place_when_its_file_is_opened_again),
        RIG_TEST(a_large_file_that_is_renamed_over_another_takes_its_place),
        RIG_TEST(a_copy_on_a_lost_node_does_not_let_the_only_key_be_overwritten),
        RIG_TEST(a_copy_older_than_the_object_does_not_replace_what_was_lost),
        RIG_TEST(a_refresh_takes_a_lost_file_back_to_its_object_and_keeps_what_turns_up),
        RIG_TEST(a_refresh_spares_a_file_on_a_silent_node_and_a_key_that_is_to_be_copied),
        RIG_TEST(a_lost_file_that_was_renamed_is_taken_back_only_under_its_stored_name),
        RIG_TEST(a_log_that_never_settles_is_uploaded_within_about_a_minute),
        RIG_TEST(a_lapsed_writers_data_is_kept_beside_the_file),
        RIG_TEST(a_report_publishes_what_no_view_committed_and_an_unfinished_draft_goes),
        RIG_TEST(unknown_data_is_adopted_but_a_removed_file_does_not_return),
        RIG_TEST(a_draining_node_hands_on_what_only_it_has),
        RIG_TEST(a_copy_on_a_node_that_is_away_does_not_let_another_node_go),
        RIG_TEST(names_that_no_key_could_have_are_refused),
        RIG_TEST(a_second_copy_goes_to_another_rack_that_has_room),
        cmocka_unit_test(small_files_and_markers_are_ordered_and_retries_slow_down),
        cmocka_unit_test(a_key_is_not_changed_while_it_is_anothers_or_the_only_source),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
