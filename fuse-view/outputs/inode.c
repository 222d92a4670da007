#include "outputs/inode.h"

#include "gate.h"
#include "node.h"
#include "outputs/content.h"
#include "outputs/file.h"

#include <errno.h>

enum verdict { CURRENT, GROWN, IF_LOCAL, REPLACED };

/* What news of the content means for those who have the file open. */
static enum verdict judge(const struct stg_file *file, const struct stg_content *news)
{
    const struct stg_content *open = &file->content;
    if (file->home == STG_HOME_NONE || file->leased || file->commit.request ||
        stg_content_equal(open, news))
        return CURRENT;
    if (!stg_id_equal(&open->blob, &news->blob))
        return file->home == STG_HOME_REMOTE && open->size == 0 ? GROWN : REPLACED;
    if (news->generation < open->generation)
        return CURRENT;
    if (file->home == STG_HOME_REMOTE)
        return GROWN;
    return file->home == STG_HOME_NODE ? IF_LOCAL : REPLACED;
}

/* Returns a descriptor of the open file if only its node can tell whether it is current, or -1. */
static int apply(struct stg_outputs *outputs, struct stg_inode *inode, enum verdict if_local)
{
    struct stg_file *file = stg_ledger_find(outputs->ledger, STG_FILES, inode->file);
    if (!file || stg_file_local(outputs, file)->claiming)
        return -1;
    enum verdict verdict = judge(file, &inode->attr.content);
    if (verdict == IF_LOCAL)
        verdict = if_local;
    if (verdict == GROWN)
        file->content = inode->attr.content;
    inode->retired |= verdict == REPLACED;
    return verdict == IF_LOCAL ? fcntl(stg_file_local(outputs, file)->read_fd, F_DUPFD_CLOEXEC, 0)
                               : -1;
}

void stg_inode_hear(struct stg_call *call, struct stg_inode *inode, const struct stg_attr *attr)
{
    struct stg_outputs *outputs = call->outputs;
    pthread_mutex_lock(&outputs->lock);
    if (call->asked_ms >= inode->heard_ms) {
        inode->attr = *attr;
        inode->heard_ms = call->asked_ms;
    }
    STG_AUTO_CLOSE int open_fd = apply(outputs, inode, IF_LOCAL);
    pthread_mutex_unlock(&outputs->lock);
    if (open_fd < 0)
        return;
    STG_AUTO_CLOSE int fd = stg_content_open_local(call, &attr->content);
    enum verdict verdict = stg_same_file(fd, open_fd) ? GROWN : REPLACED;
    STG_HOLD(&outputs->lock);
    apply(outputs, inode, verdict);
}

/* A file that is removed under a lease stays in the catalog. One that is missing may have been
 * forgotten by a restored catalog, so what is written to it must still be kept. */
void stg_inode_hear_gone(struct stg_outputs *outputs, struct stg_inode *inode)
{
    const struct stg_file *file = stg_ledger_find(outputs->ledger, STG_FILES, inode->file);
    if (!file || !file->leased)
        inode->attr.nlink = 0;
}

static struct stg_inode *count_lookup(struct stg_call *call, uint64_t ino)
{
    STG_HOLD(&call->outputs->lock);
    struct stg_inode *inode = stg_ledger_inode(call->outputs->ledger, call->output, ino, true);
    if (inode)
        inode->lookups++;
    return inode;
}

/* Takes the lookup back if the inode is retired. */
static bool is_retired(struct stg_outputs *outputs, struct stg_inode *inode)
{
    STG_HOLD(&outputs->lock);
    if (!inode->retired)
        return false;
    inode->lookups--;
    stg_inode_tidy(outputs, inode);
    return true;
}

struct stg_inode *stg_inode_look_up(struct stg_call *call, const struct stg_attr *attr)
{
    struct stg_inode *inode;
    while ((inode = count_lookup(call, attr->ino))) {
        stg_inode_hear(call, inode, attr);
        if (!is_retired(call->outputs, inode))
            break;
    }
    return inode;
}

void stg_inode_tidy(struct stg_outputs *outputs, struct stg_inode *inode)
{
    if (inode->lookups == 0 && !inode->file)
        stg_ledger_remove(outputs->ledger, STG_INODES, inode);
}

void stg_inode_forget(struct stg_outputs *outputs, uint64_t id, uint64_t lookups)
{
    STG_HOLD(&outputs->lock);
    struct stg_inode *inode = stg_ledger_find(outputs->ledger, STG_INODES, id);
    if (!inode)
        return;
    inode->lookups -= STG_MIN(lookups, inode->lookups);
    stg_inode_tidy(outputs, inode);
}

static struct stg_attr attr_here(struct stg_outputs *outputs, const struct stg_inode *inode)
{
    STG_HOLD(&outputs->lock);
    struct stg_attr attr = inode->attr;
    const struct stg_file *file = stg_ledger_find(outputs->ledger, STG_FILES, inode->file);
    bool written = file && (file->leased || file->commit.request);
    if (written || (file && file->home != STG_HOME_NONE))
        attr.content = file->content;
    if (written && file->mtime_ns != attr.mtime_ns) {
        attr.mtime_ns = file->mtime_ns;
        attr.ctime_ns = STG_MAX(attr.ctime_ns, file->stamped_ns);
    }
    return attr;
}

struct fuse_entry_param stg_inode_describe(struct stg_outputs *outputs,
                                           const struct stg_inode *inode)
{
    struct stg_attr attr = attr_here(outputs, inode);
    STG_AUTO_NAMESPACE struct stg_namespace *names = stg_mirror_namespace(outputs->view->mirror);
    const struct stg_known_output *output = stg_namespace_output(names, inode->output);
    bool top = output && output->root == attr.ino;
    if (top) {
        const struct stg_gate gate = stg_gate_of_output(output);
        attr.mode = S_IFDIR | gate.mode;
        attr.uid = gate.uid;
        attr.gid = gate.gid;
    }
    return (struct fuse_entry_param){ .ino = inode->record.id,
                                      .attr = stg_attr_to_stat(&attr),
                                      .attr_timeout = STG_ATTR_CACHE_MS / 1000.0,
                                      .entry_timeout = top ? STG_TOP_CACHE_S : 0 };
}

int stg_reply_entry(struct stg_call *call, const struct stg_attr *attr)
{
    const struct stg_inode *inode = stg_inode_look_up(call, attr);
    if (!inode)
        return -ENFILE;
    const struct fuse_entry_param entry = stg_inode_describe(call->outputs, inode);
    if (fuse_reply_entry(call->request, &entry) < 0)
        stg_inode_forget(call->outputs, entry.ino, 1);
    return stg_call_answered(call);
}

/* The answer to an unlink does not say whose count of links fell. */
static bool may_have_lost_a_link(const struct stg_call *call)
{
    STG_HOLD(&call->outputs->lock);
    return call->inode->heard_ms <= call->outputs->removed_ms;
}

int stg_reply_attr(struct stg_call *call)
{
    const struct fuse_entry_param entry = stg_inode_describe(call->outputs, call->inode);
    fuse_reply_attr(call->request, &entry.attr,
                    may_have_lost_a_link(call) ? 0 : entry.attr_timeout);
    return stg_call_answered(call);
}
