/* tree.h - the inodes and entries of outputs. Nothing here tells the planner; edits.h does.
 *
 * A path is relative to the root, and a folder's ends in '/'. The root's is empty. So a path is
 * also a key, less the output's prefix. An inode with no name left stays for some days, so that
 * data which turns up for it is known to be deleted. */
#pragma once

#include "outputs/output.h"

enum stg_kind { STG_FILE, STG_FOLDER, STG_LINK };
extern const char *const stg_kind_names[]; /* ended by NULL */

struct stg_inode {
    int64_t ino;
    int64_t output;
    enum stg_kind kind;
    int64_t mode;
    int64_t uid;
    int64_t gid;
    int64_t nlink;
    int64_t size;
    int64_t atime_ns;
    int64_t mtime_ns;
    int64_t ctime_ns;
    int64_t blob;  /* the row of its content; 0 for a file that has had none */
    int64_t stamp; /* of its last close or rename, which orders a folder's files when it moves */
};

bool stg_inode_load(struct stg_outputs *outputs, int64_t ino, struct stg_inode *out);
/* Gives it a number and times if it has none. target is for a link. */
void stg_inode_create(struct stg_outputs *outputs, struct stg_inode *inode, const char *target);
void stg_inode_save(struct stg_outputs *outputs, struct stg_inode *inode); /* sets its ctime */
char *stg_inode_target(struct stg_outputs *outputs, int64_t ino);          /* to be freed */

int64_t stg_tree_lookup(struct stg_outputs *outputs, int64_t folder, const char *name); /* or 0 */
int64_t stg_tree_parent(struct stg_outputs *outputs, int64_t ino); /* 0 for a root */
bool stg_tree_empty(struct stg_outputs *outputs, int64_t folder);

/* Add or take away one name, keeping link counts and the folder's times. */
void stg_tree_attach(struct stg_outputs *outputs, int64_t folder, const char *name,
                     const struct stg_inode *inode);
void stg_tree_detach(struct stg_outputs *outputs, int64_t folder, const char *name,
                     const struct stg_inode *inode);

/* For the caller to free. Of a file with several names it gives one, and with none, NULL. */
char *stg_tree_path(struct stg_outputs *outputs, const struct stg_inode *inode);
char *stg_tree_entry_path(struct stg_outputs *outputs, int64_t folder, const char *name,
                          enum stg_kind kind);

/* False if nothing is at path, or if its ending does not suit what is. */
bool stg_tree_resolve(struct stg_outputs *outputs, int64_t output, const char *path,
                      struct stg_inode *out);

const char *stg_path_name(const char *path); /* what follows the last '/' */
/* The least text above every path under this folder's, for the caller to free. */
char *stg_path_end(const char *folder);
