/* outputs.h - the writable part of the mount. docs/checkpoints.md gives its promises.
 *
 * Names live in the catalog, and a file's bytes in a blob on a node or in the spool. A handler that
 * may have to wait passes its request to threads of its own kind (call.h), so that libfuse's
 * threads stay free for datasets and for writes. All that the kernel knows is in the ledger
 * (ledger.h). */
#pragma once

#include "caller.h"
#include "ids.h"
#include "view.h"

/* view and key must outlive it. start needs the mount. */
int stg_outputs_new(struct stg_view *view, const struct stg_key *key, struct stg_outputs **out,
                    struct stg_error *err);
int stg_outputs_start(struct stg_outputs *outputs, struct stg_error *err);
/* Before start, in any worker but the first: carries on with the files that are open. */
void stg_outputs_take_over(struct stg_outputs *outputs);
void stg_outputs_reload(struct stg_outputs *outputs, const struct stg_config *config);
/* Fails the requests that wait and all later ones, and joins the threads. */
void stg_outputs_stop(struct stg_outputs *outputs);
void stg_outputs_free(struct stg_outputs *outputs); /* once no handler runs; accepts NULL */

/* Answers the caller's LOOKUP of an output's name, or returns false if it may not see that. */
bool stg_output_lookup_top(struct stg_caller *caller, const struct stg_known_output *output);
/* As stg_gate_acl, for an output's top folder; NULL for any other id. */
uint8_t *stg_output_acl(struct stg_outputs *outputs, fuse_ino_t id, size_t *size);

/* names.c */
void stg_output_lookup(fuse_req_t request, fuse_ino_t parent, const char *name);
void stg_output_forget(fuse_req_t request, fuse_ino_t id, uint64_t lookups);
void stg_output_getattr(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info);
void stg_output_readlink(fuse_req_t request, fuse_ino_t id);
void stg_output_statfs(fuse_req_t request, fuse_ino_t id);

/* changes.c */
void stg_output_mkdir(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode);
void stg_output_symlink(fuse_req_t request, const char *target, fuse_ino_t parent,
                        const char *name);
void stg_output_link(fuse_req_t request, fuse_ino_t id, fuse_ino_t parent, const char *name);
void stg_output_unlink(fuse_req_t request, fuse_ino_t parent, const char *name);
void stg_output_rmdir(fuse_req_t request, fuse_ino_t parent, const char *name);
void stg_output_rename(fuse_req_t request, fuse_ino_t parent, const char *name,
                       fuse_ino_t new_parent, const char *new_name, unsigned flags);

/* setattr.c */
void stg_output_setattr(fuse_req_t request, fuse_ino_t id, struct stat *values, int which,
                        struct fuse_file_info *info);

/* folders.c */
void stg_output_opendir(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info);
void stg_output_readdir(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
                        struct fuse_file_info *info);
void stg_output_readdirplus(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
                            struct fuse_file_info *info);
void stg_output_releasedir(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info);

/* open.c */
void stg_output_open(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info);
void stg_output_create(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode,
                       struct fuse_file_info *info);
void stg_output_mknod(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode,
                      dev_t device);

/* data.c */
void stg_output_read(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
                     struct fuse_file_info *info);
void stg_output_write(fuse_req_t request, fuse_ino_t id, const char *data, size_t size,
                      off_t offset, struct fuse_file_info *info);
void stg_output_fallocate(fuse_req_t request, fuse_ino_t id, int mode, off_t offset, off_t length,
                          struct fuse_file_info *info);

/* close.c */
void stg_output_flush(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info);
void stg_output_fsync(fuse_req_t request, fuse_ino_t id, int data_only,
                      struct fuse_file_info *info);
void stg_output_release(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info);
