#include "outputs/intake.h"

#include "outputs/changes.h"
#include "outputs/content.h"
#include "outputs/edits.h"
#include "outputs/leases.h"
#include "outputs/steps.h"
#include "policy/uploads.h"
#include "shardstage/text.h"
#include "shardstage/upload.h"

#include <errno.h>
#include <string.h>

#define SKIPPED_KEPT 1000

int stg_intake_find_links(const struct stg_survey *survey, struct stg_stores *stores,
                          const _Atomic bool *cancelled, struct stg_error *err)
{
    STG_AUTO(stg_uploader_freep) struct stg_uploader *uploader = NULL;
    if (stg_uploader_new(stores, &uploader, err) < 0)
        return -err->code;
    STG_EACH_ROW (survey->db,
                  "SELECT path, url, etag, size FROM entries WHERE hash IS NOT NULL AND size <= ?",
                  STG_UPLOAD_LINK_MAX) {
        const struct stg_object object = { .store = survey->store,
                                           .url = stg_row_text(&row, 1),
                                           .etag = stg_row_text(&row, 2),
                                           .size = stg_row_int(&row, 3) };
        STG_AUTO_FREE char *target = NULL;
        if (*cancelled)
            return stg_fail(err, ECANCELED, NULL, "the listing was cancelled");
        if (stg_upload_read_link(uploader, &object, &target, err) < 0 && err->code != ESTALE)
            return -err->code;
        if (target)
            stg_db_run(survey->db, "INSERT INTO links VALUES (?, ?)", stg_row_text(&row, 0),
                       target);
    }
    return stg_db_check(survey->db, err);
}

struct listed {
    const char *path;
    const char *etag;
    const char *target;
    struct stg_inode inode;
};

/* Whether the file that waits at path has lost its data, and may go back to the object there. It
 * may not while that is all there is of another file, or if it was uploaded under another name,
 * whose delete would then go ahead. */
static bool may_revert(struct stg_outputs *outputs, int64_t output, const char *path)
{
    int64_t ino = stg_db_number(
        outputs->db,
        "SELECT c.ino FROM changes c JOIN inodes i USING (ino) JOIN blobs b ON b.id = i.blob"
        " WHERE c.output = ? AND path = ? AND job IS NULL AND NOT stored AND holders = 0"
        " AND NOT " STG_BEING_WRITTEN("c.ino"),
        output, path);
    return ino && !stg_db_number(
                      outputs->db,
                      "SELECT 1 FROM keys own JOIN blobs b ON b.id = own.blob"
                      " WHERE own.output = ?1 AND own.path = ?2 AND b.state = 0"
                      " AND b.generation = own.generation AND b.ino != ?3"
                      " AND NOT EXISTS (SELECT 1 FROM " STG_SOURCES " AND k.path != ?2)"
                      " UNION ALL SELECT 1 FROM changes c CROSS JOIN keys k USING (output, path)"
                      " WHERE c.output = ?1 AND c.ino != ?3 AND k.ino = ?3",
                      output, path, ino);
}

static bool is_ours(struct stg_outputs *outputs, const struct stg_intake *intake, const char *path,
                    bool reverting)
{
    return stg_db_number(
        outputs->db,
        "SELECT 1 FROM changes WHERE output = ?1 AND path = ?2 AND NOT ?4 UNION ALL"
        " SELECT 1 FROM keys WHERE output = ?1 AND path = ?2 AND stamp > ?3"
        " UNION ALL"
        " SELECT 1 FROM erased WHERE output = ?1 AND path = ?2 AND stamp > ?3",
        intake->output, path, intake->began, reverting);
}

/* Whether the file is what its key held, and is not about to be anything else. */
static bool mirrors_key(struct stg_outputs *outputs, const char *path,
                        const struct stg_inode *inode)
{
    return stg_db_number(
        outputs->db,
        "SELECT NOT " STG_BEING_WRITTEN("?3") " FROM keys WHERE output = ?1"
                                              " AND path = ?2 AND (ino = ?3 OR size = 0)",
        inode->output, path, inode->ino);
}

static void unlink_quietly(struct stg_outputs *outputs, int64_t folder, const char *name,
                           const struct stg_inode *inode)
{
    stg_tree_detach(outputs, folder, name, inode);
    stg_edit_bury(outputs, inode);
}

/* The folder that path lies in, made if need be; or 0 if a file is in the way. Sets *name. */
static int64_t reach(struct stg_outputs *outputs, const struct stg_inode *like, char *path,
                     const char **name)
{
    int64_t folder = like->output;
    for (*name = strsep(&path, "/"); path && *path; *name = strsep(&path, "/")) {
        struct stg_inode inode = *like;
        if (!stg_inode_load(outputs, stg_tree_lookup(outputs, folder, *name), &inode)) {
            inode.kind = STG_FOLDER;
            inode.mode = 0755;
            inode.size = 0;
            stg_inode_create(outputs, &inode, NULL);
            stg_tree_attach(outputs, folder, *name, &inode);
        }
        if (inode.kind != STG_FOLDER)
            return 0;
        folder = inode.ino;
    }
    return folder;
}

/* A marker is given a later stamp than other files, so that it follows them if their folder moves.
 */
static void create(struct stg_outputs *outputs, int64_t folder, const char *name,
                   struct listed *listed)
{
    struct stg_inode *inode = &listed->inode;
    inode->stamp = stg_name_suggests_marker(name) ? 2 : stg_upload_is_ordered(name, inode->size);
    if (inode->kind == STG_FILE && inode->size > 0) {
        inode->ino = stg_outputs_new_ino(outputs);
        const struct stg_id uid = stg_outputs_new_blob_id(outputs);
        inode->blob = stg_db_insert(outputs->db,
                                    "INSERT INTO blobs (uid, output, ino, state, generation, size)"
                                    " VALUES (?, ?, ?, ?, 1, ?)",
                                    &uid, inode->output, inode->ino, STG_BLOB_LIVE, inode->size);
    }
    stg_inode_create(outputs, inode, listed->target);
    stg_tree_attach(outputs, folder, name, inode);
}

/* The lost blob is left as if its writer had been cut off just before its last generation. So if
 * that turns up after all, it is kept beside the file. */
static void revert(struct stg_outputs *outputs, int64_t folder, const char *name,
                   const struct stg_inode *lost, struct listed *listed)
{
    struct stg_inode *inode = &listed->inode;
    inode->mode = inode->kind == STG_FILE ? lost->mode : inode->mode;
    inode->uid = lost->uid;
    inode->gid = lost->gid;
    unlink_quietly(outputs, folder, name, lost);
    create(outputs, folder, name, listed);
    stg_db_run(outputs->db,
               "UPDATE blobs SET ino = ?, orphaned = 1, generation = generation - 1"
               " WHERE id = ? AND state = ?",
               inode->ino, lost->blob, STG_BLOB_DEAD);
    stg_blob_touch(outputs, lost->blob);
    stg_change_end(outputs, inode->output, listed->path);
}

static void take(struct stg_outputs *outputs, struct stg_intake *intake, struct listed *listed)
{
    const char *path = listed->path;
    bool reverting = may_revert(outputs, intake->output, path);
    if (is_ours(outputs, intake, path, reverting) ||
        (!reverting &&
         stg_db_number(outputs->db,
                       "SELECT etag = ? AND state = 0 FROM keys WHERE output = ? AND path = ?",
                       listed->etag, intake->output, path)))
        return;
    STG_AUTO_FREE char *parts = stg_copy(path);
    const char *name = NULL;
    int64_t folder = reach(outputs, &listed->inode, parts, &name);
    struct stg_inode old;
    bool taken = stg_inode_load(outputs, stg_tree_lookup(outputs, folder, name), &old);
    if (!folder || (taken && (old.kind == STG_FOLDER) != (listed->inode.kind == STG_FOLDER))) {
        stg_output_note(outputs, intake->output, STG_NOTE_SKIPPED, path,
                        "a file and a folder would have the same name");
        stg_db_run(outputs->db, "UPDATE outputs SET skipped = skipped + 1 WHERE id = ?",
                   intake->output);
        return;
    }
    if (taken && old.kind == STG_FOLDER) {
        listed->inode = old;
    } else if (taken && reverting) {
        revert(outputs, folder, name, &old, listed);
    } else if (!taken || mirrors_key(outputs, path, &old)) {
        if (taken)
            unlink_quietly(outputs, folder, name, &old);
        create(outputs, folder, name, listed);
    } else {
        return;
    }
    stg_db_run(outputs->db, "DELETE FROM notes WHERE output = ? AND kind = ? AND path = ?",
               intake->output, STG_NOTE_WARNING, path);
    if (reverting)
        stg_output_note(
            outputs, intake->output, STG_NOTE_WARNING, path,
            "its last changes were lost, so a refresh took it back to what the store has");
    stg_key_record(outputs, path, listed->etag, &listed->inode, 1);
    intake->changed = true;
}

static void take_skipped(struct stg_outputs *outputs, int64_t output,
                         const struct stg_survey *survey)
{
    stg_db_run(outputs->db, "DELETE FROM notes WHERE output = ? AND kind = ?", output,
               STG_NOTE_SKIPPED);
    stg_db_run(outputs->db, "UPDATE outputs SET skipped = ? WHERE id = ?", survey->skipped, output);
    STG_EACH_ROW (survey->db, "SELECT key, reason FROM skipped LIMIT ?", SKIPPED_KEPT)
        stg_output_note(outputs, output, STG_NOTE_SKIPPED, stg_row_text(&row, 0),
                        stg_row_text(&row, 1));
}

static void advance(struct stg_intake *intake, const char *path)
{
    free(intake->after);
    intake->after = stg_copy(path);
}

static int take_batch(struct stg_outputs *outputs, struct stg_intake *intake, uid_t owner,
                      const struct stg_survey *survey, const char *after)
{
    int64_t gid =
        stg_db_number(outputs->db, "SELECT gid FROM inodes WHERE ino = ?", intake->output);
    int count = 0;
    STG_EACH_ROW (survey->db,
                  "SELECT path, coalesce(etag, ''), target, hash IS NULL, size, mtime_ns"
                  " FROM entries LEFT JOIN links USING (path) WHERE path > ? ORDER BY path LIMIT ?",
                  after, STG_OUTPUT_BATCH) {
        struct listed listed = { stg_row_text(&row, 0),
                                 stg_row_text(&row, 1),
                                 stg_row_text(&row, 2),
                                 { .output = intake->output, .uid = owner, .gid = gid } };
        struct stg_inode *inode = &listed.inode;
        inode->kind = stg_row_int(&row, 3) ? STG_FOLDER : listed.target ? STG_LINK : STG_FILE;
        inode->mode = inode->kind == STG_FOLDER ? 0755 : listed.target ? 0777 : 0644;
        inode->size = stg_row_int(&row, 4);
        inode->mtime_ns = stg_row_int(&row, 5);
        take(outputs, intake, &listed);
        advance(intake, listed.path);
        count++;
    }
    return count;
}

/* Removes what is at path, and then the folders that were there only to hold it. */
static void prune(struct stg_outputs *outputs, int64_t output, const char *key)
{
    STG_AUTO_FREE char *path = stg_copy(key);
    struct stg_inode inode;
    struct stg_inode folder;
    while (*path && stg_tree_resolve(outputs, output, path, &inode) &&
           (inode.kind != STG_FOLDER || stg_tree_empty(outputs, inode.ino))) {
        if (inode.kind == STG_FOLDER)
            path[strlen(path) - 1] = '\0';
        STG_AUTO_FREE char *name = stg_copy(stg_path_name(path));
        path[strlen(path) - strlen(name)] = '\0';
        if (stg_tree_resolve(outputs, output, path, &folder))
            unlink_quietly(outputs, folder.ino, name, &inode);
        if (stg_db_number(outputs->db, "SELECT 1 FROM keys WHERE output = ? AND path = ?", output,
                          path))
            return;
    }
}

static bool next_key(struct stg_outputs *outputs, struct stg_intake *intake)
{
    STG_AUTO_FREE char *after = stg_copy(intake->after);
    STG_EACH_ROW (outputs->db,
                  "SELECT path FROM keys WHERE output = ? AND path > ? ORDER BY path LIMIT 1",
                  intake->output, after) {
        advance(intake, stg_row_text(&row, 0));
        return true;
    }
    return false;
}

static int prune_batch(struct stg_outputs *outputs, struct stg_intake *intake,
                       const struct stg_survey *survey)
{
    int count = 0;
    for (; count < STG_OUTPUT_BATCH && next_key(outputs, intake); count++) {
        const char *path = intake->after;
        struct stg_inode inode;
        if (stg_db_number(survey->db, "SELECT 1 FROM entries WHERE path = ?", path) ||
            is_ours(outputs, intake, path, false) ||
            !stg_tree_resolve(outputs, intake->output, path, &inode) ||
            !mirrors_key(outputs, path, &inode))
            continue;
        stg_key_forget(outputs, intake->output, path);
        prune(outputs, intake->output, path);
        intake->changed = true;
    }
    return count;
}

/* A folder that has moved is not marked until its walk has ended, so its keys are not yet `ours`.
 */
bool stg_intake_step(struct stg_outputs *outputs, struct stg_intake *intake, uid_t owner,
                     const struct stg_survey *survey)
{
    if (stg_changes_walking(outputs, intake->output))
        return true;
    if (intake->pruning)
        return prune_batch(outputs, intake, survey) == STG_OUTPUT_BATCH;
    if (!intake->after)
        take_skipped(outputs, intake->output, survey);
    STG_AUTO_FREE char *after = stg_copy(intake->after ? intake->after : "");
    if (take_batch(outputs, intake, owner, survey, after) < STG_OUTPUT_BATCH) {
        intake->pruning = true;
        advance(intake, "");
    }
    return true;
}
