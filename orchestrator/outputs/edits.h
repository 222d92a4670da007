/* edits.h - changes of names, with the rules and errors of the system calls that they serve.
 *
 * Each takes time in proportion to the depth of its paths, and marks them for the planner. */
#pragma once

#include "outputs/tree.h"

#define STG_FILE_NAME_MAX 255

struct stg_entry {
    int64_t folder;
    const char *name;
};

enum stg_rename_flag { STG_RENAME_NOREPLACE = 1, STG_RENAME_EXCHANGE = 2 }; /* as Linux has them */

/* Creates *inode, of which kind, mode, uid and gid are given, and perhaps ino. */
int stg_edit_create(struct stg_outputs *outputs, const struct stg_output *output,
                    struct stg_entry entry, struct stg_inode *inode, const char *target,
                    struct stg_error *err);
int stg_edit_link(struct stg_outputs *outputs, const struct stg_output *output,
                  struct stg_entry entry, const struct stg_inode *inode, struct stg_error *err);
int stg_edit_remove(struct stg_outputs *outputs, const struct stg_output *output,
                    struct stg_entry entry, bool folder, struct stg_error *err);
int stg_edit_rename(struct stg_outputs *outputs, const struct stg_output *output,
                    struct stg_entry from, struct stg_entry to, unsigned flags,
                    struct stg_error *err);

/* Finds or creates the folder at path, giving new ones the owner of `like`. Sets *folder to the
 * deepest that it reached, also when it fails. */
int stg_edit_make_folders(struct stg_outputs *outputs, const struct stg_output *output,
                          const char *path, const struct stg_inode *like, int64_t *folder,
                          struct stg_error *err);

/* For an inode that has just lost a name: if that was its last, its content goes. */
void stg_edit_bury(struct stg_outputs *outputs, const struct stg_inode *inode);
