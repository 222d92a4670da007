#include "outputs/steps.h"

#include "outputs/leases.h"
#include "outputs/orders.h"
#include "policy/blobs.h"
#include "shardstage/schemes.h"
#include "shardstage/text.h"

#include <errno.h>
#include <string.h>

#define RECHECK_MS 1000
#define SOON_MS 100

struct step {
    struct stg_outputs *outputs;
    const struct stg_output *output;
    struct stg_change_row *change;
    const struct stg_line *line;
    struct stg_key_facts facts;
    struct stg_inode inode;
    struct stg_blob blob;
    struct stg_blob_source source;
    struct stg_node *holder;
    struct stg_blob_source key; /* this one, as it is recorded */
    int64_t key_ino;
    struct stg_blob key_blob; /* if it is some file's content */
    enum stg_change_status heir_status;
};

static void clear_step(struct step *step)
{
    stg_blob_source_clear(&step->source);
    stg_blob_source_clear(&step->key);
}

void stg_change_end(struct stg_outputs *outputs, int64_t output, const char *path)
{
    stg_db_run(outputs->db, "DELETE FROM changes WHERE output = ? AND path = ?", output, path);
    stg_blob_touch(outputs,
                   stg_db_number(outputs->db, "SELECT blob FROM keys WHERE output = ? AND path = ?",
                                 output, path));
}

void stg_change_defer(struct stg_outputs *outputs, int64_t output, const char *path,
                      enum stg_change_status status, int64_t pause_ms,
                      const struct stg_error *error)
{
    STG_AUTO_FREE char *text = stg_catalog_error_text(error);
    if (stg_db_number(outputs->db,
                      "SELECT status != ?1 OR error IS NOT coalesce(?2, error) FROM changes"
                      " WHERE output = ?3 AND path = ?4",
                      status, text, output, path))
        stg_outputs_changed(outputs);
    stg_db_run(outputs->db,
               "UPDATE changes SET status = ?1, retry = ?2 + ?3, error = coalesce(?4, error),"
               " failed = iif(?4 IS NULL, failed, ?2) WHERE output = ?5 AND path = ?6",
               status, outputs->now_ms, pause_ms, text, output, path);
}

void stg_change_error_lost(struct stg_error *error)
{
    stg_error_set(
        error, ENODATA,
        "bring back any missing node or drive; or go back to the store's earlier version, if it "
        "has one, by running `shardstage refresh` while the file has that version's name; "
        "removing or rewriting the file deletes that version from the store",
        "its data is lost: no node has it, and it was never uploaded or someone else has "
        "changed its object");
}

static void gather_wanted(struct step *step)
{
    struct stg_outputs *outputs = step->outputs;
    struct stg_key_facts *facts = &step->facts;
    facts->wanted = stg_inode_load(outputs, step->change->ino, &step->inode);
    facts->textual = step->inode.kind != STG_FILE || step->inode.size == 0;
    if (facts->textual || !stg_blob_load(outputs, step->inode.blob, &step->blob))
        return;
    step->source = stg_blob_source(outputs, step->blob.id);
    step->holder = stg_blob_holder(outputs, step->blob.id, step->line->node);
    facts->in_store = step->source.path;
    facts->on_node = step->holder;
    facts->elsewhere =
        stg_db_number(outputs->db, "SELECT holders FROM blobs WHERE id = ?", step->blob.id);
}

static void gather_key(struct step *step)
{
    struct stg_key_facts *facts = &step->facts;
    const struct stg_inode *inode = &step->inode;
    STG_EACH_ROW (step->outputs->db,
                  "SELECT etag, state, ino, kind, blob, generation, size FROM keys"
                  " WHERE output = ? AND path = ?",
                  step->output->id, step->change->path) {
        step->key = (struct stg_blob_source){ stg_copy(step->change->path), stg_row_copy(&row, 0) };
        facts->recorded = true;
        facts->foreign = stg_row_int(&row, 1) == STG_KEY_FOREIGN;
        if (stg_row_int(&row, 1) != STG_KEY_SURE)
            return;
        step->key_ino = stg_row_int(&row, 2);
        if (!facts->textual)
            facts->matches = stg_row_int(&row, 4) == step->blob.id &&
                             stg_row_int(&row, 5) == step->blob.generation;
        else if (stg_row_int(&row, 3) == inode->kind)
            facts->matches =
                inode->kind == STG_LINK ? step->key_ino == inode->ino : stg_row_int(&row, 6) == 0;
        struct stg_blob *blob = &step->key_blob;
        if (stg_blob_load(step->outputs, stg_row_int(&row, 4), blob) &&
            (blob->state != STG_BLOB_LIVE || blob->generation != stg_row_int(&row, 5)))
            blob->id = 0;
    }
}

/* A copy is not kept if an order is on its way that lets it go, or if its node may never return. */
static bool is_kept(struct stg_outputs *outputs, int64_t blob)
{
    STG_EACH_ROW (outputs->db,
                  "SELECT node FROM blobs b, " STG_HOLDERS " AND b.id = ?1 AND NOT clean"
                  " AND NOT EXISTS (SELECT 1 FROM blob_orders WHERE blob = ?1 AND kind >= ?2)",
                  blob, STG_DO_CLEAN) {
        const struct stg_node *node =
            stg_cluster_node(&outputs->catalog->cluster, stg_row_int(&row, 0));
        if (node && node->health == STG_UP)
            return true;
    }
    return false;
}

static void gather_dependants(struct step *step)
{
    struct stg_db *db = step->outputs->db;
    struct stg_key_facts *facts = &step->facts;
    const struct stg_change_row *change = step->change;
    facts->sole_source =
        stg_db_number(db,
                      "SELECT NOT EXISTS (SELECT 1 FROM " STG_SOURCES " AND k.path != ?2)"
                      " FROM blobs b WHERE id = ?1",
                      step->key_blob.id, change->path);
    facts->kept = facts->sole_source && is_kept(step->outputs, step->key_blob.id);
    if (step->key_ino == change->ino)
        return;
    STG_EACH_ROW (db,
                  "SELECT (seq, sub) < (?2, ?3), status, " STG_BEING_WRITTEN(
                      "?1") " FROM changes WHERE ino = ?1 AND put ORDER BY seq, sub LIMIT 1",
                  step->key_ino, change->seq, change->sub) {
        bool open = stg_row_int(&row, 2);
        facts->heir = open                   ? STG_HEIR_OPEN
                      : stg_row_int(&row, 0) ? STG_HEIR_EARLIER
                                             : STG_HEIR_LATER;
        step->heir_status = open ? STG_CHANGE_BEHIND_OPEN : stg_row_int(&row, 1);
    }
}

/* A directory cannot have a file and a folder of one name. Has the keys that are in the way deleted
 * out of turn, and returns whether there are any. */
static bool clear_the_way(struct step *step)
{
    struct stg_db *db = step->outputs->db;
    const char *path = step->change->path;
    if (!stg_starts_with(step->output->dataset.scope, STG_FILE_SCHEME))
        return false;
    int64_t count = 0;
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
        STG_AUTO_FREE char *above = stg_format("%.*s", (int)(slash - path), path);
        count += stg_db_run(
            db, "UPDATE changes SET ordered = 0 WHERE output = ? AND path = ? AND NOT put",
            step->output->id, above);
    }
    if (step->inode.kind != STG_FOLDER)
        count +=
            stg_db_run(db,
                       "UPDATE changes SET ordered = 0 WHERE output = ?1 AND path IN (SELECT path"
                       " FROM changes WHERE output = ?1 AND path >= ?2 || '/'"
                       " AND path < ?2 || '0' AND NOT put LIMIT ?3)",
                       step->output->id, path, STG_OUTPUT_BATCH);
    return count > 0;
}

/* For what needs no blob, nodes take turns. */
static struct stg_node *any_node(const struct step *step)
{
    const struct stg_cluster *cluster = &step->outputs->catalog->cluster;
    struct stg_node *fallback = NULL;
    for (size_t i = 0; i < cluster->count; i++) {
        struct stg_node *node = cluster->nodes[(i + (size_t)step->change->seq) % cluster->count];
        if (stg_node_takes_data(node))
            return node;
        fallback = node->health == STG_UP ? node : fallback;
    }
    return fallback;
}

static json_t *make_body(const struct step *step, enum stg_task_kind kind)
{
    if (kind == STG_DO_PUT) {
        json_t *body = stg_blob_order_body(&step->blob);
        json_object_set_new(body, "label",
                            stg_encode_label(step->outputs, step->output, step->inode.ino));
        return body;
    }
    if (kind == STG_DO_COPY) {
        json_t *from = stg_encode_object(step->output, &step->source);
        json_object_set_new(from, "size", json_integer(step->blob.size));
        return json_pack("{s:o}", "from", from);
    }
    STG_AUTO_FREE char *text = stg_inode_target(step->outputs, step->inode.ino);
    return kind == STG_DO_DELETE ? json_object()
                                 : json_pack("{s:o, s:b}", "text", stg_encode_text(text), "link",
                                             step->inode.kind == STG_LINK);
}

static enum stg_progress defer(const struct step *step, enum stg_change_status status,
                               const struct stg_error *error)
{
    stg_change_defer(step->outputs, step->output->id, step->change->path, status,
                     status == STG_CHANGE_FINE ? SOON_MS : RECHECK_MS, error);
    return status == STG_CHANGE_FINE ? STG_PROGRESS_WAITS : STG_PROGRESS_STUCK;
}

/* The rename of a folder does not look at the names below it. */
static enum stg_progress refuse_long_key(const struct step *step, size_t length)
{
    struct stg_error error;
    stg_error_set(&error, ENAMETOOLONG, "give it or a folder above it a shorter name",
                  "its key would have %zu bytes, and a store takes %d", length, STG_KEY_LENGTH_MAX);
    return defer(step, STG_CHANGE_STUCK, &error);
}

static enum stg_progress start(struct step *step, enum stg_task_kind kind)
{
    size_t length = stg_key_length(step->output, step->change->path);
    if (kind != STG_DO_DELETE && length > STG_KEY_LENGTH_MAX)
        return refuse_long_key(step, length);
    struct stg_outputs *outputs = step->outputs;
    struct stg_change_row *change = step->change;
    int64_t chained = step->line->node;
    const struct stg_node *node = kind == STG_DO_PUT ? step->holder
                                  : chained ? stg_cluster_node(&outputs->catalog->cluster, chained)
                                            : any_node(step);
    if (!node)
        return defer(step, STG_CHANGE_STUCK, NULL);
    if (chained && node->id != chained)
        return STG_PROGRESS_WAITS;
    if (kind != STG_DO_DELETE && clear_the_way(step))
        return defer(step, STG_CHANGE_FINE, NULL);
    struct stg_blob_order order = stg_blob_order_for(&step->blob, kind, node->id);
    order.output = step->output->id;
    order.path = change->path;
    order.ino = change->ino;
    order.source = kind == STG_DO_COPY ? step->source.path : NULL;
    change->node = node->id;
    change->follows = step->line->last;
    json_t *body = make_body(step, kind);
    json_object_update_new(body,
                           json_pack("{s:I, s:s, s:o, s:o, s:b, s:o?}", "output",
                                     (json_int_t)order.output, "store", step->output->dataset.store,
                                     "url", stg_encode_url(step->output, change->path), "expect",
                                     stg_encode_text(step->key.etag), "force",
                                     change->force && kind != STG_DO_DELETE, "after",
                                     chained ? json_integer(change->follows) : NULL));
    change->job = stg_blob_order_add(outputs, &order, body);
    stg_key_set_state(outputs, order.output, change->path, STG_KEY_UNSURE);
    stg_db_run(outputs->db,
               "UPDATE changes SET job = ?, follows = ?, next = 0 WHERE output = ? AND path = ?",
               change->job, change->follows, order.output, change->path);
    return STG_PROGRESS_STARTED;
}

static enum stg_progress rescue(struct step *step)
{
    struct stg_outputs *outputs = step->outputs;
    const struct stg_blob *blob = &step->key_blob;
    if (stg_blob_busy_node(outputs, blob->id))
        return defer(step, step->change->status, NULL);
    const struct stg_node *node = stg_blob_holder(outputs, blob->id, 0);
    if (!node)
        node = stg_blob_node_choose(&outputs->catalog->cluster, blob->size, 0, NULL, 0);
    if (node) {
        stg_blob_order_restore(outputs, step->output, blob, node, &step->key, true);
        return defer(step, step->change->status, NULL);
    }
    struct stg_error error;
    stg_error_set(&error, ENOSPC, "make room in the cache",
                  "no node has room for the %s under this key, which are to go to another",
                  stg_size_text(blob->size).text);
    return defer(step, STG_CHANGE_STUCK, &error);
}

static enum stg_progress finish(struct step *step, bool leave)
{
    int64_t output = step->output->id;
    const char *path = step->change->path;
    if (leave) {
        stg_key_forget(step->outputs, output, path);
        stg_output_note(step->outputs, output, STG_NOTE_WARNING, path,
                        "someone else changed this object, so it was left in the store; "
                        "`shardstage refresh` shows it");
    }
    stg_db_run(step->outputs->db, "UPDATE keys SET ino = ? WHERE output = ? AND path = ?",
               step->change->ino, output, path);
    stg_change_end(step->outputs, output, path);
    return STG_PROGRESS_DONE;
}

enum stg_progress stg_change_step(struct stg_outputs *outputs, const struct stg_output *output,
                                  struct stg_change_row *change, const struct stg_line *line)
{
    STG_AUTO(clear_step)
    struct step step = { .outputs = outputs, .output = output, .change = change, .line = line };
    step.facts.force = change->force;
    step.facts.in_the_way = !change->ino && !change->ordered;
    gather_wanted(&step);
    gather_key(&step);
    gather_dependants(&step);
    struct stg_error error;
    enum stg_key_step next = stg_key_step_of(&step.facts);
    switch (next) {
    case STG_STEP_DONE:
    case STG_STEP_LEAVE:
        return finish(&step, next == STG_STEP_LEAVE);
    case STG_STEP_PUT:
        return start(&step, STG_DO_PUT);
    case STG_STEP_PUT_TEXT:
        return start(&step, STG_DO_PUT_TEXT);
    case STG_STEP_COPY:
        return start(&step, STG_DO_COPY);
    case STG_STEP_DELETE:
        return start(&step, STG_DO_DELETE);
    case STG_STEP_RESCUE:
        return rescue(&step);
    case STG_STEP_AWAIT_HEIR:
        return defer(&step, step.heir_status, NULL);
    case STG_STEP_AWAIT_NODE:
        return defer(&step, STG_CHANGE_STUCK, NULL);
    case STG_STEP_CONFLICT:
        stg_error_set(&error, EEXIST, NULL, "someone else has changed its object in the store");
        stg_error_advise(&error,
                         "rename or remove the file to keep theirs, or replace theirs with "
                         "`shardstage flush %s --overwrite`",
                         output->dataset.name);
        return defer(&step, STG_CHANGE_STUCK, &error);
    case STG_STEP_LOST:
        break;
    }
    stg_change_error_lost(&error);
    return defer(&step, STG_CHANGE_STUCK, &error);
}
