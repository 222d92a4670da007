#include "outputs/tree.h"

#include <string.h>

const char *const stg_kind_names[] = { "file", "folder", "link", NULL };

static int64_t now_ns(const struct stg_outputs *outputs)
{
    return outputs->now_ms * 1000000;
}

bool stg_inode_load(struct stg_outputs *outputs, int64_t ino, struct stg_inode *out)
{
    STG_EACH_ROW (outputs->db,
                  "SELECT output, kind, mode, uid, gid, nlink, size, atime, mtime, ctime, blob,"
                  " stamp FROM inodes WHERE ino = ?",
                  ino) {
        *out = (struct stg_inode){
            .ino = ino,
            .output = stg_row_int(&row, 0),
            .kind = stg_row_int(&row, 1),
            .mode = stg_row_int(&row, 2),
            .uid = stg_row_int(&row, 3),
            .gid = stg_row_int(&row, 4),
            .nlink = stg_row_int(&row, 5),
            .size = stg_row_int(&row, 6),
            .atime_ns = stg_row_int(&row, 7),
            .mtime_ns = stg_row_int(&row, 8),
            .ctime_ns = stg_row_int(&row, 9),
            .blob = stg_row_int(&row, 10),
            .stamp = stg_row_int(&row, 11),
        };
        return true;
    }
    return false;
}

void stg_inode_create(struct stg_outputs *outputs, struct stg_inode *inode, const char *target)
{
    inode->ino = inode->ino ? inode->ino : stg_outputs_new_ino(outputs);
    inode->nlink = inode->kind == STG_FOLDER ? 2 : 0;
    inode->size = target ? (int64_t)strlen(target) : inode->size;
    inode->mtime_ns = inode->mtime_ns ? inode->mtime_ns : now_ns(outputs);
    inode->atime_ns = inode->ctime_ns = inode->mtime_ns;
    stg_db_run(
        outputs->db,
        "INSERT INTO inodes VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?9, ?9, ?10, ?11, ?12)",
        inode->ino, inode->output, inode->kind, inode->mode, inode->uid, inode->gid, inode->nlink,
        inode->size, inode->mtime_ns, inode->blob, inode->stamp, target);
}

void stg_inode_save(struct stg_outputs *outputs, struct stg_inode *inode)
{
    inode->ctime_ns = now_ns(outputs);
    stg_db_run(outputs->db,
               "UPDATE inodes SET mode = ?, uid = ?, gid = ?, size = ?, atime = ?, mtime = ?,"
               " ctime = ?, blob = ? WHERE ino = ?",
               inode->mode, inode->uid, inode->gid, inode->size, inode->atime_ns, inode->mtime_ns,
               inode->ctime_ns, inode->blob, inode->ino);
}

char *stg_inode_target(struct stg_outputs *outputs, int64_t ino)
{
    STG_EACH_ROW (outputs->db, "SELECT coalesce(target, '') FROM inodes WHERE ino = ?", ino)
        return stg_row_copy(&row, 0);
    return stg_copy("");
}

int64_t stg_tree_lookup(struct stg_outputs *outputs, int64_t folder, const char *name)
{
    return stg_db_number(outputs->db, "SELECT ino FROM entries WHERE parent = ? AND name = ?",
                         folder, name);
}

int64_t stg_tree_parent(struct stg_outputs *outputs, int64_t ino)
{
    return stg_db_number(outputs->db, "SELECT parent FROM entries WHERE ino = ?", ino);
}

bool stg_tree_empty(struct stg_outputs *outputs, int64_t folder)
{
    return !stg_db_number(outputs->db, "SELECT 1 FROM entries WHERE parent = ?", folder);
}

static void count_link(struct stg_outputs *outputs, int64_t folder, const struct stg_inode *inode,
                       int step)
{
    int subfolders = inode->kind == STG_FOLDER ? step : 0;
    stg_db_run(outputs->db,
               "UPDATE inodes SET nlink = nlink + ?1, mtime = ?2, ctime = ?2 WHERE ino = ?3",
               subfolders, now_ns(outputs), folder);
    stg_db_run(outputs->db, "UPDATE inodes SET nlink = nlink + ?, ctime = ? WHERE ino = ?",
               step - subfolders, now_ns(outputs), inode->ino);
}

void stg_tree_attach(struct stg_outputs *outputs, int64_t folder, const char *name,
                     const struct stg_inode *inode)
{
    stg_db_run(outputs->db, "INSERT INTO entries VALUES (?, ?, ?)", folder, name, inode->ino);
    count_link(outputs, folder, inode, 1);
}

void stg_tree_detach(struct stg_outputs *outputs, int64_t folder, const char *name,
                     const struct stg_inode *inode)
{
    stg_db_run(outputs->db, "DELETE FROM entries WHERE parent = ? AND name = ?", folder, name);
    count_link(outputs, folder, inode, -1);
}

/* Puts the folder's own name before *path and returns its parent, or 0 at the root. */
static int64_t climb(struct stg_outputs *outputs, int64_t folder, char **path)
{
    STG_EACH_ROW (outputs->db, "SELECT parent, name FROM entries WHERE ino = ?", folder) {
        STG_AUTO_FREE char *below = *path;
        *path = stg_format("%s/%s", stg_row_text(&row, 1), below);
        return stg_row_int(&row, 0);
    }
    return 0;
}

char *stg_tree_entry_path(struct stg_outputs *outputs, int64_t folder, const char *name,
                          enum stg_kind kind)
{
    char *path = stg_format("%s%s", name, kind == STG_FOLDER ? "/" : "");
    while (folder)
        folder = climb(outputs, folder, &path);
    return path;
}

char *stg_tree_path(struct stg_outputs *outputs, const struct stg_inode *inode)
{
    STG_EACH_ROW (outputs->db, "SELECT parent, name FROM entries WHERE ino = ?", inode->ino)
        return stg_tree_entry_path(outputs, stg_row_int(&row, 0), stg_row_text(&row, 1),
                                   inode->kind);
    return inode->ino == inode->output ? stg_copy("") : NULL;
}

bool stg_tree_resolve(struct stg_outputs *outputs, int64_t output, const char *path,
                      struct stg_inode *out)
{
    STG_AUTO_FREE char *copy = stg_copy(path);
    int64_t ino = output;
    for (char *rest = copy; ino && rest && *rest;)
        ino = stg_tree_lookup(outputs, ino, strsep(&rest, "/"));
    return stg_inode_load(outputs, ino, out) &&
           (out->kind == STG_FOLDER) == (*stg_path_name(path) == '\0');
}

const char *stg_path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* '0' follows '/', and no name starts with 0xff, since names are UTF-8. */
char *stg_path_end(const char *folder)
{
    return *folder ? stg_format("%.*s0", (int)strlen(folder) - 1, folder) : stg_copy("\xff");
}
