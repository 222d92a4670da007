#include "outputs/renames.h"

#include "outputs/edits.h"
#include "shardstage/api.h"
#include "shardstage/blob.h"

#include <string.h>

static int move(struct stg_outputs *outputs, const struct stg_inode *inode, const char *from_path,
                const char *to_path, struct stg_error *err)
{
    STG_AUTO_OUTPUT output = { 0 };
    if (!stg_output_load(outputs, inode->output, &output))
        return 0;
    const struct stg_entry from = { stg_tree_parent(outputs, inode->ino),
                                    stg_path_name(from_path) };
    struct stg_entry to = { .name = stg_path_name(to_path) };
    STG_AUTO_FREE char *folders = stg_format("%.*s", (int)(to.name - to_path), to_path);
    if (stg_edit_make_folders(outputs, &output, folders, inode, &to.folder, err) < 0)
        return -err->code;
    return stg_edit_rename(outputs, &output, from, to, STG_RENAME_NOREPLACE, err);
}

void stg_rename_recover(struct stg_outputs *outputs, const struct stg_inode *inode,
                        const json_t *report)
{
    const struct stg_gap gap = outputs->catalog->gap;
    const json_t *described = json_object_get(report, "label");
    int64_t moved_ms = stg_json_int(described, "moved_ms");
    if (moved_ms < gap.from_ms || moved_ms >= gap.to_ms || inode->stamp / 1000 > gap.from_ms ||
        inode->nlink != 1)
        return;
    STG_AUTO_FREE struct stg_blob_label *label = stg_alloc(1, sizeof *label);
    STG_AUTO_FREE char *path = stg_tree_path(outputs, inode);
    struct stg_error error;
    if (stg_blob_label_from_json(described, label, &error) < 0 || label->unlinked || !path ||
        strcmp(path, label->path) == 0 || move(outputs, inode, path, label->path, &error) == 0)
        return;
    STG_AUTO_FREE char *message =
        stg_format("was renamed to %s after the catalog's backup, and cannot be again: %s",
                   label->path, error.cause);
    stg_output_note(outputs, inode->output, STG_NOTE_WARNING, path, message);
}
