/* content.h - new bytes for a file, as a view commits them or a node reports them.
 *
 * Either may come first, late, twice or not at all. Bytes that were published are never dropped:
 * if the file has meanwhile been another host's, they become a file of their own beside it. */
#pragma once

#include "outputs/blobs.h"

struct stg_content {
    struct stg_id uid;
    int64_t generation;
    int64_t size;
    int64_t mtime_ns;
    const char *host; /* who says so */
    bool committed;   /* by the view of that name, not reported by a node */
    bool written;     /* a close or an fsync, which takes a new place in the order of uploads */
};

/* Returns the blob's row. */
int64_t stg_content_publish(struct stg_outputs *outputs, const struct stg_inode *opened,
                            const struct stg_content *content);

/* Gives the blob a new file, with the mode and owner of `like` and its number if that is free. It
 * goes to path, or if that is taken or cannot be, to a name like it. */
void stg_content_lodge(struct stg_outputs *outputs, struct stg_blob *blob, const char *path,
                       const struct stg_inode *like, const char *host);

/* Makes the blob the file's content. */
void stg_content_assign(struct stg_outputs *outputs, struct stg_inode *inode,
                        struct stg_blob *blob);

/* Times that were set on purpose outlast the writes that came before. */
void stg_content_keep_times(struct stg_outputs *outputs, int64_t ino);
