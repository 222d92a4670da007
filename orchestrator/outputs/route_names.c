/* A view's calls on an output: their dispatch, and those that concern names and attributes. */
#include "outputs/request.h"

#include "http/fields.h"
#include "outputs/content.h"
#include "outputs/leases.h"
#include "outputs/orders.h"
#include "outputs/rights.h"
#include "policy/blobs.h"
#include "shardstage/text.h"
#include "work/directory.h"

#include <errno.h>
#include <string.h>

#define ENTRIES_MAX 1024 /* in one reply */
#define TARGET_MAX 4095
#define TOKEN_MAX 64

static void clear_request(struct stg_request *request)
{
    stg_output_clear(&request->output);
    for (size_t i = 0; i < request->text_count; i++)
        free(request->texts[i]);
}

static int read_text(struct stg_request *request, const char *field, const char **out,
                     struct stg_error *err)
{
    *out = request->texts[request->text_count++] =
        stg_percent_decode(stg_json_string(request->call->body, field));
    return *out ? 0 : stg_fail(err, EINVAL, NULL, "%s has a malformed escape", field);
}

int stg_request_inode(struct stg_request *request, const char *field, struct stg_inode *out,
                      struct stg_error *err)
{
    if (!stg_inode_load(request->outputs, stg_json_int(request->call->body, field), out) ||
        out->output != request->output.id)
        return stg_fail(err, ESTALE, NULL, "%s has no such file any more",
                        request->output.dataset.name);
    return 0;
}

static int read_entry(struct stg_request *request, const char *parent, const char *name,
                      struct stg_entry *out, struct stg_error *err)
{
    struct stg_inode folder;
    if (stg_request_inode(request, parent, &folder, err) < 0)
        return -ESTALE;
    if (read_text(request, name, &out->name, err) < 0)
        return -EINVAL;
    out->folder = folder.ino;
    if (strlen(out->name) > STG_FILE_NAME_MAX)
        return stg_fail(err, ENAMETOOLONG, NULL, "a name has at most %d bytes", STG_FILE_NAME_MAX);
    return 0;
}

json_t *stg_request_attr(struct stg_request *request, int64_t ino)
{
    static const char *const numbers[] = { "mode",     "uid",      "gid",      "nlink",     "size",
                                           "atime_ns", "mtime_ns", "ctime_ns", "generation" };
    STG_EACH_ROW (request->outputs->db,
                  "SELECT kind, target, b.id, b.uid, view, mode, i.uid, gid, nlink, i.size, atime,"
                  " mtime, ctime, generation FROM inodes i LEFT JOIN blobs b ON b.id = i.blob"
                  " LEFT JOIN writes w ON w.ino = i.ino AND w.state = 1 WHERE i.ino = ?",
                  ino) {
        struct stg_id blob = stg_row_id(&row, 3);
        json_t *attr = json_pack("{s:I, s:s, s:o, s:s?, s:s?}", "ino", (json_int_t)ino, "kind",
                                 stg_kind_names[stg_row_int(&row, 0)], "target",
                                 stg_encode_text(stg_row_text(&row, 1)), "blob",
                                 stg_row_int(&row, 2) ? stg_id_text(&blob).text : NULL, "writer",
                                 stg_row_text(&row, 4));
        for (size_t i = 0; i < STG_COUNT(numbers); i++)
            json_object_set_new(attr, numbers[i], json_integer(stg_row_int(&row, 5 + (int)i)));
        return attr;
    }
    return json_null();
}

static int answer_attr(struct stg_request *request, int64_t ino)
{
    request->call->reply = stg_request_attr(request, ino);
    return 0;
}

static int op_lookup(struct stg_request *request, struct stg_error *err)
{
    struct stg_entry entry;
    if (read_entry(request, "parent", "name", &entry, err) < 0)
        return -err->code;
    int64_t ino = stg_tree_lookup(request->outputs, entry.folder, entry.name);
    return ino ? answer_attr(request, ino)
               : stg_fail(err, ENOENT, NULL, "there is no %s", entry.name);
}

int stg_request_living_inode(struct stg_request *request, struct stg_inode *out,
                             struct stg_error *err)
{
    if (stg_request_inode(request, "ino", out, err) < 0)
        return -ESTALE;
    if (out->nlink == 0 && stg_lease_of(request->outputs, out->ino).state != STG_LEASE_HELD &&
        !stg_db_number(request->outputs->db, "SELECT 1 FROM readers WHERE blob = ?", out->blob))
        return stg_fail(err, ESTALE, NULL, "the file has been removed");
    return 0;
}

static int op_getattr(struct stg_request *request, struct stg_error *err)
{
    struct stg_inode inode;
    if (stg_request_living_inode(request, &inode, err) < 0)
        return -ESTALE;
    return answer_attr(request, inode.ino);
}

static int op_readdir(struct stg_request *request, struct stg_error *err)
{
    struct stg_inode folder;
    const char *after = NULL;
    int64_t limit = ENTRIES_MAX;
    if (stg_request_inode(request, "ino", &folder, err) < 0 ||
        read_text(request, "after", &after, err) < 0 ||
        stg_field_number(request->call, "limit", 1, INT32_MAX, &limit, err) < 0)
        return -err->code;
    if (folder.kind != STG_FOLDER)
        return stg_fail(err, ENOTDIR, NULL, "that is not a folder");
    limit = STG_MIN(limit, ENTRIES_MAX);
    json_t *entries = json_array();
    bool more = false;
    STG_EACH_ROW (
        request->outputs->db,
        "SELECT name, ino FROM entries WHERE parent = ? AND name > ? ORDER BY name LIMIT ?",
        folder.ino, after, limit + 1) {
        more = (int64_t)json_array_size(entries) == limit;
        if (!more)
            json_array_append_new(
                entries, json_pack("{s:o, s:o}", "name", stg_encode_text(stg_row_text(&row, 0)),
                                   "attr", stg_request_attr(request, stg_row_int(&row, 1))));
    }
    json_int_t parent = stg_tree_parent(request->outputs, folder.ino);
    request->call->reply = json_pack("{s:I, s:o, s:b}", "parent", parent ? parent : folder.ino,
                                     "entries", entries, "more", more);
    return 0;
}

static int read_ownership(const struct stg_call *call, const char *uid, struct stg_inode *inode,
                          struct stg_error *err)
{
    if (stg_field_number(call, "mode", 0, UINT32_MAX, &inode->mode, err) < 0 ||
        stg_field_number(call, uid, 0, UINT32_MAX, &inode->uid, err) < 0 ||
        stg_field_number(call, "gid", 0, UINT32_MAX, &inode->gid, err) < 0)
        return -EINVAL;
    inode->mode &= 07777;
    return 0;
}

static int op_create(struct stg_request *request, struct stg_error *err)
{
    struct stg_call *call = request->call;
    struct stg_entry entry;
    struct stg_inode inode = { .mode = 0644 };
    const char *target = NULL;
    int kind = STG_FILE;
    if (read_entry(request, "parent", "name", &entry, err) < 0 ||
        stg_field_choice(call, "kind", stg_kind_names, &kind, err) < 0 ||
        read_ownership(call, "uid", &inode, err) < 0 ||
        (kind == STG_LINK && read_text(request, "target", &target, err) < 0))
        return -err->code;
    if (target && (!*target || strlen(target) > TARGET_MAX))
        return stg_fail(err, *target ? ENAMETOOLONG : ENOENT, NULL,
                        "a link's target has 1 to %d bytes", TARGET_MAX);
    inode.kind = kind;
    bool existed =
        kind == STG_FILE && !stg_json_bool(call->body, "exclusive") &&
        stg_inode_load(request->outputs,
                       stg_tree_lookup(request->outputs, entry.folder, entry.name), &inode);
    if (!existed &&
        stg_edit_create(request->outputs, &request->output, entry, &inode, target, err) < 0)
        return -err->code;
    if (kind != STG_FILE)
        return answer_attr(request, inode.ino);
    if (stg_request_open_file(request, &inode, true, err) < 0)
        return -err->code;
    json_object_set_new(call->reply, "existed", json_boolean(existed));
    return 0;
}

/* `uid` is the caller here, so a new owner comes as `owner`. */
static int op_setattr(struct stg_request *request, struct stg_error *err)
{
    struct stg_call *call = request->call;
    struct stg_inode inode;
    if (stg_request_inode(request, "ino", &inode, err) < 0 ||
        read_ownership(call, "owner", &inode, err) < 0 ||
        stg_field_number(call, "atime_ns", INT64_MIN, INT64_MAX, &inode.atime_ns, err) < 0 ||
        stg_field_number(call, "mtime_ns", INT64_MIN, INT64_MAX, &inode.mtime_ns, err) < 0)
        return -err->code;
    if (json_is_integer(json_object_get(call->body, "mtime_ns")))
        stg_content_keep_times(request->outputs, inode.ino);
    stg_inode_save(request->outputs, &inode);
    return answer_attr(request, inode.ino);
}

static int op_link(struct stg_request *request, struct stg_error *err)
{
    struct stg_inode inode;
    struct stg_entry entry;
    if (stg_request_inode(request, "ino", &inode, err) < 0 ||
        read_entry(request, "parent", "name", &entry, err) < 0 ||
        stg_edit_link(request->outputs, &request->output, entry, &inode, err) < 0)
        return -err->code;
    return answer_attr(request, inode.ino);
}

static json_t *encode_path(struct stg_request *request, struct stg_entry entry)
{
    STG_AUTO_FREE char *path =
        stg_tree_entry_path(request->outputs, entry.folder, entry.name, STG_FILE);
    return stg_encode_text(path);
}

static int op_remove(struct stg_request *request, struct stg_error *err)
{
    struct stg_entry entry;
    if (read_entry(request, "parent", "name", &entry, err) < 0 ||
        stg_edit_remove(request->outputs, &request->output, entry,
                        stg_json_bool(request->call->body, "folder"), err) < 0)
        return -err->code;
    request->call->reply = json_pack("{s:o}", "path", encode_path(request, entry));
    return 0;
}

static int op_rename(struct stg_request *request, struct stg_error *err)
{
    struct stg_entry from;
    struct stg_entry to;
    int64_t flags = 0;
    if (read_entry(request, "parent", "name", &from, err) < 0 ||
        read_entry(request, "new_parent", "new_name", &to, err) < 0 ||
        stg_field_number(request->call, "flags", 0, UINT32_MAX, &flags, err) < 0 ||
        stg_edit_rename(request->outputs, &request->output, from, to, (unsigned)flags, err) < 0)
        return -err->code;
    request->call->reply =
        json_pack("{s:o, s:o}", "from", encode_path(request, from), "to", encode_path(request, to));
    return 0;
}

static int op_statfs(struct stg_request *request, struct stg_error *err)
{
    (void)err;
    const struct stg_cluster *cluster = &request->service->catalog->cluster;
    json_int_t free_bytes = 0;
    for (size_t i = 0; i < cluster->count; i++)
        if (stg_node_takes_data(cluster->nodes[i]))
            free_bytes += (json_int_t)stg_node_output_room(cluster->nodes[i], false);
    request->call->reply = json_pack(
        "{s:I, s:I, s:I}", "capacity_bytes",
        (json_int_t)stg_cluster_usage(cluster, NULL).capacity_bytes, "free_bytes", free_bytes,
        "files",
        (json_int_t)stg_db_number(request->outputs->db, "SELECT files FROM outputs WHERE id = ?",
                                  request->output.id));
    return 0;
}

/* The view checks each caller, with the groups that only its host knows. This catches a view that
 * has not yet heard that the output's rule is gone. */
int stg_request_check_writer(struct stg_request *request, struct stg_error *err)
{
    struct stg_service *service = request->service;
    const struct stg_dataset *dataset = &request->output.dataset;
    const json_t *uid = json_object_get(request->call->body, "uid");
    uid_t user = (uid_t)json_integer_value(uid);
    if (stg_output_may_write(service, dataset,
                             stg_people_person(service->people, dataset->sharing.owner)))
        return 0;
    if (json_is_integer(uid) && stg_directory_need_user(service->directory, user, err) < 0)
        return -err->code;
    if (json_is_integer(uid) &&
        stg_output_may_write(service, dataset, stg_people_person(service->people, user)))
        return 0;
    return stg_fail(err, EACCES, "ask the administrator for an allow_write rule",
                    "no rule lets you write to %s any more", dataset->name);
}

static const struct operation {
    const char *name;
    stg_operation *run;
    bool needs_rule;
} operations[] = {
    { "lookup", op_lookup, false },        { "getattr", op_getattr, false },
    { "readdir", op_readdir, false },      { "statfs", op_statfs, false },
    { "open", stg_request_open, false },   { "commit", stg_request_commit, false },
    { "allow", stg_request_allow, false }, { "create", op_create, true },
    { "setattr", op_setattr, true },       { "link", op_link, true },
    { "remove", op_remove, true },         { "rename", op_rename, true },
};

static int run_once(struct stg_request *request, const struct operation *operation,
                    struct stg_error *err)
{
    struct stg_call *call = request->call;
    struct stg_db *db = request->outputs->db;
    const char *token = stg_json_string(call->body, "request");
    if (strlen(token) > TOKEN_MAX)
        return stg_fail(err, EINVAL, NULL, "a request's token has at most %d bytes", TOKEN_MAX);
    STG_EACH_ROW (db, "SELECT reply FROM answers WHERE token = ?", token) {
        call->reply = json_loads(stg_row_text(&row, 0), 0, NULL);
        return 0;
    }
    if ((operation->needs_rule && stg_request_check_writer(request, err) < 0) ||
        operation->run(request, err) < 0)
        return -err->code;
    STG_AUTO_FREE char *reply = *token ? json_dumps(call->reply, JSON_COMPACT) : NULL;
    if (reply)
        stg_db_run(db, "INSERT INTO answers (token, made, reply) VALUES (?, ?, ?)", token,
                   request->outputs->now_ms, reply);
    return 0;
}

int stg_route_output_call(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    STG_AUTO(clear_request)
    struct stg_request request = {
        .service = service,
        .outputs = stg_outputs_of(service),
        .call = call,
        .view = stg_json_string(call->body, "view"),
    };
    if (!stg_output_load(request.outputs, strtoll(call->parts[0], NULL, 10), &request.output))
        return stg_fail(err, ESTALE, NULL, "the output has been removed");
    for (size_t i = 0; i < STG_COUNT(operations); i++)
        if (strcmp(operations[i].name, call->parts[1]) == 0)
            return run_once(&request, &operations[i], err);
    return stg_fail(err, ENOSYS, "run the same release of Shardstage on every host",
                    "outputs have no operation '%s'", call->parts[1]);
}
