/* Requests that read names and attributes. */
#include "gate.h"
#include "mountpoint.h"
#include "outputs/ask.h"
#include "outputs/inode.h"
#include "shardstage/system.h"
#include "shardstage/text.h"

#include <errno.h>
#include <string.h>

#define STATFS_BLOCK_BYTES 4096
#define STATFS_FREE_FILES (UINT64_C(1) << 32) /* the catalog has no fixed number */

static json_t *about(const struct stg_call *call)
{
    return json_pack("{s:I}", "ino", (json_int_t)call->ino);
}

static int serve_lookup(struct stg_call *call)
{
    struct stg_attr attr;
    json_t *body =
        json_pack("{s:I,s:o}", "parent", (json_int_t)call->ino, "name", stg_ask_encode(call->name));
    int rc = stg_ask_attr(call, "lookup", body, 0, &attr, NULL);
    return rc < 0 ? rc : stg_reply_entry(call, &attr);
}

void stg_output_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    struct stg_call *call = stg_call_new(request, parent, NULL);
    if (call && strlen(name) > NAME_MAX) {
        stg_call_end(call, -ENAMETOOLONG);
    } else if (call) {
        call->name = stg_copy(name);
        stg_call_submit(call, STG_DUTY_NAMES, serve_lookup);
    }
}

static void allow_changes(struct stg_view *view)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    STG_HOLD(&lock);
    if (!view->board->read_only)
        return;
    int rc = stg_mountpoint_set_read_only(view->config->view.mount, view->board->device, false);
    view->board->read_only = rc < 0;
    if (rc < 0)
        stg_log_limited(&view->complaints, "cannot make %s writable for outputs: %s",
                        view->config->view.mount, strerror(-rc));
}

/* Listing the mount must not hang on an output, so what is not heard at once is made up. */
static int serve_top(struct stg_call *call)
{
    allow_changes(call->outputs->view);
    struct stg_attr attr;
    if (stg_ask_attr(call, "getattr", about(call), STG_ASK_BRIEF, &attr, NULL) < 0) {
        int64_t time_ns = call->outputs->view->board->mounted_ms * 1000000;
        attr = (struct stg_attr){ .ino = call->ino, .mode = S_IFDIR, .nlink = 1 };
        attr.atime_ns = attr.mtime_ns = attr.ctime_ns = time_ns;
        call->asked_ms = 0;
    }
    return stg_reply_entry(call, &attr);
}

/* As with a dataset, a name that the kernel knows is not refused: its mode keeps the caller out. */
static bool is_known(struct stg_outputs *outputs, const struct stg_known_output *output)
{
    STG_HOLD(&outputs->lock);
    return stg_ledger_inode(outputs->ledger, output->id, output->root, false) != NULL;
}

bool stg_output_lookup_top(struct stg_caller *caller, const struct stg_known_output *output)
{
    const struct stg_view *view = fuse_req_userdata(caller->request);
    if (!stg_caller_may_read(caller, &output->dataset) && !is_known(view->outputs, output))
        return false;
    struct stg_call *call = stg_call_new_background(view->outputs, output->id, output->root);
    call->request = caller->request;
    call->caller = *fuse_req_ctx(caller->request);
    stg_call_submit(call, STG_DUTY_FILES, serve_top);
    return true;
}

uint8_t *stg_output_acl(struct stg_outputs *outputs, fuse_ino_t id, size_t *size)
{
    STG_AUTO_NAMESPACE struct stg_namespace *names = stg_mirror_namespace(outputs->view->mirror);
    STG_HOLD(&outputs->lock);
    const struct stg_inode *inode = stg_ledger_find(outputs->ledger, STG_INODES, id);
    const struct stg_known_output *output =
        inode ? stg_namespace_output(names, inode->output) : NULL;
    if (!output || output->root != inode->attr.ino)
        return NULL;
    const struct stg_gate gate = stg_gate_of_output(output);
    return stg_gate_acl(&gate, &output->dataset.readers, size);
}

void stg_output_forget(fuse_req_t request, fuse_ino_t id, uint64_t lookups)
{
    const struct stg_view *view = fuse_req_userdata(request);
    stg_inode_forget(view->outputs, id, lookups);
    fuse_reply_none(request);
}

/* Whoever asks has the file open or has just looked it up, so it never waits or fails. */
static int serve_getattr(struct stg_call *call)
{
    struct stg_attr attr;
    int rc = stg_ask_attr(call, "getattr", about(call), STG_ASK_BRIEF, &attr, NULL);
    if (rc == 0) {
        stg_inode_hear(call, call->inode, &attr);
    } else if (rc == -ESTALE) {
        STG_HOLD(&call->outputs->lock);
        stg_inode_hear_gone(call->outputs, call->inode);
    }
    return stg_reply_attr(call);
}

/* The kernel asks again after each write, which must not cost a question each. */
static bool is_known_here(const struct stg_call *call)
{
    struct stg_outputs *outputs = call->outputs;
    STG_HOLD(&outputs->lock);
    const struct stg_file *file = stg_ledger_find(outputs->ledger, STG_FILES, call->inode->file);
    return file && file->leased && call->inode->heard_ms > outputs->removed_ms &&
           stg_now_ms() - call->inode->heard_ms < STG_ATTR_CACHE_MS;
}

void stg_output_getattr(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
    struct stg_call *call = stg_call_new(request, id, info);
    if (call && is_known_here(call))
        stg_call_end(call, stg_reply_attr(call));
    else
        stg_call_submit(call, STG_DUTY_FILES, serve_getattr);
}

static int serve_readlink(struct stg_call *call)
{
    STG_AUTO_JSON json_t *attr = NULL;
    int rc = stg_call_check_access(call, false);
    if (rc < 0 || (rc = stg_ask(call, "getattr", about(call), 0, &attr)) < 0)
        return rc;
    STG_AUTO_FREE char *target = stg_percent_decode(stg_json_string(attr, "target"));
    if (!target)
        return -EIO;
    fuse_reply_readlink(call->request, target);
    return stg_call_answered(call);
}

void stg_output_readlink(fuse_req_t request, fuse_ino_t id)
{
    stg_call_submit(stg_call_new(request, id, NULL), STG_DUTY_NAMES, serve_readlink);
}

static int serve_statfs(struct stg_call *call)
{
    STG_AUTO_JSON json_t *reply = NULL;
    json_t *body = json_pack("{s:o}", "node", stg_ask_own_node(call->outputs));
    int rc = stg_ask(call, "statfs", body, 0, &reply);
    if (rc < 0)
        return rc;
    fsblkcnt_t free_blocks = (uint64_t)stg_json_int(reply, "free_bytes") / STATFS_BLOCK_BYTES;
    const struct statvfs totals = {
        .f_bsize = STG_READ_MAX,
        .f_frsize = STATFS_BLOCK_BYTES,
        .f_blocks = (uint64_t)stg_json_int(reply, "capacity_bytes") / STATFS_BLOCK_BYTES,
        .f_bfree = free_blocks,
        .f_bavail = free_blocks,
        .f_files = (uint64_t)stg_json_int(reply, "files") + STATFS_FREE_FILES,
        .f_ffree = STATFS_FREE_FILES,
        .f_namemax = NAME_MAX,
    };
    fuse_reply_statfs(call->request, &totals);
    return stg_call_answered(call);
}

void stg_output_statfs(fuse_req_t request, fuse_ino_t id)
{
    stg_call_submit(stg_call_new(request, id, NULL), STG_DUTY_NAMES, serve_statfs);
}
