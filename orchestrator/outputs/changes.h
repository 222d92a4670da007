/* changes.h - the paths whose keys may differ from the tree: the planner's queue.
 *
 * Every edit marks the paths that it touches, and a row goes only once its key matches the tree,
 * so the bucket converges whatever fails in between. A row's `seq` and `sub` are its place in the
 * order of uploads, and `first` is the stamp of its oldest change that is not in the store.
 *
 * When a name that waits for its upload is renamed or removed, what was to follow that upload must
 * now follow its successor. The span from its `first` until then is kept as a hold: deletes and
 * flushes inside it count as coming at its end. */
#pragma once

#include "outputs/tree.h"

enum stg_change_status {
    STG_CHANGE_FINE,
    STG_CHANGE_STUCK,       /* an error or a silent node, so it holds up little */
    STG_CHANGE_BEHIND_OPEN, /* the old name of a file that is still being written */
};

/* Says that inode is now at path, or with NULL that nothing is. A folder is there only if empty. */
void stg_change_mark(struct stg_outputs *outputs, int64_t output, const char *path,
                     const struct stg_inode *inode);

/* Marks every name of a file. Unless it was just written, a name that waits keeps its place. */
void stg_change_mark_file(struct stg_outputs *outputs, const struct stg_inode *inode, bool written);

/* Marks the folder itself, which has a key only while it is empty. */
void stg_change_mark_folder(struct stg_outputs *outputs, int64_t folder);

/* Has all in the folder marked in the background, and all that is known under its old path. */
void stg_change_mark_moved(struct stg_outputs *outputs, const struct stg_inode *folder,
                           const char *old_path);
/* Does one batch of that. False if there was none. */
bool stg_changes_walk(struct stg_outputs *outputs);
bool stg_changes_walking(struct stg_outputs *outputs, int64_t output);

/* The start and the end of the hold that covers a stamp, or the stamp itself. */
int64_t stg_hold_start(struct stg_outputs *outputs, int64_t output, int64_t stamp);
int64_t stg_hold_end(struct stg_outputs *outputs, int64_t output, int64_t stamp);
