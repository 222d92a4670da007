#include "outputs/orders.h"

#include "shardstage/api.h"
#include "shardstage/text.h"

#define UNANSWERED_MAX 2048 /* on one node */
#define ORDERS_PER_REPLY 512

static const char *const kind_names[] = {
    "put", "put_text", "copy", "delete", "cancel", "replicate", "restore", "clean", "drop",
};

void stg_blob_order_clear(struct stg_blob_order *order)
{
    free(order->path);
    free(order->source);
}

bool stg_blob_order_load(struct stg_outputs *outputs, int64_t id, struct stg_blob_order *out)
{
    STG_EACH_ROW (outputs->db,
                  "SELECT node, kind, output, path, ino, blob, generation, size, detail, source"
                  " FROM blob_orders WHERE id = ?",
                  id) {
        *out = (struct stg_blob_order){
            .id = id,
            .node = stg_row_int(&row, 0),
            .kind = stg_row_int(&row, 1),
            .output = stg_row_int(&row, 2),
            .path = stg_row_copy(&row, 3),
            .ino = stg_row_int(&row, 4),
            .blob = stg_row_int(&row, 5),
            .generation = stg_row_int(&row, 6),
            .size = stg_row_int(&row, 7),
            .detail = stg_row_int(&row, 8),
            .source = stg_row_copy(&row, 9),
        };
        return true;
    }
    return false;
}

int64_t stg_blob_order_add(struct stg_outputs *outputs, const struct stg_blob_order *order,
                           json_t *body)
{
    int64_t id = stg_outputs_stamp(outputs);
    json_object_set_new(body, "order", json_integer(id));
    json_object_set_new(body, "do", json_string(kind_names[order->kind]));
    STG_AUTO_FREE char *text = json_dumps(body, JSON_COMPACT);
    json_decref(body);
    stg_db_run(outputs->db,
               "INSERT INTO blob_orders VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0)", id,
               order->node, order->kind, order->output, order->path, order->ino, order->blob,
               order->generation, order->size, order->detail, order->source, text);
    struct stg_node *node = stg_cluster_node(&outputs->catalog->cluster, order->node);
    if (node)
        node->contact.blobs.has_orders = true;
    stg_outputs_changed(outputs);
    return id;
}

struct stg_blob_order stg_blob_order_for(const struct stg_blob *blob, enum stg_task_kind kind,
                                         int64_t node)
{
    return (struct stg_blob_order){
        .node = node,
        .kind = kind,
        .output = blob->output,
        .ino = blob->ino,
        .blob = blob->id,
        .generation = blob->generation,
        .size = blob->size,
    };
}

json_t *stg_blob_order_body(const struct stg_blob *blob)
{
    return json_pack("{s:s, s:I}", "blob", stg_id_text(&blob->uid).text, "generation",
                     (json_int_t)blob->generation);
}

int64_t stg_blob_busy_node(struct stg_outputs *outputs, int64_t blob)
{
    return stg_db_number(outputs->db, "SELECT node FROM blob_orders WHERE blob = ? AND kind >= ?",
                         blob, STG_DO_REPLICATE);
}

void stg_blob_order_restore(struct stg_outputs *outputs, const struct stg_output *output,
                            const struct stg_blob *blob, const struct stg_node *node,
                            const struct stg_blob_source *source, bool keep)
{
    struct stg_blob_order order = stg_blob_order_for(blob, STG_DO_RESTORE, node->id);
    order.detail = keep;
    order.source = source->path;
    json_t *body = stg_blob_order_body(blob);
    json_object_update_new(body,
                           json_pack("{s:I, s:o, s:o, s:b}", "size", (json_int_t)blob->size,
                                     "label", stg_encode_label(outputs, output, blob->ino),
                                     "object", stg_encode_object(output, source), "keep", keep));
    stg_blob_order_add(outputs, &order, body);
}

/* They go in the order of their making, since one may follow another. */
json_t *stg_blob_orders_take(struct stg_outputs *outputs, struct stg_node *node)
{
    json_t *orders = json_array();
    if (!node->contact.blobs.has_orders)
        return orders;
    int64_t room =
        UNANSWERED_MAX -
        stg_db_number(outputs->db, "SELECT count(*) FROM blob_orders WHERE node = ? AND sent = 1",
                      node->id);
    int64_t limit = STG_MAX(STG_MIN(room, ORDERS_PER_REPLY), 0);
    int64_t last = 0;
    STG_EACH_ROW (
        outputs->db,
        "SELECT id, body FROM blob_orders WHERE node = ? AND sent = 0 ORDER BY id LIMIT ?",
        node->id, limit) {
        last = stg_row_int(&row, 0);
        json_array_append_new(orders, json_loads(stg_row_text(&row, 1), 0, NULL));
    }
    stg_db_run(outputs->db,
               "UPDATE blob_orders SET sent = 1 WHERE node = ? AND sent = 0 AND id <= ?", node->id,
               last);
    node->contact.blobs.has_orders = (int64_t)json_array_size(orders) == ORDERS_PER_REPLY ||
                                     (room > 0 && (int64_t)json_array_size(orders) == room);
    return orders;
}

void stg_blob_orders_resend(struct stg_outputs *outputs, struct stg_node *node)
{
    stg_db_run(outputs->db, "UPDATE blob_orders SET sent = 0 WHERE node = ? AND sent = 1",
               node->id);
    node->contact.blobs.has_orders = true;
}

json_t *stg_encode_text(const char *text)
{
    STG_AUTO_FREE char *encoded = text ? stg_percent_encode(text, "/:") : NULL;
    return encoded ? json_string(encoded) : json_null();
}

json_t *stg_encode_url(const struct stg_output *output, const char *path)
{
    STG_AUTO_FREE char *url = stg_format("%s%s", output->dataset.scope, path);
    return stg_encode_text(url);
}

json_t *stg_encode_object(const struct stg_output *output, const struct stg_blob_source *source)
{
    if (!source->path)
        return json_null();
    return json_pack("{s:s, s:o, s:o}", "store", output->dataset.store, "url",
                     stg_encode_url(output, source->path), "etag", stg_encode_text(source->etag));
}

json_t *stg_encode_label(struct stg_outputs *outputs, const struct stg_output *output, int64_t ino)
{
    struct stg_inode inode = { 0 };
    STG_AUTO_FREE char *path =
        stg_inode_load(outputs, ino, &inode) ? stg_tree_path(outputs, &inode) : NULL;
    return json_pack(
        "{s:I, s:s, s:s, s:o, s:I, s:I, s:o, s:b, s:I, s:I, s:I}", "output", (json_int_t)output->id,
        "name", output->dataset.name, "store", output->dataset.store, "url",
        stg_encode_url(output, ""), "owner", (json_int_t)output->dataset.sharing.owner, "ino",
        (json_int_t)ino, "path", stg_encode_text(path ? path : ""), "unlinked", !path, "mode",
        (json_int_t)inode.mode, "uid", (json_int_t)inode.uid, "gid", (json_int_t)inode.gid);
}
