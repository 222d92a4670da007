#include "outputs/chores.h"

#include "outputs/care.h"
#include "outputs/changes.h"
#include "outputs/leases.h"
#include "outputs/planner.h"
#include "outputs/results.h"

#include <errno.h>

#define ANSWER_MS 600000 /* longer than a view repeats a request */

/* A lost node will not say that a writer has gone, and must not keep another's copy from going up.
 */
static void forget_writers(struct stg_outputs *outputs, const struct stg_node *node)
{
    if (stg_db_run(outputs->db,
                   "UPDATE copies AS own SET writing = 0 WHERE node = ? AND writing AND EXISTS"
                   " (SELECT 1 FROM copies c WHERE c.blob = own.blob AND c.node != own.node)",
                   node->id))
        stg_outputs_changed(outputs);
}

/* Second copies are due again whenever a node comes, goes or drains. */
static bool review_dirty(struct stg_outputs *outputs)
{
    const struct stg_cluster *cluster = &outputs->catalog->cluster;
    uint64_t digest = 0;
    for (size_t i = 0; i < cluster->count; i++)
        digest = digest * 1000003 + 1 + 2 * (uint64_t)cluster->nodes[i]->health +
                 cluster->nodes[i]->draining;
    for (size_t i = 0; i < cluster->count && digest != outputs->roster_digest; i++) {
        if (cluster->nodes[i]->health == STG_LOST)
            forget_writers(outputs, cluster->nodes[i]);
    }
    if (digest != outputs->roster_digest)
        outputs->reviewed = 0;
    outputs->roster_digest = digest;
    if (outputs->reviewed < 0)
        return false;
    STG_AUTO_NUMBERS blobs = stg_db_numbers(
        outputs->db,
        "SELECT id FROM blobs WHERE state = 0 AND NOT stored AND id > ? ORDER BY id LIMIT ?",
        outputs->reviewed, STG_OUTPUT_BATCH);
    for (size_t i = 0; i < blobs.count; i++)
        stg_blob_review_at(outputs, blobs.items[i], outputs->now_ms);
    outputs->reviewed = blobs.count == STG_OUTPUT_BATCH ? blobs.items[blobs.count - 1] : -1;
    return outputs->reviewed >= 0;
}

/* They have lapsed on the node by now. If it carries one out after all, as when its clock stood
 * still, it leaves alone what a later order has put. */
static bool abandon_orders(struct stg_outputs *outputs, const struct stg_node *node)
{
    STG_AUTO_NUMBERS orders =
        stg_db_numbers(outputs->db, "SELECT id FROM blob_orders WHERE node = ? LIMIT ?", node->id,
                       STG_OUTPUT_BATCH);
    struct stg_error error;
    stg_error_set(&error, ECANCELED, NULL, "node %s is down", node->name);
    for (size_t i = 0; i < orders.count; i++)
        stg_result_take(outputs, node->id, orders.items[i], "", &error);
    return orders.count == STG_OUTPUT_BATCH;
}

static bool forget_copies(struct stg_outputs *outputs, const struct stg_node *node, int64_t before)
{
    STG_AUTO_NUMBERS blobs =
        stg_db_numbers(outputs->db, "SELECT blob FROM copies WHERE node = ? AND seen < ? LIMIT ?",
                       node->id, before, STG_OUTPUT_BATCH);
    for (size_t i = 0; i < blobs.count; i++) {
        stg_db_run(outputs->db,
                   "UPDATE blobs SET strayed = 1 WHERE id = ?1 AND"
                   " (SELECT NOT clean FROM copies WHERE blob = ?1 AND node = ?2)",
                   blobs.items[i], node->id);
        stg_copy_forget(outputs, blobs.items[i], node->id);
    }
    return blobs.count == STG_OUTPUT_BATCH;
}

static bool follow_nodes(struct stg_outputs *outputs)
{
    const struct stg_cluster *cluster = &outputs->catalog->cluster;
    bool more = false;
    for (size_t i = 0; i < cluster->count && !more; i++) {
        struct stg_node *node = cluster->nodes[i];
        struct stg_blob_contact *contact = &node->contact.blobs;
        more = node->health == STG_LOST && abandon_orders(outputs, node);
        if (node->removed) {
            *contact = (struct stg_blob_contact){ 0 };
            more |= forget_copies(outputs, node, INT64_MAX);
        } else if (contact->listing && contact->inventory == STG_INVENTORY_DONE) {
            more |= forget_copies(outputs, node, contact->listing);
            contact->listing = more ? contact->listing : 0;
        }
    }
    return more;
}

void stg_output_remove(struct stg_outputs *outputs, const struct stg_output *output)
{
    stg_dataset_remove(outputs->catalog, &output->dataset);
    stg_db_run(outputs->db, "UPDATE outputs SET dataset = NULL, state = ? WHERE id = ?",
               STG_OUTPUT_REMOVED, output->id);
    outputs->catalog->changes |= STG_CHANGED_NAMES;
    stg_outputs_changed(outputs);
}

/* A blob with no copy needs no tombstone here, since its output has one. */
static bool sweep_removed(struct stg_outputs *outputs)
{
    struct stg_db *db = outputs->db;
    int64_t output =
        stg_db_number(db, "SELECT id FROM outputs WHERE state = ?1 OR (state = ?2 AND NOT ?3)",
                      STG_OUTPUT_REMOVED, STG_OUTPUT_LISTING, outputs->listing);
    if (!output)
        return false;
    STG_AUTO_NUMBERS blobs = stg_db_numbers(
        db,
        "DELETE FROM inodes WHERE ino IN (SELECT ino FROM inodes WHERE output = ? LIMIT ?)"
        " RETURNING blob",
        output, STG_OUTPUT_BATCH);
    for (size_t i = 0; i < blobs.count; i++)
        if (!stg_db_run(db,
                        "DELETE FROM blobs WHERE id = ?1 AND NOT EXISTS"
                        " (SELECT 1 FROM copies WHERE blob = ?1)",
                        blobs.items[i]))
            stg_blob_retire(outputs, blobs.items[i]);
    if (stg_db_run(db,
                   "DELETE FROM keys WHERE output = ?1 AND path IN"
                   " (SELECT path FROM keys WHERE output = ?1 LIMIT ?2)",
                   output, STG_OUTPUT_BATCH) > 0 ||
        blobs.count > 0)
        return true;
    stg_db_run(db, "DELETE FROM notes WHERE output = ?", output);
    stg_db_run(db, "DELETE FROM holds WHERE output = ?", output);
    stg_db_run(db, "UPDATE outputs SET state = ? WHERE id = ?", STG_OUTPUT_GONE, output);
    return true;
}

static bool expire(struct stg_outputs *outputs)
{
    struct stg_db *db = outputs->db;
    if (!outputs->listing && stg_db_number(db, "SELECT 1 FROM erased"))
        stg_db_run(db, "DELETE FROM erased");
    int64_t answers =
        stg_db_run(db,
                   "DELETE FROM answers WHERE made < ? AND id <"
                   " (SELECT id + ? FROM answers WHERE id = (SELECT min(id) FROM answers)"
                   "  AND made < ?1)",
                   outputs->now_ms - ANSWER_MS, STG_OUTPUT_BATCH);
    int64_t inodes = stg_db_run(
        db,
        "DELETE FROM inodes WHERE ino IN (SELECT ino FROM inodes i WHERE nlink = 0 AND ctime < ?"
        " AND NOT EXISTS (SELECT 1 FROM writes w WHERE w.ino = i.ino AND w.state = 1) LIMIT ?)",
        (outputs->now_ms - STG_TOMBSTONE_MS) * 1000000, STG_OUTPUT_BATCH);
    return answers == STG_OUTPUT_BATCH || inodes == STG_OUTPUT_BATCH;
}

bool stg_outputs_work(struct stg_outputs *outputs)
{
    static bool (*const chores[])(struct stg_outputs * outputs) = {
        stg_changes_walk, stg_leases_expire, follow_nodes, review_dirty, sweep_removed,
        expire,           stg_care_run,
    };
    bool more = false;
    for (size_t i = 0; i < STG_COUNT(chores); i++)
        more |= chores[i](outputs);
    stg_planner_run(outputs);
    return more;
}
