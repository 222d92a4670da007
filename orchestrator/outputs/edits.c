#include "outputs/edits.h"

#include "outputs/blobs.h"
#include "outputs/changes.h"
#include "shardstage/text.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#define LINKS_MAX 1000

static int load_folder(struct stg_outputs *outputs, const struct stg_output *output, int64_t ino,
                       struct stg_inode *out, struct stg_error *err)
{
    if (!stg_inode_load(outputs, ino, out) || out->output != output->id || out->nlink == 0)
        return stg_fail(err, ENOENT, NULL, "the folder has been removed");
    return out->kind == STG_FOLDER ? 0 : stg_fail(err, ENOTDIR, NULL, "that is not a folder");
}

/* What no store would take is refused now, since its upload could only fail. */
static int check_name(struct stg_outputs *outputs, const struct stg_output *output,
                      struct stg_entry entry, enum stg_kind kind, struct stg_error *err)
{
    const char *name = entry.name;
    STG_AUTO_FREE char *text = stg_text_utf8(name);
    if (!*name || strchr(name, '/') || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return stg_fail(err, EINVAL, NULL, "'%s' cannot be the name of a file", text);
    if (strcmp(text, name) != 0)
        return stg_fail(err, EILSEQ, "choose another name",
                        "the name %s is not UTF-8, as a key must be", text);
    STG_AUTO_FREE char *path = stg_tree_entry_path(outputs, entry.folder, name, kind);
    if (strlen(name) > STG_FILE_NAME_MAX || stg_key_length(output, path) > STG_KEY_LENGTH_MAX)
        return stg_fail(err, ENAMETOOLONG, "choose shorter names",
                        "a name has at most %d bytes, and a key %d", STG_FILE_NAME_MAX,
                        STG_KEY_LENGTH_MAX);
    return 0;
}

static int check_vacant(struct stg_outputs *outputs, const struct stg_output *output,
                        struct stg_entry entry, enum stg_kind kind, struct stg_inode *folder,
                        struct stg_error *err)
{
    if (load_folder(outputs, output, entry.folder, folder, err) < 0 ||
        check_name(outputs, output, entry, kind, err) < 0)
        return -err->code;
    if (stg_tree_lookup(outputs, entry.folder, entry.name))
        return stg_fail(err, EEXIST, NULL, "%s exists", entry.name);
    return 0;
}

static void mark(struct stg_outputs *outputs, int64_t output, struct stg_entry entry,
                 enum stg_kind kind, const struct stg_inode *inode)
{
    STG_AUTO_FREE char *path = stg_tree_entry_path(outputs, entry.folder, entry.name, kind);
    stg_change_mark(outputs, output, path, inode);
}

static void add_name(struct stg_outputs *outputs, struct stg_entry entry,
                     const struct stg_inode *inode)
{
    bool was_empty = stg_tree_empty(outputs, entry.folder);
    stg_tree_attach(outputs, entry.folder, entry.name, inode);
    mark(outputs, inode->output, entry, inode->kind, inode);
    if (was_empty)
        stg_change_mark_folder(outputs, entry.folder);
}

int stg_edit_create(struct stg_outputs *outputs, const struct stg_output *output,
                    struct stg_entry entry, struct stg_inode *inode, const char *target,
                    struct stg_error *err)
{
    struct stg_inode folder;
    if (check_vacant(outputs, output, entry, inode->kind, &folder, err) < 0)
        return -err->code;
    inode->output = output->id;
    if (folder.mode & S_ISGID) {
        inode->gid = folder.gid;
        inode->mode |= inode->kind == STG_FOLDER ? S_ISGID : 0;
    }
    stg_inode_create(outputs, inode, target);
    add_name(outputs, entry, inode);
    inode->nlink += inode->kind != STG_FOLDER;
    return 0;
}

int stg_edit_link(struct stg_outputs *outputs, const struct stg_output *output,
                  struct stg_entry entry, const struct stg_inode *inode, struct stg_error *err)
{
    struct stg_inode folder;
    if (check_vacant(outputs, output, entry, inode->kind, &folder, err) < 0)
        return -err->code;
    if (inode->kind == STG_FOLDER)
        return stg_fail(err, EPERM, NULL, "a folder has only one name");
    if (inode->nlink == 0)
        return stg_fail(err, ENOENT, NULL, "the file has been removed");
    if (inode->nlink >= LINKS_MAX)
        return stg_fail(err, EMLINK, NULL, "a file has at most %d names", LINKS_MAX);
    add_name(outputs, entry, inode);
    return 0;
}

void stg_edit_bury(struct stg_outputs *outputs, const struct stg_inode *inode)
{
    if (stg_tree_parent(outputs, inode->ino))
        return;
    stg_db_run(outputs->db, "UPDATE inodes SET nlink = 0 WHERE ino = ?", inode->ino);
    stg_blob_retire(outputs, inode->blob);
}

static int find(struct stg_outputs *outputs, const struct stg_output *output,
                struct stg_entry entry, struct stg_inode *out, struct stg_error *err)
{
    if (load_folder(outputs, output, entry.folder, out, err) < 0)
        return -err->code;
    if (!stg_inode_load(outputs, stg_tree_lookup(outputs, entry.folder, entry.name), out))
        return stg_fail(err, ENOENT, NULL, "there is no %s", entry.name);
    return 0;
}

static int check_removable(struct stg_outputs *outputs, const struct stg_inode *inode, bool folder,
                           struct stg_error *err)
{
    if (folder != (inode->kind == STG_FOLDER))
        return stg_fail(err, folder ? ENOTDIR : EISDIR, NULL, "%m");
    if (folder && !stg_tree_empty(outputs, inode->ino))
        return stg_fail(err, ENOTEMPTY, NULL, "%m");
    return 0;
}

int stg_edit_remove(struct stg_outputs *outputs, const struct stg_output *output,
                    struct stg_entry entry, bool folder, struct stg_error *err)
{
    struct stg_inode inode;
    if (find(outputs, output, entry, &inode, err) < 0 ||
        check_removable(outputs, &inode, folder, err) < 0)
        return -err->code;
    stg_tree_detach(outputs, entry.folder, entry.name, &inode);
    stg_edit_bury(outputs, &inode);
    mark(outputs, output->id, entry, inode.kind, NULL);
    if (stg_tree_empty(outputs, entry.folder))
        stg_change_mark_folder(outputs, entry.folder);
    return 0;
}

static int check_move(struct stg_outputs *outputs, const struct stg_output *output,
                      const struct stg_inode *inode, struct stg_entry to, struct stg_error *err)
{
    for (int64_t above = to.folder; above; above = stg_tree_parent(outputs, above))
        if (above == inode->ino)
            return stg_fail(err, EINVAL, NULL, "a folder cannot move into itself");
    return check_name(outputs, output, to, inode->kind, err);
}

/* The new name is marked first, since the old key goes only after what came before it. */
static void mark_move(struct stg_outputs *outputs, const struct stg_inode *inode,
                      struct stg_entry from, struct stg_entry to)
{
    STG_AUTO_FREE char *path = stg_tree_entry_path(outputs, from.folder, from.name, inode->kind);
    if (inode->kind == STG_FOLDER) {
        stg_change_mark_moved(outputs, inode, path);
        return;
    }
    struct stg_inode successor;
    mark(outputs, inode->output, to, inode->kind, inode);
    if (!stg_tree_resolve(outputs, inode->output, path, &successor))
        stg_change_mark(outputs, inode->output, path, NULL);
}

static void exchange(struct stg_outputs *outputs, struct stg_entry from,
                     const struct stg_inode *one, struct stg_entry to,
                     const struct stg_inode *other)
{
    stg_tree_detach(outputs, from.folder, from.name, one);
    stg_tree_detach(outputs, to.folder, to.name, other);
    stg_tree_attach(outputs, to.folder, to.name, one);
    stg_tree_attach(outputs, from.folder, from.name, other);
    mark_move(outputs, one, from, to);
    mark_move(outputs, other, to, from);
}

static void move(struct stg_outputs *outputs, struct stg_entry from, const struct stg_inode *inode,
                 struct stg_entry to, const struct stg_inode *replaced)
{
    bool was_empty = stg_tree_empty(outputs, to.folder);
    if (replaced) {
        stg_tree_detach(outputs, to.folder, to.name, replaced);
        stg_edit_bury(outputs, replaced);
    }
    stg_tree_detach(outputs, from.folder, from.name, inode);
    stg_tree_attach(outputs, to.folder, to.name, inode);
    mark_move(outputs, inode, from, to);
    if (replaced && replaced->kind == STG_FOLDER)
        stg_change_mark_folder(outputs, inode->ino);
    if (was_empty)
        stg_change_mark_folder(outputs, to.folder);
    if (stg_tree_empty(outputs, from.folder))
        stg_change_mark_folder(outputs, from.folder);
}

int stg_edit_rename(struct stg_outputs *outputs, const struct stg_output *output,
                    struct stg_entry from, struct stg_entry to, unsigned flags,
                    struct stg_error *err)
{
    struct stg_inode inode;
    struct stg_inode other;
    if (flags > STG_RENAME_EXCHANGE)
        return stg_fail(err, EINVAL, NULL, "a rename cannot have the flags %u", flags);
    if (find(outputs, output, from, &inode, err) < 0 ||
        load_folder(outputs, output, to.folder, &other, err) < 0)
        return -err->code;
    bool taken = stg_inode_load(outputs, stg_tree_lookup(outputs, to.folder, to.name), &other);
    if (taken && flags == STG_RENAME_NOREPLACE)
        return stg_fail(err, EEXIST, NULL, "%s exists", to.name);
    if (!taken && flags == STG_RENAME_EXCHANGE)
        return stg_fail(err, ENOENT, NULL, "there is no %s", to.name);
    if (taken && other.ino == inode.ino)
        return 0;
    if (check_move(outputs, output, &inode, to, err) < 0 ||
        (flags == STG_RENAME_EXCHANGE
             ? check_move(outputs, output, &other, from, err) < 0
             : taken && check_removable(outputs, &other, inode.kind == STG_FOLDER, err) < 0))
        return -err->code;
    if (flags == STG_RENAME_EXCHANGE)
        exchange(outputs, from, &inode, to, &other);
    else
        move(outputs, from, &inode, to, taken ? &other : NULL);
    return 0;
}

int stg_edit_make_folders(struct stg_outputs *outputs, const struct stg_output *output,
                          const char *path, const struct stg_inode *like, int64_t *folder,
                          struct stg_error *err)
{
    STG_AUTO_FREE char *copy = stg_copy(path);
    *folder = output->id;
    for (char *rest = copy; rest && *rest;) {
        const struct stg_entry entry = { *folder, strsep(&rest, "/") };
        struct stg_inode inode = { .kind = STG_FOLDER, .mode = 0755 };
        inode.uid = like->uid;
        inode.gid = like->gid;
        if (!stg_inode_load(outputs, stg_tree_lookup(outputs, *folder, entry.name), &inode) &&
            stg_edit_create(outputs, output, entry, &inode, NULL, err) < 0)
            return -err->code;
        if (inode.kind != STG_FOLDER)
            return stg_fail(err, ENOTDIR, "choose another folder", "%s in %s is not a folder",
                            entry.name, output->dataset.name);
        *folder = inode.ino;
    }
    return 0;
}
