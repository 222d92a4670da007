#include "outputs/care.h"

#include "outputs/changes.h"
#include "outputs/content.h"
#include "outputs/leases.h"
#include "outputs/orders.h"
#include "outputs/steps.h"
#include "policy/blobs.h"

#define LATER_MS 1000
#define DOWN_MS 5000
#define LOST_MS 60000

struct review {
    struct stg_outputs *outputs;
    struct stg_blob blob;
    struct stg_care_facts facts;
    struct stg_copy *copies;
    size_t count;
    bool leased;
    int64_t pause_ms; /* until the next; 0 for when something changes */
};

static void clear_review(struct review *review)
{
    free(review->copies);
}

static void again(struct review *review, int64_t pause_ms)
{
    review->pause_ms = review->pause_ms ? STG_MIN(review->pause_ms, pause_ms) : pause_ms;
}

static struct stg_node *node_of(const struct review *review, int64_t id)
{
    return stg_cluster_node(&review->outputs->catalog->cluster, id);
}

static void gather_copies(struct review *review)
{
    STG_EACH_ROW (review->outputs->db,
                  "SELECT node, generation, size, clean, writing FROM copies WHERE blob = ?"
                  " ORDER BY generation DESC",
                  review->blob.id) {
        struct stg_copy copy = { stg_row_int(&row, 0), stg_row_int(&row, 1), stg_row_int(&row, 2),
                                 stg_row_int(&row, 3), stg_row_int(&row, 4) };
        const struct stg_node *node = node_of(review, copy.node);
        bool holds = copy.generation >= review->blob.generation;
        review->facts.holders += holds;
        review->facts.lasting += holds && node && !node->draining && node->health != STG_LOST;
        review->facts.writing |= copy.writing;
        review->copies = stg_resize(review->copies, review->count + 1, sizeof copy);
        review->copies[review->count++] = copy;
    }
}

/* After a start, views need time to say what they are reading. */
static void gather(struct review *review, bool evicting)
{
    struct stg_outputs *outputs = review->outputs;
    struct stg_care_facts *facts = &review->facts;
    gather_copies(review);
    STG_EACH_ROW (
        outputs->db,
        "SELECT (SELECT w.state = 1 AND (i.blob = b.id OR b.state = 1) FROM writes w"
        "   JOIN inodes i USING (ino) WHERE w.ino = b.ino),"
        " EXISTS (SELECT 1 FROM readers WHERE blob = b.id),"
        " EXISTS (SELECT 1 FROM blob_orders WHERE blob = b.id AND kind = 0),"
        " EXISTS (SELECT 1 FROM " STG_SOURCES " AND NOT EXISTS"
        "   (SELECT 1 FROM changes WHERE output = k.output AND path = k.path)),"
        " (SELECT copies FROM outputs o JOIN datasets d ON d.id = o.dataset WHERE o.id = b.output)"
        " FROM blobs b WHERE id = ?",
        review->blob.id) {
        bool read = stg_row_int(&row, 1) || outputs->now_ms < outputs->started_ms + STG_READING_MS;
        review->leased = stg_row_int(&row, 0);
        facts->writing |= review->leased;
        facts->in_use = facts->writing || stg_row_int(&row, 2) || (read && !evicting);
        facts->settled = stg_row_int(&row, 3) || review->blob.size == 0;
        facts->copies = (int)stg_row_int(&row, 4);
    }
    facts->wanted = review->blob.state == STG_BLOB_LIVE;
    facts->stored = review->blob.stored;
    facts->evicting = evicting;
}

static void become(struct review *review, struct stg_inode *inode, const struct stg_copy *copy)
{
    review->blob.generation = copy->generation;
    review->blob.size = copy->size;
    stg_content_assign(review->outputs, inode, &review->blob);
    stg_change_mark_file(review->outputs, inode, true);
}

/* Whether a key has, or may still have, a later generation than every copy. */
static bool store_is_ahead(const struct review *review)
{
    return stg_db_number(review->outputs->db,
                         "SELECT 1 FROM keys WHERE blob = ? AND generation > ? AND state != ?",
                         review->blob.id, review->copies[0].generation, STG_KEY_FOREIGN);
}

/* What a writer left unpublished is better than nothing, but not than what the file held before.
 * And if the newest generation is lost, an earlier one is, unless uploading that would undo a later
 * upload. Returns whether it took either. */
static bool salvage(struct review *review)
{
    struct stg_outputs *outputs = review->outputs;
    const struct stg_care_facts *facts = &review->facts;
    bool lost = facts->wanted && !facts->stored && facts->holders == 0;
    struct stg_inode inode;
    if (facts->writing || (!lost && review->blob.state != STG_BLOB_DRAFT) ||
        !stg_inode_load(outputs, review->blob.ino, &inode) || inode.nlink == 0 ||
        (!lost && (inode.blob || review->count == 0)))
        return false;
    STG_AUTO_FREE char *path = stg_tree_path(outputs, &inode);
    if (review->count == 0 || store_is_ahead(review)) {
        struct stg_error error;
        stg_change_error_lost(&error);
        stg_change_defer(outputs, inode.output, path, STG_CHANGE_STUCK, LATER_MS, &error);
        return false;
    }
    if (lost && path)
        stg_output_note(
            outputs, inode.output, STG_NOTE_WARNING, path,
            "its last changes were lost with their node, so it is as it was before them");
    become(review, &inode, &review->copies[0]);
    return true;
}

static void tend_copy(struct review *review, const struct stg_copy *copy)
{
    enum stg_care care =
        stg_care_of_copy(&review->facts, copy->generation < review->blob.generation, copy->clean);
    struct stg_node *node = node_of(review, copy->node);
    if (care == STG_CARE_NONE || !node)
        return;
    if (care == STG_CARE_LATER || node->health != STG_UP) {
        node->contact.blobs.put_off |= node->health != STG_UP;
        again(review, node->health == STG_UP     ? LATER_MS
                      : node->health == STG_DOWN ? DOWN_MS
                                                 : LOST_MS);
        return;
    }
    struct stg_blob blob = review->blob;
    if (care == STG_CARE_DROP)
        blob.generation = copy->generation;
    const struct stg_blob_order order =
        stg_blob_order_for(&blob, care == STG_CARE_DROP ? STG_DO_DROP : STG_DO_CLEAN, node->id);
    stg_blob_order_add(review->outputs, &order, stg_blob_order_body(&blob));
}

/* A node that has an earlier generation is the first choice, since that copy is then of use. */
static void add_copy(struct review *review)
{
    const struct stg_blob *blob = &review->blob;
    STG_AUTO_FREE int64_t *taken = stg_alloc(review->count + 1, sizeof *taken);
    size_t holders = (size_t)review->facts.holders;
    for (size_t i = 0; i < review->count; i++)
        taken[i] = review->copies[i].node;
    const struct stg_node *from = stg_blob_holder(review->outputs, blob->id, 0);
    const struct stg_node *to = stg_blob_node_choose(&review->outputs->catalog->cluster, blob->size,
                                                     taken[holders], taken, holders);
    if (!from || !to) {
        again(review, DOWN_MS);
        return;
    }
    struct stg_blob_order order = stg_blob_order_for(blob, STG_DO_REPLICATE, from->id);
    order.detail = to->id;
    json_t *body = stg_blob_order_body(blob);
    json_object_set_new(body, "to",
                        json_pack("{s:s, s:s?}", "name", to->name, "address", to->address));
    stg_blob_order_add(review->outputs, &order, body);
}

static void age(struct review *review)
{
    if (!stg_db_run(review->outputs->db,
                    "DELETE FROM blobs WHERE id = ? AND NOT strayed AND touched <= ?",
                    review->blob.id, review->outputs->now_ms - STG_TOMBSTONE_MS))
        again(review, STG_TOMBSTONE_MS);
}

void stg_care_review(struct stg_outputs *outputs, int64_t id, bool evicting)
{
    STG_AUTO(clear_review) struct review review = { .outputs = outputs };
    if (!stg_blob_load(outputs, id, &review.blob))
        return;
    stg_db_run(outputs->db, "UPDATE blobs SET review = NULL WHERE id = ?", id);
    /* The result of an order has it reviewed again. */
    if (stg_db_number(
            outputs->db,
            "SELECT 1 FROM blob_orders WHERE blob = ? AND kind >= ? AND (NOT ? OR kind != ?)", id,
            STG_DO_REPLICATE, evicting, STG_DO_CLEAN))
        return;
    gather(&review, evicting);
    if (salvage(&review))
        return;
    for (size_t i = 0; i < review.count; i++)
        tend_copy(&review, &review.copies[i]);
    if (stg_care_needs_copy(&review.facts))
        add_copy(&review);
    if (review.count == 0 && !review.facts.wanted)
        age(&review);
    if (review.pause_ms)
        stg_blob_review_at(outputs, id, outputs->now_ms + review.pause_ms);
}

bool stg_care_run(struct stg_outputs *outputs)
{
    STG_AUTO_NUMBERS due = stg_db_numbers(
        outputs->db, "SELECT id FROM blobs WHERE review <= ? ORDER BY review LIMIT ?",
        outputs->now_ms, STG_OUTPUT_BATCH);
    for (size_t i = 0; i < due.count; i++)
        stg_care_review(outputs, due.items[i], false);
    return due.count == STG_OUTPUT_BATCH;
}

void stg_care_resume(struct stg_outputs *outputs, struct stg_node *node)
{
    if (!node->contact.blobs.put_off || node->health != STG_UP)
        return;
    node->contact.blobs.put_off = false;
    stg_db_run(outputs->db,
               "UPDATE blobs SET review = ?1 WHERE review > ?1 AND review <= ?1 + ?2"
               " AND EXISTS (SELECT 1 FROM copies WHERE blob = blobs.id AND node = ?3)",
               outputs->now_ms, LOST_MS, node->id);
}

bool stg_node_has_only_copies(struct stg_db *db, int64_t node)
{
    return stg_db_number(
        db,
        "SELECT 1 FROM copies own INDEXED BY dirty_copies CROSS JOIN blobs b ON b.id = own.blob"
        " WHERE own.node = ?1 AND NOT own.clean AND (own.writing OR (b.state = 0 AND NOT b.stored"
        " AND own.generation >= b.generation AND NOT EXISTS (SELECT 1 FROM nodes n, " STG_HOLDERS
        " AND n.id = c.node AND n.id != ?1 AND n.health = ?2"
        " AND NOT n.draining AND NOT n.removed)))",
        node, STG_UP);
}
