#include "outputs/results.h"

#include "outputs/orders.h"
#include "outputs/steps.h"
#include "shardstage/log.h"

#include <errno.h>

#define PATIENCE 5 /* failures that are nobody's fault, before a row counts as stuck */
#define BLOB_RETRY_MS 1000

static void record(struct stg_outputs *outputs, const struct stg_blob_order *order,
                   const char *etag)
{
    struct stg_inode inode = { .ino = order->ino, .output = order->output };
    stg_inode_load(outputs, order->ino, &inode);
    inode.blob = order->blob;
    inode.size = inode.kind == STG_LINK ? inode.size : order->size;
    if (order->kind == STG_DO_DELETE)
        stg_key_forget(outputs, order->output, order->path);
    else
        stg_key_record(outputs, order->path, etag, &inode, order->generation);
    if (!stg_db_run(outputs->db,
                    "UPDATE changes SET job = NULL, first = next, seq = max(seq, next), next = 0,"
                    " force = 0, status = 0, attempts = 0, error = NULL"
                    " WHERE output = ? AND path = ? AND next > 0",
                    order->output, order->path))
        stg_change_end(outputs, order->output, order->path);
}

/* The key that an order read has been changed. If that was not by us, it is no source any more. */
static void doubt_source(struct stg_outputs *outputs, const struct stg_blob_order *order)
{
    if (!stg_db_number(outputs->db,
                       "SELECT blob = ? AND state = 0 AND stamp < ? FROM keys"
                       " WHERE output = ? AND path = ?",
                       order->blob, order->id, order->output, order->source))
        return;
    struct stg_inode inode;
    stg_key_set_state(outputs, order->output, order->source, STG_KEY_FOREIGN);
    if (stg_tree_resolve(outputs, order->output, order->source, &inode))
        stg_change_mark_file(outputs, &inode, false);
}

/* The key stays unsure, since few failures prove that the store did nothing. */
static void fail(struct stg_outputs *outputs, const struct stg_blob_order *order,
                 const struct stg_error *error)
{
    int code = error->code;
    if (code == EEXIST)
        stg_key_set_state(outputs, order->output, order->path, STG_KEY_FOREIGN);
    if (code == ESTALE && order->source)
        doubt_source(outputs, order);
    /* A file that changes under its upload gives up its place, or nothing could pass it. */
    int64_t attempts = stg_db_number(
        outputs->db,
        "UPDATE changes SET job = NULL, seq = iif(?1, max(seq, next), seq), next = 0,"
        " attempts = attempts + ?2 WHERE output = ?3 AND path = ?4 RETURNING attempts",
        code == EAGAIN, code != ECANCELED, order->output, order->path);
    bool blameless = code == EAGAIN || code == EBUSY || code == ESTALE;
    if (code == ECANCELED || code == EEXIST || (blameless && attempts <= PATIENCE)) {
        stg_change_defer(outputs, order->output, order->path, STG_CHANGE_FINE,
                         code == EAGAIN || code == EBUSY ? stg_upload_backoff_ms(attempts) : 0,
                         NULL);
        return;
    }
    static struct stg_log_limit limit;
    stg_log_limited(&limit, "cannot update %s in its store: %s", order->path, error->cause);
    stg_change_defer(outputs, order->output, order->path, STG_CHANGE_STUCK,
                     stg_upload_backoff_ms(attempts), error);
}

static void note_copies(struct stg_outputs *outputs, const struct stg_blob_order *order)
{
    struct stg_copy copy = { .node = order->node,
                             .generation = order->generation,
                             .size = order->size };
    if (order->kind == STG_DO_DROP || order->kind == STG_DO_CLEAN) {
        if (order->kind == STG_DO_DROP)
            stg_db_run(outputs->db,
                       "DELETE FROM copies WHERE blob = ? AND node = ? AND generation <= ?",
                       order->blob, order->node, order->generation);
        else
            stg_db_run(outputs->db,
                       "UPDATE copies SET clean = 1 WHERE blob = ? AND node = ? AND generation = ?",
                       order->blob, order->node, order->generation);
        return;
    }
    if (order->kind == STG_DO_REPLICATE)
        copy.node = order->detail;
    copy.clean = order->kind == STG_DO_RESTORE && !order->detail;
    stg_copy_learn(outputs, order->blob, copy);
    if (order->kind == STG_DO_RESTORE && order->detail)
        stg_db_run(outputs->db, "UPDATE copies SET clean = 0 WHERE blob = ? AND node = ?",
                   order->blob, order->node);
}

static void fail_restore(struct stg_outputs *outputs, const struct stg_blob_order *order,
                         const struct stg_error *error)
{
    if (order->detail && error->code == ESTALE)
        doubt_source(outputs, order);
    else if (order->detail)
        stg_change_defer(outputs, order->output, order->source, STG_CHANGE_STUCK, BLOB_RETRY_MS,
                         error);
    else if (error->code == ESTALE)
        stg_output_note(outputs, order->output, STG_NOTE_WARNING, order->source,
                        "someone else has changed its object, so it cannot be read; "
                        "`shardstage refresh` takes the store as it is now");
}

void stg_result_take(struct stg_outputs *outputs, int64_t node, int64_t id, const char *etag,
                     const struct stg_error *error)
{
    STG_AUTO_ORDER order = { 0 };
    if (!stg_blob_order_load(outputs, id, &order) || order.node != node)
        return;
    stg_db_run(outputs->db, "DELETE FROM blob_orders WHERE id = ?", id);
    if (order.path && error)
        fail(outputs, &order, error);
    else if (order.path)
        record(outputs, &order, etag);
    else if (!error && order.kind != STG_DO_CANCEL)
        note_copies(outputs, &order);
    else if (error && order.kind == STG_DO_RESTORE)
        fail_restore(outputs, &order, error);
    stg_blob_touch(outputs, order.blob);
    if (error)
        stg_blob_review_at(outputs, order.blob, outputs->now_ms + BLOB_RETRY_MS);
}
