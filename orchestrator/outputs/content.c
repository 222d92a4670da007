#include "outputs/content.h"

#include "outputs/changes.h"
#include "outputs/edits.h"
#include "outputs/leases.h"
#include "policy/blobs.h"
#include "shardstage/log.h"
#include "shardstage/text.h"

#include <errno.h>
#include <string.h>

#define STEM_MAX 100 /* bytes of a name that its conflict copy keeps */

void stg_content_assign(struct stg_outputs *outputs, struct stg_inode *inode, struct stg_blob *blob)
{
    if (inode->blob != blob->id)
        stg_blob_retire(outputs, inode->blob);
    blob->ino = inode->ino;
    blob->state = inode->nlink > 0 ? STG_BLOB_LIVE : STG_BLOB_DEAD;
    stg_blob_save(outputs, blob);
    inode->blob = blob->id;
    inode->size = blob->size;
    stg_inode_save(outputs, inode);
}

static char *conflict_name(const char *name, const char *host, int number)
{
    STG_AUTO_FREE char *stem = stg_text_utf8(name);
    size_t length = STG_MIN(strlen(stem), STEM_MAX);
    while (length > 0 && (stem[length] & 0xc0) == 0x80)
        length--;
    return stg_format("%.*s.conflict-%s-%d", (int)length, stem,
                      stg_label_valid(host) ? host : "host", number);
}

static int create_beside(struct stg_outputs *outputs, const struct stg_output *output,
                         struct stg_entry entry, const char *host, struct stg_inode *inode)
{
    struct stg_error err;
    int rc = -EEXIST;
    for (int number = 1; rc == -EEXIST && stg_db_check(outputs->db, &err) == 0; number++) {
        STG_AUTO_FREE char *name = conflict_name(entry.name, host, number);
        rc = stg_edit_create(outputs, output, (struct stg_entry){ entry.folder, name }, inode, NULL,
                             &err);
    }
    return rc;
}

static void report_conflict(struct stg_outputs *outputs, const struct stg_output *output,
                            const struct stg_inode *inode, const char *path, const char *host)
{
    STG_AUTO_FREE char *beside = stg_tree_path(outputs, inode);
    STG_AUTO_FREE char *message =
        stg_format("this is what %s wrote to %s, which had changed by the time that was known; "
                   "keep the one that you want",
                   host, path);
    if (!beside)
        return;
    stg_output_note(outputs, output->id, STG_NOTE_WARNING, beside, message);
    stg_log(STG_LOG_WARNING, "%s/%s: %s", output->dataset.name, beside, message);
}

void stg_content_lodge(struct stg_outputs *outputs, struct stg_blob *blob, const char *path,
                       const struct stg_inode *like, const char *host)
{
    STG_AUTO_OUTPUT output = { 0 };
    if (!stg_output_load(outputs, blob->output, &output))
        return;
    struct stg_inode inode = { .kind = STG_FILE, .mode = like->mode, .mtime_ns = like->mtime_ns };
    inode.uid = like->uid;
    inode.gid = like->gid;
    inode.ino =
        stg_db_number(outputs->db, "SELECT 1 FROM inodes WHERE ino = ?", like->ino) ? 0 : like->ino;
    struct stg_entry entry = { .name = stg_path_name(path) };
    STG_AUTO_FREE char *folders = stg_format("%.*s", (int)(entry.name - path), path);
    struct stg_error err;
    if (stg_edit_make_folders(outputs, &output, folders, like, &entry.folder, &err) < 0 ||
        stg_edit_create(outputs, &output, entry, &inode, NULL, &err) < 0) {
        if (create_beside(outputs, &output, entry, host, &inode) < 0 &&
            create_beside(outputs, &output, (struct stg_entry){ output.id, "" }, host, &inode) < 0)
            return;
        report_conflict(outputs, &output, &inode, path, host);
    }
    blob->orphaned = false;
    stg_content_assign(outputs, &inode, blob);
    stg_change_mark_file(outputs, &inode, true);
}

static void set_aside(struct stg_outputs *outputs, const struct stg_inode *inode,
                      struct stg_blob *blob, const char *host)
{
    STG_AUTO_FREE char *path = stg_tree_path(outputs, inode);
    if (path)
        stg_content_lodge(outputs, blob, path, inode, host);
}

/* The blob that is being replaced may have been written meanwhile, by a host that was cut off. */
static void spare_late_writes(struct stg_outputs *outputs, struct stg_inode *inode,
                              const struct stg_lease *lease)
{
    struct stg_blob old;
    if (!stg_blob_load(outputs, inode->blob, &old) || !old.orphaned ||
        lease->changed < lease->tenure)
        return;
    const struct stg_node *node = stg_blob_holder(outputs, old.id, 0);
    set_aside(outputs, inode, &old, node ? node->name : "another-host");
    if (old.ino != inode->ino)
        inode->blob = 0;
}

void stg_content_keep_times(struct stg_outputs *outputs, int64_t ino)
{
    stg_db_run(outputs->db, "UPDATE writes SET timed = ? WHERE ino = ?",
               (outputs->now_ms + 1) * 1000000, ino);
}

/* `written` is the time that came with the last news of the content. */
static void take_time(struct stg_outputs *outputs, struct stg_inode *inode, int64_t mtime_ns)
{
    if (mtime_ns &&
        !stg_db_number(outputs->db, "SELECT written = ?1 OR timed >= ?1 FROM writes WHERE ino = ?2",
                       mtime_ns, inode->ino))
        inode->mtime_ns = mtime_ns;
    stg_db_run(outputs->db, "UPDATE writes SET written = ?, changed = ? WHERE ino = ?", mtime_ns,
               stg_outputs_stamp(outputs), inode->ino);
}

static enum stg_arrival judge(struct stg_outputs *outputs, const struct stg_inode *inode,
                              const struct stg_blob *blob, const struct stg_content *content,
                              const struct stg_lease *lease)
{
    struct stg_blob current = { 0 };
    stg_blob_load(outputs, inode->blob, &current);
    int64_t issued = stg_blob_id_stamp(&blob->uid);
    return stg_arrival_of(&(struct stg_arrival_facts){
        .current = blob->id && blob->id == inode->blob,
        .replaced = blob->state == STG_BLOB_DEAD,
        .orphaned = blob->orphaned,
        .newer = blob->state == STG_BLOB_DRAFT || content->generation > blob->generation,
        .from_writer = content->committed && strcmp(content->host, lease->view) == 0,
        .removed = inode->nlink == 0,
        .leased = lease->state == STG_LEASE_HELD,
        .issued = issued <= stg_outputs_stamp(outputs) ? issued : 0,
        .current_issued = stg_blob_id_stamp(&current.uid),
        .tenure = lease->tenure,
        .changed = lease->changed,
    });
}

int64_t stg_content_publish(struct stg_outputs *outputs, const struct stg_inode *opened,
                            const struct stg_content *content)
{
    struct stg_inode inode = *opened;
    struct stg_blob blob = {
        .uid = content->uid, .output = inode.output, .ino = inode.ino, .state = STG_BLOB_DRAFT
    };
    if (stg_blob_find(outputs, &content->uid, &blob) && blob.ino != inode.ino &&
        !stg_inode_load(outputs, blob.ino, &inode))
        return blob.id;
    struct stg_lease lease = stg_lease_of(outputs, inode.ino);
    enum stg_arrival arrival = judge(outputs, &inode, &blob, content, &lease);
    if (arrival != STG_ARRIVAL_KNOWN) {
        blob.generation = content->generation;
        blob.size = content->size;
    }
    if (arrival == STG_ARRIVAL_TAKE) {
        if (blob.id != inode.blob)
            spare_late_writes(outputs, &inode, &lease);
        take_time(outputs, &inode, content->mtime_ns);
        stg_content_assign(outputs, &inode, &blob);
    } else if (arrival != STG_ARRIVAL_KNOWN) {
        blob.state = STG_BLOB_DEAD;
        stg_blob_save(outputs, &blob);
    } else if (content->committed && blob.id == inode.blob &&
               content->generation == blob.generation) {
        take_time(outputs, &inode, content->mtime_ns);
        stg_inode_save(outputs, &inode);
    }
    if (arrival == STG_ARRIVAL_CONFLICT)
        set_aside(outputs, &inode, &blob, content->host);
    else if (blob.id == inode.blob && (arrival == STG_ARRIVAL_TAKE || content->written))
        stg_change_mark_file(outputs, &inode, content->written);
    return blob.id;
}
