/* Requests that make, move and remove names. */
#include "outputs/changes.h"

#include "outputs/ask.h"
#include "outputs/inode.h"
#include "shardstage/system.h"
#include "shardstage/text.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static struct stg_call *new_change(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    struct stg_call *call = stg_call_new(request, parent, NULL);
    if (call)
        call->name = stg_copy(name);
    return call;
}

static json_t *entry_of(uint64_t parent, const char *name)
{
    return json_pack("{s:I,s:o}", "parent", (json_int_t)parent, "name", stg_ask_encode(name));
}

static struct stg_attr folder_of(const struct stg_call *call)
{
    STG_HOLD(&call->outputs->lock);
    return call->inode->attr;
}

int stg_change_create(struct stg_call *call, const char *kind, struct stg_attr *attr,
                      json_t **reply)
{
    int rc = stg_call_check_access(call, true);
    if (rc < 0)
        return rc;
    const struct stg_attr folder = folder_of(call);
    uint32_t gid = folder.mode & S_ISGID ? folder.gid : call->caller.gid;
    uint32_t mode = (call->mode & ALLPERMS) | (S_ISDIR(call->mode) ? folder.mode & S_ISGID : 0);
    json_t *body = entry_of(call->ino, call->name);
    json_object_update_new(body, json_pack("{s:s,s:I,s:I,s:b,s:o}", "kind", kind, "mode",
                                           (json_int_t)mode, "gid", (json_int_t)gid, "exclusive",
                                           true, "node", stg_ask_own_node(call->outputs)));
    if (call->other_name)
        json_object_set_new(body, "target", stg_ask_encode(call->other_name));
    return stg_ask_attr(call, "create", body, STG_ASK_CHANGE, attr, reply);
}

static int serve_create(struct stg_call *call)
{
    struct stg_attr attr;
    int rc = stg_change_create(call, S_ISDIR(call->mode) ? "folder" : "link", &attr, NULL);
    return rc < 0 ? rc : stg_reply_entry(call, &attr);
}

void stg_output_mkdir(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode)
{
    struct stg_call *call = new_change(request, parent, name);
    if (call)
        call->mode = S_IFDIR | mode;
    stg_call_submit(call, STG_DUTY_NAMES, serve_create);
}

void stg_output_symlink(fuse_req_t request, const char *target, fuse_ino_t parent, const char *name)
{
    struct stg_call *call = new_change(request, parent, name);
    if (call) {
        call->mode = S_IFLNK | ACCESSPERMS;
        call->other_name = stg_copy(target);
    }
    stg_call_submit(call, STG_DUTY_NAMES, serve_create);
}

/* The inode number behind call->other_id. Its data would have to move to reach another output. */
static int find_other(const struct stg_call *call, uint64_t *ino)
{
    STG_HOLD(&call->outputs->lock);
    const struct stg_inode *other =
        stg_ledger_find(call->outputs->ledger, STG_INODES, call->other_id);
    if (!other || other->output != call->output)
        return -EXDEV;
    *ino = other->attr.ino;
    return 0;
}

static int serve_link(struct stg_call *call)
{
    uint64_t ino;
    int rc = stg_call_check_access(call, true);
    if (rc < 0 || (rc = find_other(call, &ino)) < 0)
        return rc;
    struct stg_attr attr;
    json_t *body = entry_of(call->ino, call->name);
    json_object_set_new(body, "ino", json_integer((json_int_t)ino));
    rc = stg_ask_attr(call, "link", body, STG_ASK_CHANGE, &attr, NULL);
    return rc < 0 ? rc : stg_reply_entry(call, &attr);
}

void stg_output_link(fuse_req_t request, fuse_ino_t id, fuse_ino_t parent, const char *name)
{
    struct stg_call *call = new_change(request, parent, name);
    if (call)
        call->other_id = id;
    stg_call_submit(call, STG_DUTY_NAMES, serve_link);
}

static void relabel_open_files(struct stg_outputs *outputs, const struct stg_blob_move *move)
{
    STG_HOLD(&outputs->lock);
    for (struct stg_file *file = NULL;
         (file = stg_ledger_next(outputs->ledger, STG_FILES, file));) {
        if (file->move_token != move->token && stg_label_follow(&file->label, move))
            file->move_token = move->token;
    }
}

/* The catalog has the change, so a node that misses it only has older names to recover by. */
static void journal(struct stg_call *call, const char *encoded_from, const char *encoded_to)
{
    STG_AUTO_FREE char *from = stg_percent_decode(encoded_from);
    STG_AUTO_FREE char *to = encoded_to ? stg_percent_decode(encoded_to) : NULL;
    call->outputs->removed_ms = stg_now_ms();
    if (!from || !*from)
        return;
    const struct stg_blob_move move = {
        .token = stg_ledger_identity(call->outputs->ledger) + call->flight,
        .output = call->output,
        .from = from,
        .to = to,
        .exchange = to && call->flags & RENAME_EXCHANGE,
    };
    relabel_open_files(call->outputs, &move);
    struct stg_line line = stg_line_home(call, false);
    line.timeout_ms = (int)call->outputs->config->view.node_timeout_ms;
    for (int rc = 0; stg_line_next(&line, &rc);)
        rc = stg_blob_note_move(line.link, &move, &call->err);
}

int stg_change_remove(struct stg_call *call, uint64_t parent, bool folder)
{
    STG_AUTO_JSON json_t *reply = NULL;
    json_t *body = entry_of(parent, call->name);
    json_object_set_new(body, "folder", json_boolean(folder));
    int rc = stg_ask(call, "remove", body, STG_ASK_CHANGE, &reply);
    if (rc == 0 && !folder)
        journal(call, stg_json_string(reply, "path"), NULL);
    return rc;
}

static int serve_remove(struct stg_call *call)
{
    int rc = stg_call_check_access(call, true);
    return rc < 0 ? rc : stg_change_remove(call, call->ino, S_ISDIR(call->mode));
}

void stg_output_unlink(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    stg_call_submit(new_change(request, parent, name), STG_DUTY_NAMES, serve_remove);
}

void stg_output_rmdir(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    struct stg_call *call = new_change(request, parent, name);
    if (call)
        call->mode = S_IFDIR;
    stg_call_submit(call, STG_DUTY_NAMES, serve_remove);
}

static int serve_rename(struct stg_call *call)
{
    if (!stg_is_output_id(call->other_id))
        return -EROFS;
    if (call->flags & ~(unsigned)(RENAME_NOREPLACE | RENAME_EXCHANGE))
        return -EINVAL;
    uint64_t new_parent;
    int rc = stg_call_check_access(call, true);
    if (rc < 0 || (rc = find_other(call, &new_parent)) < 0)
        return rc;
    STG_AUTO_JSON json_t *reply = NULL;
    json_t *body = entry_of(call->ino, call->name);
    json_object_update_new(body, json_pack("{s:I,s:o,s:i}", "new_parent", (json_int_t)new_parent,
                                           "new_name", stg_ask_encode(call->other_name), "flags",
                                           (int)call->flags));
    rc = stg_ask(call, "rename", body, STG_ASK_CHANGE, &reply);
    if (rc == 0)
        journal(call, stg_json_string(reply, "from"), stg_json_string(reply, "to"));
    return rc;
}

void stg_output_rename(fuse_req_t request, fuse_ino_t parent, const char *name,
                       fuse_ino_t new_parent, const char *new_name, unsigned flags)
{
    struct stg_call *call = new_change(request, parent, name);
    if (call) {
        call->other_id = new_parent;
        call->other_name = stg_copy(new_name);
        call->flags = flags;
    }
    stg_call_submit(call, STG_DUTY_NAMES, serve_rename);
}
