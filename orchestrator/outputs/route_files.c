/* A view's calls on the content of files: opening, growing, committing, and its heartbeat. */
#include "outputs/request.h"

#include "catalog/roster.h"
#include "http/fields.h"
#include "outputs/content.h"
#include "outputs/leases.h"
#include "outputs/orders.h"
#include "outputs/rights.h"
#include "policy/blobs.h"

#include <errno.h>
#include <string.h>

static void add_node(json_t *nodes, const struct stg_node *node)
{
    if (node && node->address)
        json_array_append_new(
            nodes, json_pack("{s:s, s:s}", "name", node->name, "address", node->address));
}

static void add_holders(struct stg_outputs *outputs, int64_t blob, int64_t local, bool up,
                        json_t *nodes)
{
    STG_EACH_ROW (outputs->db,
                  "SELECT node FROM blobs b, " STG_HOLDERS " AND b.id = ?"
                  " ORDER BY NOT writing, node != ?, seen",
                  blob, local) {
        const struct stg_node *node =
            stg_cluster_node(&outputs->catalog->cluster, stg_row_int(&row, 0));
        if (node && !node->removed && (node->health == STG_UP) == up)
            add_node(nodes, node);
    }
}

/* The order makes the choice the same for all who ask, until the node has reported its copy. */
static const struct stg_node *choose_restorer(struct stg_request *request,
                                              const struct stg_blob *blob, int64_t local,
                                              const struct stg_blob_source *source)
{
    struct stg_outputs *outputs = request->outputs;
    const struct stg_cluster *cluster = &outputs->catalog->cluster;
    STG_EACH_ROW (outputs->db, "SELECT node FROM blob_orders WHERE blob = ? AND kind = ?", blob->id,
                  STG_DO_RESTORE) {
        const struct stg_node *node = stg_cluster_node(cluster, stg_row_int(&row, 0));
        if (node && node->health == STG_UP)
            return node;
    }
    const struct stg_node *node = stg_blob_node_choose(cluster, blob->size, local, NULL, 0);
    if (node)
        stg_blob_order_restore(outputs, &request->output, blob, node, source, false);
    return node;
}

static json_t *find_place(struct stg_request *request, const struct stg_inode *inode, bool write)
{
    struct stg_outputs *outputs = request->outputs;
    const struct stg_node *caller =
        stg_roster_find(outputs->catalog, stg_json_string(request->call->body, "node"));
    int64_t local = caller ? caller->id : 0;
    STG_AUTO_SOURCE source = stg_blob_source(outputs, inode->blob);
    struct stg_blob blob;
    json_t *nodes = json_array();
    add_holders(outputs, inode->blob, local, true, nodes);
    const struct stg_node *restorer = NULL;
    if (json_array_size(nodes) == 0 && source.path && !write && inode->size > 0 &&
        !stg_json_bool(request->call->body, "no_restore") &&
        stg_blob_load(outputs, inode->blob, &blob))
        restorer = choose_restorer(request, &blob, local, &source);
    add_node(nodes, restorer);
    if (!source.path) /* a node that seems down is then worth a try */
        add_holders(outputs, inode->blob, local, false, nodes);
    return json_pack("{s:o, s:o, s:b}", "nodes", nodes, "object",
                     stg_encode_object(&request->output, &source), "restore", restorer != NULL);
}

static int check_view(const char *view, struct stg_error *err)
{
    if (!*view || strlen(view) >= sizeof((struct stg_lease){ 0 }.view))
        return stg_fail(err, EINVAL, NULL, "a writer must give the name of its view");
    return 0;
}

int stg_request_open_file(struct stg_request *request, const struct stg_inode *inode, bool write,
                          struct stg_error *err)
{
    struct stg_outputs *outputs = request->outputs;
    if (inode->kind != STG_FILE)
        return stg_fail(err, inode->kind == STG_FOLDER ? EISDIR : ELOOP, NULL, "%m");
    if (write && (check_view(request->view, err) < 0 ||
                  stg_lease_grant(outputs, inode, request->view, err) < 0))
        return -err->code;
    if (!write || !stg_json_bool(request->call->body, "truncate"))
        stg_reading_note(outputs, inode->blob, false);
    STG_AUTO_FREE char *path = stg_tree_path(outputs, inode);
    json_t *reply = request->call->reply =
        json_pack("{s:o, s:o, s:o}", "attr", stg_request_attr(request, inode->ino), "place",
                  find_place(request, inode, write), "path", stg_encode_text(path ? path : ""));
    if (!write)
        return 0;
    struct stg_id draft = stg_outputs_new_blob_id(outputs);
    json_t *allowance = stg_output_has_quota(request->service, &request->output)
                            ? json_integer(stg_lease_of(outputs, inode->ino).allowed)
                            : json_null();
    bool orphaned =
        stg_db_number(outputs->db, "SELECT orphaned FROM blobs WHERE id = ?", inode->blob);
    json_object_update_new(reply, json_pack("{s:s, s:o, s:b}", "draft", stg_id_text(&draft).text,
                                            "allowance_bytes", allowance, "in_place", !orphaned));
    return 0;
}

int stg_request_open(struct stg_request *request, struct stg_error *err)
{
    const json_t *body = request->call->body;
    bool write = stg_json_bool(body, "write") || stg_json_bool(body, "truncate");
    struct stg_inode inode;
    if (stg_request_living_inode(request, &inode, err) < 0 ||
        (write && stg_request_check_writer(request, err) < 0))
        return -err->code;
    return stg_request_open_file(request, &inode, write, err);
}

int stg_request_allow(struct stg_request *request, struct stg_error *err)
{
    struct stg_inode inode;
    int64_t size = 0;
    int64_t allowed_bytes = 0;
    bool limited = stg_output_has_quota(request->service, &request->output);
    if (stg_request_inode(request, "ino", &inode, err) < 0 ||
        stg_field_number(request->call, "size", 0, INT64_MAX / 2, &size, err) < 0 ||
        (limited && stg_output_allow(request->service, &request->output, &inode, size,
                                     &allowed_bytes, err) < 0))
        return -err->code;
    request->call->reply =
        json_pack("{s:o?}", "allowance_bytes", limited ? json_integer(allowed_bytes) : NULL);
    return 0;
}

static void note_holders(struct stg_request *request, int64_t blob,
                         const struct stg_content *content)
{
    const json_t *names = json_object_get(request->call->body, "nodes");
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        const struct stg_node *node =
            name ? stg_roster_find(request->outputs->catalog, name) : NULL;
        if (node && !node->removed)
            stg_copy_learn(request->outputs, blob,
                           (struct stg_copy){ .node = node->id,
                                              .generation = content->generation,
                                              .size = content->size });
    }
}

int stg_request_commit(struct stg_request *request, struct stg_error *err)
{
    struct stg_call *call = request->call;
    struct stg_inode inode;
    const char *blob = NULL;
    bool release = stg_json_bool(call->body, "release");
    struct stg_content content = { .host = request->view, .committed = true, .written = !release };
    if (stg_request_inode(request, "ino", &inode, err) < 0 || check_view(request->view, err) < 0 ||
        stg_field_text(call, "blob", &blob, err) < 0 ||
        stg_field_number(call, "generation", 0, INT64_MAX, &content.generation, err) < 0 ||
        stg_field_number(call, "size", 0, STG_OBJECT_MAX, &content.size, err) < 0 ||
        stg_field_number(call, "mtime_ns", INT64_MIN, INT64_MAX, &content.mtime_ns, err) < 0)
        return -err->code;
    if (inode.kind != STG_FILE || (blob && !stg_id_parse(blob, &content.uid)))
        return stg_fail(err, EINVAL, NULL, "a commit names a file, and a blob by its id");
    if (blob)
        note_holders(request, stg_content_publish(request->outputs, &inode, &content), &content);
    if (release && stg_inode_load(request->outputs, inode.ino, &inode))
        stg_lease_release(request->outputs, &inode, request->view);
    call->reply = stg_request_attr(request, inode.ino);
    return 0;
}

int stg_route_output_heartbeat(struct stg_service *service, struct stg_call *call,
                               struct stg_error *err)
{
    struct stg_outputs *outputs = stg_outputs_of(service);
    const char *view = call->parts[0];
    if (check_view(view, err) < 0)
        return -EINVAL;
    stg_leases_doubt(outputs, view, stg_json_int(call->body, "boot"));
    const json_t *writing = json_object_get(call->body, "writing");
    for (size_t i = 0; i < json_array_size(writing); i++) {
        int64_t ino = json_integer_value(json_array_get(writing, i));
        stg_lease_renew(outputs, ino, view);
        stg_lease_note_open(outputs, ino, view, true);
    }
    const json_t *closed = json_object_get(call->body, "closed");
    for (size_t i = 0; i < json_array_size(closed); i++)
        stg_lease_note_open(outputs, json_integer_value(json_array_get(closed, i)), view, false);
    const json_t *reading = json_object_get(call->body, "reading");
    for (size_t i = 0; i < json_array_size(reading); i++) {
        const char *text = json_string_value(json_array_get(reading, i));
        struct stg_id uid;
        struct stg_blob blob;
        if (text && stg_id_parse(text, &uid) && stg_blob_find(outputs, &uid, &blob))
            stg_reading_note(outputs, blob.id, true);
    }
    return 0;
}
