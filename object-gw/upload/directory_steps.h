/* directory_steps.h - the blocking steps of a change to a directory store.
 *
 * A step touches nothing but its struct stg_dir_change, so one that hangs on a dead NFS server can
 * be left behind. Below the store's root no symbolic link is followed: whoever may make one must
 * not steer the daemon's writes with it.
 *
 * A file is written as a draft beside its final name, synced, and renamed. What is created takes
 * the owner and mode of its folder. Where the file system has extended attributes, files bear the
 * job's mark, and a folder that was only made for a file's sake goes with the last of them. */
#pragma once

#include "upload/policy.h"

#define STG_DIR_CHANGE_CHUNK STG_MIB

struct stg_dir_change {
    char *root, *path;      /* path has no final '/' */
    char *from, *from_etag; /* the file to copy, if any */
    char *draft;            /* a name */
    struct stg_up_mark mark;
    uint8_t *chunk;
    size_t chunk_size;
    uint64_t offset;

    struct stg_up_found found; /* from the last look */
    bool same, linked;

    char *real_root, *folder;
    const char *name;
    int folder_fd, found_fd, draft_fd;
};

void stg_dir_change_clear(struct stg_dir_change *change);

/* Each returns 0 or a negative errno; -EXDEV for a path outside the root, -EHOSTUNREACH if the
 * root is missing. All others need an earlier look. */
typedef int stg_dir_step(struct stg_dir_change *change);

stg_dir_step stg_dir_look;    /* sets found; a link's mark ends in "-link" */
stg_dir_step stg_dir_compare; /* sets same if the file found has chunk at offset */
stg_dir_step stg_dir_link;    /* sets linked if the draft could be made a hard link to from */
stg_dir_step stg_dir_create;
stg_dir_step stg_dir_write; /* chunk at offset */
stg_dir_step stg_dir_seal;
stg_dir_step stg_dir_commit; /* in place of found; -EEXIST if a file has appeared since */
stg_dir_step stg_dir_drop_draft;
stg_dir_step stg_dir_remove;
stg_dir_step stg_dir_make_folder;
stg_dir_step stg_dir_remove_folder; /* if it is empty */
