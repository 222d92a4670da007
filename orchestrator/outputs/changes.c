#include "outputs/changes.h"

#include "outputs/blobs.h"
#include "policy/uploads.h"

#include <string.h>

struct place {
    int64_t seq;
    int64_t sub;
};

/* Holds end at the time they are made, so a new one swallows all that it overlaps. */
static void hold_from(struct stg_outputs *outputs, int64_t output, int64_t first)
{
    STG_AUTO_NUMBERS starts = stg_db_numbers(
        outputs->db, "DELETE FROM holds WHERE output = ? AND last >= ? RETURNING first", output,
        first);
    for (size_t i = 0; i < starts.count; i++)
        first = STG_MIN(first, starts.items[i]);
    stg_db_run(outputs->db, "INSERT INTO holds VALUES (?, ?, ?)", output,
               stg_outputs_stamp(outputs), first);
}

int64_t stg_hold_start(struct stg_outputs *outputs, int64_t output, int64_t stamp)
{
    STG_EACH_ROW (outputs->db,
                  "SELECT first FROM holds WHERE output = ? AND last >= ? ORDER BY last", output,
                  stamp)
        return STG_MIN(stamp, stg_row_int(&row, 0));
    return stamp;
}

int64_t stg_hold_end(struct stg_outputs *outputs, int64_t output, int64_t stamp)
{
    STG_EACH_ROW (outputs->db,
                  "SELECT first, last FROM holds WHERE output = ? AND last >= ? ORDER BY last",
                  output, stamp)
        return stg_row_int(&row, 0) <= stamp ? stg_row_int(&row, 1) : stamp;
    return stamp;
}

/* A name that is gone needs no delete if it never had a key, or has someone else's, which a refresh
 * may now take in. */
static void drop_if_needless(struct stg_outputs *outputs, int64_t output, const char *path)
{
    stg_db_run(outputs->db, "DELETE FROM keys WHERE output = ? AND path = ? AND state = ?", output,
               path, STG_KEY_FOREIGN);
    stg_db_run(outputs->db,
               "DELETE FROM changes WHERE output = ?1 AND path = ?2 AND NOT EXISTS"
               " (SELECT 1 FROM keys WHERE output = ?1 AND path = ?2)",
               output, path);
}

/* A large file that was closed is anchored: it keeps its place when it is closed again, so that
 * what was written after it still waits. One that replaces a large file likewise takes its place.
 * Small ones can't, or they would wait for each other. */
#define KEEPS_PLACE "seq > ?5 OR (NOT ?4 AND iif(ino = ?3, anchored, put AND NOT ordered))"

static void put_row(struct stg_outputs *outputs, int64_t output, const char *path,
                    const struct stg_inode *inode, struct place place)
{
    int64_t ino = inode ? inode->ino : 0;
    bool ordered = !inode || stg_upload_is_ordered(stg_path_name(path), inode->size);
    /* What is overwritten has its successor in this same row. */
    int64_t withdrawn = stg_db_number(
        outputs->db,
        "SELECT first FROM changes c WHERE output = ?1 AND path = ?2 AND put AND ino != ?3"
        " AND (?3 = 0 OR (SELECT nlink FROM inodes WHERE ino = c.ino))",
        output, path, ino);
    stg_db_run(outputs->db,
               "INSERT INTO changes (output, path, ino, put, ordered, seq, sub, first, touched)"
               " VALUES (?1, ?2, ?3, ?3 > 0, ?4, ?5, ?6, ?5, ?7) ON CONFLICT DO UPDATE SET"
               " (seq, sub) = (iif(" KEEPS_PLACE ", seq, ?5), iif(" KEEPS_PLACE ", sub, ?6)),"
               " anchored = anchored AND ino = ?3, ino = ?3, put = ?3 > 0, ordered = ?4,"
               " first = min(first, ?5), next = iif(job IS NULL OR next > 0, next, ?5),"
               " touched = ?7, retry = 0, status = 0, error = NULL",
               output, path, ino, ordered, place.seq, place.sub, outputs->now_ms);
    if (withdrawn)
        hold_from(outputs, output, withdrawn);
    if (!inode)
        drop_if_needless(outputs, output, path);
    stg_outputs_changed(outputs);
}

static void mark_at(struct stg_outputs *outputs, int64_t output, const char *path,
                    const struct stg_inode *inode, struct place place)
{
    if (inode && inode->kind == STG_FOLDER && !stg_tree_empty(outputs, inode->ino))
        inode = NULL;
    if (inode || stg_db_number(outputs->db,
                               "SELECT 1 FROM changes WHERE output = ?1 AND path = ?2 UNION ALL"
                               " SELECT 1 FROM keys WHERE output = ?1 AND path = ?2",
                               output, path))
        put_row(outputs, output, path, inode, place);
}

void stg_change_mark(struct stg_outputs *outputs, int64_t output, const char *path,
                     const struct stg_inode *inode)
{
    struct place place = { .seq = stg_outputs_stamp(outputs) };
    if (inode)
        stg_db_run(outputs->db, "UPDATE inodes SET stamp = ? WHERE ino = ?", place.seq, inode->ino);
    mark_at(outputs, output, path, inode, place);
}

void stg_change_mark_file(struct stg_outputs *outputs, const struct stg_inode *inode, bool written)
{
    STG_EACH_ROW (outputs->db, "SELECT parent, name FROM entries WHERE ino = ?", inode->ino) {
        STG_AUTO_FREE char *path =
            stg_tree_entry_path(outputs, stg_row_int(&row, 0), stg_row_text(&row, 1), inode->kind);
        if (written ||
            !stg_db_run(outputs->db,
                        "UPDATE changes SET ordered = ?, next = iif(job IS NULL OR next > 0, next,"
                        " ?), retry = 0, status = 0, error = NULL"
                        " WHERE output = ? AND path = ? AND ino = ?",
                        stg_upload_is_ordered(stg_path_name(path), inode->size),
                        stg_outputs_stamp(outputs), inode->output, path, inode->ino))
            stg_change_mark(outputs, inode->output, path, inode);
    }
    stg_outputs_changed(outputs);
}

void stg_change_mark_folder(struct stg_outputs *outputs, int64_t folder)
{
    struct stg_inode inode;
    if (!stg_inode_load(outputs, folder, &inode) || inode.ino == inode.output)
        return;
    STG_AUTO_FREE char *path = stg_tree_path(outputs, &inode);
    if (path)
        stg_change_mark(outputs, inode.output, path, &inode);
}

static void add_walk(struct stg_outputs *outputs, int64_t output, int64_t folder, const char *path,
                     int64_t seq)
{
    stg_db_run(outputs->db, "INSERT INTO walks (output, folder, path, seq) VALUES (?, ?, ?, ?)",
               output, folder, path, seq);
}

void stg_change_mark_moved(struct stg_outputs *outputs, const struct stg_inode *folder,
                           const char *old_path)
{
    add_walk(outputs, folder->output, folder->ino, NULL, stg_outputs_stamp(outputs));
    add_walk(outputs, folder->output, 0, old_path, stg_outputs_stamp(outputs));
    stg_outputs_changed(outputs);
}

struct walk {
    int64_t id;
    int64_t output;
    int64_t folder; /* 0 for an old path */
    char *path;
    char *after;
    int64_t seq;
};

static void clear_walk(struct walk *walk)
{
    free(walk->path);
    free(walk->after);
}

static void advance(struct walk *walk, const char *position)
{
    free(walk->after);
    walk->after = stg_copy(position);
}

/* It goes by where the folder is now. If that has changed again, another walk is queued. */
static int walk_folder(struct stg_outputs *outputs, struct walk *walk, int limit)
{
    struct stg_inode inode;
    STG_AUTO_FREE char *base =
        stg_inode_load(outputs, walk->folder, &inode) ? stg_tree_path(outputs, &inode) : NULL;
    if (!base)
        return 0;
    if (stg_tree_empty(outputs, walk->folder))
        mark_at(outputs, walk->output, base, &inode, (struct place){ walk->seq, inode.stamp });
    STG_AUTO_FREE char *after = stg_copy(walk->after);
    int count = 0;
    STG_EACH_ROW (outputs->db,
                  "SELECT name, ino FROM entries WHERE parent = ? AND name > ? ORDER BY name"
                  " LIMIT ?",
                  walk->folder, after, limit) {
        count++;
        advance(walk, stg_row_text(&row, 0));
        if (!stg_inode_load(outputs, stg_row_int(&row, 1), &inode))
            continue;
        STG_AUTO_FREE char *path = stg_format("%s%s", base, walk->after);
        if (inode.kind == STG_FOLDER)
            add_walk(outputs, walk->output, inode.ino, NULL, walk->seq);
        else
            mark_at(outputs, walk->output, path, &inode, (struct place){ walk->seq, inode.stamp });
    }
    return count;
}

static bool next_known(struct stg_outputs *outputs, struct walk *walk, const char *end)
{
    /* The least text above `after` is itself with the least byte added. */
    STG_AUTO_FREE char *from =
        *walk->after ? stg_format("%s\1", walk->after) : stg_copy(walk->path);
    STG_EACH_ROW (outputs->db,
                  "SELECT path FROM keys WHERE output = ?1 AND path >= ?2 AND path < ?3 UNION"
                  " SELECT path FROM changes WHERE output = ?1 AND path >= ?2 AND path < ?3"
                  " ORDER BY 1 LIMIT 1",
                  walk->output, from, end) {
        advance(walk, stg_row_text(&row, 0));
        return true;
    }
    return false;
}

/* What is there again has been marked, or will be, by whatever put it there. */
static int walk_old_path(struct stg_outputs *outputs, struct walk *walk, int limit)
{
    STG_AUTO_FREE char *end = stg_path_end(walk->path);
    int count = 0;
    for (; count < limit && next_known(outputs, walk, end); count++) {
        struct stg_inode inode;
        if (!stg_tree_resolve(outputs, walk->output, walk->after, &inode) ||
            (inode.kind == STG_FOLDER && !stg_tree_empty(outputs, inode.ino)))
            mark_at(outputs, walk->output, walk->after, NULL, (struct place){ .seq = walk->seq });
    }
    return count;
}

static bool load_walk(struct stg_outputs *outputs, struct walk *out)
{
    STG_EACH_ROW (outputs->db,
                  "SELECT id, output, folder, path, after, seq FROM walks ORDER BY id LIMIT 1") {
        *out = (struct walk){ stg_row_int(&row, 0),  stg_row_int(&row, 1),  stg_row_int(&row, 2),
                              stg_row_copy(&row, 3), stg_row_copy(&row, 4), stg_row_int(&row, 5) };
        return true;
    }
    return false;
}

/* An unfinished walk goes to the back, so that a huge one holds up no other output. */
bool stg_changes_walk(struct stg_outputs *outputs)
{
    int left = STG_OUTPUT_BATCH;
    while (left > 0) {
        STG_AUTO(clear_walk) struct walk walk = { 0 };
        if (!load_walk(outputs, &walk))
            break;
        int count =
            walk.folder ? walk_folder(outputs, &walk, left) : walk_old_path(outputs, &walk, left);
        if (count < left)
            stg_db_run(outputs->db, "DELETE FROM walks WHERE id = ?", walk.id);
        else
            stg_db_run(outputs->db,
                       "UPDATE walks SET after = ?, id = (SELECT max(id) + 1 FROM walks)"
                       " WHERE id = ?",
                       walk.after, walk.id);
        left -= count + 1;
        stg_outputs_changed(outputs);
    }
    return left < STG_OUTPUT_BATCH;
}

bool stg_changes_walking(struct stg_outputs *outputs, int64_t output)
{
    return stg_db_number(outputs->db, "SELECT 1 FROM walks WHERE output = ?", output);
}
