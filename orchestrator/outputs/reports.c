#include "outputs/reports.h"

#include "outputs/content.h"
#include "outputs/renames.h"
#include "shardstage/api.h"
#include "shardstage/blob.h"
#include "shardstage/log.h"

#include <string.h>

static char *find_free_name(struct stg_outputs *outputs, const char *wanted)
{
    struct stg_ref ref;
    struct stg_error unused;
    const char *stem = stg_ref_parse(wanted, &ref, &unused) == 0 ? ref.name : "output";
    char *name = stg_copy(stem);
    for (int number = 2; stg_db_number(outputs->db, "SELECT 1 FROM datasets WHERE variable = ?",
                                       stg_job_variable(name).text);
         number++) {
        free(name);
        name = stg_format("%.50s-%d", stem, number);
    }
    return name;
}

/* The output that is to have a stray blob: its own, one that has since been added for the same
 * folder, or its own made anew. 0 if it was removed. */
static int64_t find_home(struct stg_outputs *outputs, const struct stg_blob_label *label)
{
    int64_t id = (int64_t)label->output;
    STG_EACH_ROW (outputs->db, "SELECT state FROM outputs WHERE id = ?", id)
        return stg_row_int(&row, 0) == STG_OUTPUT_LIVE ? id : 0;
    STG_EACH_ROW (outputs->db,
                  "SELECT o.id FROM outputs o JOIN datasets d ON d.id = o.dataset WHERE scope = ?",
                  label->url)
        return stg_row_int(&row, 0);
    STG_AUTO_DATASET dataset = {
        .name = find_free_name(outputs, label->name),
        .source = stg_copy(label->url),
        .scope = stg_copy(label->url),
        .store = stg_copy(label->store),
        .sharing = { .owner = label->owner, .share = STG_SHARE_PRIVATE },
        .copies = 1,
    };
    gid_t gid = label->gid;
    id = stg_output_create(outputs, id, &(struct stg_person){ label->owner, &gid, 1 });
    stg_output_publish(outputs, id, &dataset);
    stg_output_note(outputs, id, STG_NOTE_WARNING, "",
                    "this output was made anew from what nodes had not uploaded, and is private; "
                    "`shardstage refresh` takes in what the store holds");
    stg_log(STG_LOG_WARNING,
            "a node has data for %s, which the catalog lacked; it is now output %s", label->url,
            dataset.name);
    return id;
}

static void adopt(struct stg_outputs *outputs, const struct stg_node *node, const json_t *report,
                  const struct stg_blob_label *label, struct stg_blob *blob)
{
    blob->state = STG_BLOB_DEAD;
    int64_t home =
        label->unlinked || stg_json_bool(report, "clean") ? 0 : find_home(outputs, label);
    blob->output = home ? home : blob->output;
    if (!home) {
        stg_blob_save(outputs, blob);
        return;
    }
    const struct stg_inode like = { .ino = blob->ino,
                                    .mode = label->mode & 07777,
                                    .uid = label->uid,
                                    .gid = label->gid,
                                    .mtime_ns = stg_json_int(report, "mtime_ns") };
    stg_content_lodge(outputs, blob, label->path, &like, node->name);
}

/* Gives a blob that the catalog does not know a row, unless its report is unusable. */
static void meet(struct stg_outputs *outputs, const struct stg_node *node, const json_t *report,
                 struct stg_blob *blob)
{
    STG_AUTO_FREE struct stg_blob_label *label = stg_alloc(1, sizeof *label);
    struct stg_error unused;
    struct stg_inode inode;
    if (stg_blob_label_from_json(json_object_get(report, "label"), label, &unused) < 0)
        return;
    blob->output = (int64_t)label->output;
    blob->ino = (int64_t)label->ino;
    blob->generation = stg_json_int(report, "generation");
    blob->size = stg_json_int(report, "size");
    if (!stg_inode_load(outputs, blob->ino, &inode) || inode.kind != STG_FILE) {
        adopt(outputs, node, report, label, blob);
        return;
    }
    blob->output = inode.output;
    blob->state = STG_BLOB_DRAFT;
    /* A restored copy of what was replaced long ago is not news. */
    if (stg_json_bool(report, "clean") && stg_blob_id_stamp(&blob->uid) < inode.stamp)
        blob->state = STG_BLOB_DEAD;
    stg_blob_save(outputs, blob);
}

void stg_blob_report_take(struct stg_outputs *outputs, const struct stg_node *node,
                          const json_t *report)
{
    struct stg_blob blob = { 0 };
    struct stg_inode inode;
    const struct stg_copy copy = {
        .node = node->id,
        .generation = stg_json_int(report, "generation"),
        .size = stg_json_int(report, "size"),
        .clean = stg_json_bool(report, "clean"),
        .writing = stg_json_bool(report, "writing"),
    };
    if (!stg_id_parse(stg_json_string(report, "blob"), &blob.uid) || copy.size < 0 ||
        copy.size > (int64_t)STG_OBJECT_MAX)
        return;
    bool known = stg_blob_find(outputs, &blob.uid, &blob);
    if (!stg_json_bool(report, "present")) {
        stg_copy_forget(outputs, blob.id, node->id);
        return;
    }
    if (!known)
        meet(outputs, node, report, &blob);
    if (!blob.id)
        return;
    stg_copy_note(outputs, blob.id, copy, node->contact.blobs.listing);
    if (known && outputs->catalog->gap.to_ms && stg_inode_load(outputs, blob.ino, &inode) &&
        inode.blob == blob.id)
        stg_rename_recover(outputs, &inode, report);
    if (stg_json_bool(report, "published") && stg_inode_load(outputs, blob.ino, &inode))
        stg_content_publish(outputs, &inode,
                            &(struct stg_content){ .uid = blob.uid,
                                                   .generation = copy.generation,
                                                   .size = copy.size,
                                                   .mtime_ns = stg_json_int(report, "mtime_ns"),
                                                   .host = node->name });
    if (!copy.writing)
        stg_db_run(outputs->db, "UPDATE changes SET retry = 0 WHERE ino = ? AND put AND status = 0",
                   blob.ino);
}
