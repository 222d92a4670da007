/* passthrough.h - having the kernel read a cache file without us, on any libfuse from 3.14.
 *
 * A process has one session, so this keeps its state to itself. */
#pragma once

#include "libfuse.h"

/* Call it after mounting and before the first request. */
int stg_passthrough_attach(struct fuse_session *session);

/* For the init callback. With stacked, backing files may lie on overlayfs and the like, at the
 * price that no such file system can be laid over the mount. False if the kernel cannot. */
bool stg_passthrough_request(struct fuse_conn_info *conn, bool stacked);

/* Returns a backing id or a negative errno. The kernel takes its own reference to the file. */
int stg_passthrough_register(struct fuse_session *session, int fd);
void stg_passthrough_unregister(struct fuse_session *session, int32_t backing_id);

/* As fuse_reply_open; a backing_id of 0 means ordinary reads. */
int stg_passthrough_reply_open(fuse_req_t request, struct fuse_file_info *file, int32_t backing_id);
