#include "outputs/publish.h"

#include "outputs/ask.h"
#include "outputs/content.h"
#include "outputs/copies.h"
#include "outputs/file.h"
#include "outputs/inode.h"
#include "outputs/spool.h"

#include <errno.h>
#include <stdatomic.h>

/* The file at the start of publishing. Writes that come later count towards the next time. */
struct snapshot {
    struct stg_shipment shipment;
    bool changed;
    bool deleted;
    bool replaces; /* it is a draft, and the file has older content */
};

static void take_snapshot(struct stg_call *call, struct snapshot *out)
{
    struct stg_file *file = call->file;
    STG_HOLD(&call->outputs->lock);
    *out = (struct snapshot){
        .shipment = { .fd = call->local->read_fd,
                      .content = file->content,
                      .mtime_ns = file->mtime_ns,
                      .label = file->label,
                      .copies = file->copies,
                      /* With no lease, any change was made through a mapping. */
                      .whole = file->mapped || !file->leased },
        .changed = file->changed,
        .deleted = call->inode->attr.nlink == 0,
        .replaces = file->draft && stg_content_has_blob(&call->inode->attr.content),
    };
    file->publishing |= file->changed;
    atomic_signal_fence(memory_order_seq_cst); /* a kill must leave one of the two set */
    file->changed = false;
}

static int put_back(struct stg_call *call, const struct snapshot *snapshot, int rc)
{
    STG_HOLD(&call->outputs->lock);
    call->file->changed |= snapshot->changed;
    return rc;
}

static void note_published(struct stg_call *call, const struct stg_content *content, bool synced)
{
    struct stg_file *file = call->file;
    struct stg_commit *commit = &file->commit;
    STG_HOLD(&call->outputs->lock);
    bool news = file->draft || content->generation != file->content.generation;
    file->draft = false;
    file->content.generation = content->generation;
    if (file->leased && (news || synced))
        *commit = (struct stg_commit){ .request = call->number,
                                       .content = *content,
                                       .on_node = file->home == STG_HOME_NODE,
                                       .synced = synced };
    atomic_signal_fence(memory_order_seq_cst);
    file->publishing = false;
}

/* A store through a mapping shows only in the blob's own time. */
static void note_mapped_stores(struct stg_call *call, int64_t blob_mtime_ns)
{
    STG_HOLD(&call->outputs->lock);
    if (call->file->mapped && blob_mtime_ns > call->file->stamped_ns)
        stg_file_set_mtime(call->file, blob_mtime_ns);
}

static int publish_on_node(struct stg_call *call, struct snapshot *snapshot, uint32_t flags)
{
    struct stg_content *content = &snapshot->shipment.content;
    struct stg_blob_state state = { 0 };
    /* A node that returns finishes a release by itself, but lets no draft replace older content. */
    struct stg_line line = stg_line_home(call, !(flags & STG_BLOB_RELEASE) || snapshot->replaces);
    if (flags & STG_BLOB_SYNC)
        line.timeout_ms = STG_SYNC_TIMEOUT_MS;
    flags |= snapshot->changed ? STG_BLOB_CHANGED : 0;
    int rc = 0;
    while (stg_line_next(&line, &rc))
        rc = stg_blob_publish(line.link, &content->blob, flags, &state, &call->err);
    if (rc < 0)
        return put_back(call, snapshot, rc == -ENOSPC || rc == -EDQUOT ? rc : stg_call_eio(call));
    stg_call_progress(call);
    content->generation = state.generation;
    content->size = state.size;
    note_mapped_stores(call, state.mtime_ns);
    if (flags & STG_BLOB_SYNC && call->file->copies_wanted > 1 && !snapshot->deleted)
        rc = stg_copies_make(call, &snapshot->shipment, true, call->file->copies_wanted, false);
    note_published(call, content, flags & STG_BLOB_SYNC);
    return rc;
}

static int publish_from_spool(struct stg_call *call, struct snapshot *snapshot, bool sync,
                              bool patient)
{
    struct stg_shipment *shipment = &snapshot->shipment;
    if (snapshot->deleted)
        return put_back(call, snapshot, 0);
    if (snapshot->changed) {
        shipment->content.generation = stg_blob_next_generation(shipment->content.generation);
        int rc = stg_spool_send(call, shipment, patient);
        if (rc < 0)
            return put_back(call, snapshot, rc);
    }
    uint32_t wanted = call->file->copies_wanted;
    int rc = sync && wanted > 1 ? stg_copies_make(call, shipment, false, wanted, false) : 0;
    if (snapshot->changed)
        note_published(call, &shipment->content, true);
    return rc;
}

/* A copy that was made for writing, and never written to. */
static bool is_idle_draft(const struct stg_file *file, const struct snapshot *snapshot)
{
    return file->draft && !snapshot->changed;
}

int stg_publish(struct stg_call *call, bool sync)
{
    const struct stg_file *file = call->file;
    struct snapshot snapshot;
    if (file->leased && file->home == STG_HOME_REMOTE)
        return stg_fail(&call->err, EIO, "write it again, and see the supervisor's LimitNOFILE",
                        "the supervisor did not keep an open file for this worker");
    if (file->home != STG_HOME_NODE && !(file->home == STG_HOME_SPOOL && file->leased))
        return 0;
    take_snapshot(call, &snapshot);
    /* What the draft was copied from gets no second copy while this host has the lease. */
    snapshot.changed |= sync && file->draft && file->leased && file->copies_wanted > 1;
    if (is_idle_draft(file, &snapshot))
        return 0;
    return file->home == STG_HOME_NODE ? publish_on_node(call, &snapshot, sync ? STG_BLOB_SYNC : 0)
                                       : publish_from_spool(call, &snapshot, sync, true);
}

static void close_writable(struct stg_call *call)
{
    pthread_mutex_lock(&call->outputs->lock);
    int fd = stg_take_fd(&call->local->write_fd);
    pthread_mutex_unlock(&call->outputs->lock);
    close(fd);
    stg_file_keep(call, true, -1);
}

int stg_publish_last(struct stg_call *call)
{
    const struct stg_file *file = call->file;
    struct snapshot snapshot;
    take_snapshot(call, &snapshot);
    bool spooled = file->home == STG_HOME_SPOOL;
    if (is_idle_draft(file, &snapshot) || (spooled && snapshot.deleted)) {
        close_writable(call);
        stg_content_discard(call, file->home, &file->content.blob);
        return 0;
    }
    int rc = spooled ? publish_from_spool(call, &snapshot, false, false) : 0;
    if (spooled && rc == 0)
        stg_spool_let_go(call->outputs, &file->content);
    close_writable(call);
    return spooled ? rc : publish_on_node(call, &snapshot, STG_BLOB_RELEASE);
}

json_t *stg_commit_body(const struct stg_call *call, const struct stg_commit *commit,
                        const struct stg_copy copies[static STG_COPIES_MAX], int64_t mtime_ns)
{
    const struct stg_content *content = &commit->content;
    json_t *nodes = json_array();
    if (commit->on_node)
        json_array_append_new(nodes, json_string(call->outputs->config->view.node));
    for (size_t i = 0; i < STG_COPIES_MAX; i++) {
        if (copies[i].node[0] && copies[i].generation == content->generation)
            json_array_append_new(nodes, json_string(copies[i].node));
    }
    const struct stg_id_text blob = stg_id_text(&content->blob);
    return json_pack("{s:I,s:s?,s:I,s:I,s:I,s:o,s:b,s:b}", "ino", (json_int_t)call->ino, "blob",
                     stg_content_has_blob(content) ? blob.text : NULL, "generation",
                     (json_int_t)content->generation, "size", (json_int_t)content->size, "mtime_ns",
                     (json_int_t)mtime_ns, "nodes", nodes, "synced", commit->synced, "release",
                     commit->release);
}

int stg_commit(struct stg_call *call, unsigned flags)
{
    struct stg_file *file = call->file;
    pthread_mutex_lock(&call->outputs->lock);
    uint64_t request = file->commit.request;
    json_t *body =
        request ? stg_commit_body(call, &file->commit, file->copies, file->mtime_ns) : NULL;
    pthread_mutex_unlock(&call->outputs->lock);
    if (!body)
        return 0;
    struct stg_attr attr;
    uint64_t number = call->number;
    call->number = request;
    int rc = stg_ask_attr(call, "commit", body, flags | STG_ASK_CHANGE | STG_ASK_OWED, &attr, NULL);
    call->number = number;
    /* It stays due while the catalog has no room, or the next close would have nothing to say. */
    if (rc == -EIO || rc == -ENOSPC)
        return stg_call_eio(call);
    if (rc == 0)
        stg_inode_hear(call, call->inode, &attr);
    STG_HOLD(&call->outputs->lock);
    if (file->commit.request == request)
        file->commit.request = 0;
    if (rc == -ESTALE)
        stg_inode_hear_gone(call->outputs, call->inode);
    return rc == 0 || rc == -ESTALE ? 0 : stg_call_eio(call);
}
