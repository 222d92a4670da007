#include "slurm/record.h"

#include "slurm/calls.h"

#include "shardstage/cursor.h"
#include "shardstage/system.h"

#include <fcntl.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/stat.h>
#include <sys/xattr.h>

/* The node is part of it because several slurmd may share a host. */
static char *record_name(void)
{
    const char *node = getenv("SLURMD_NODENAME");
    return stg_format("%" PRId64 ".%s", cli_slurm_id(getenv("SLURM_JOB_ID")),
                      node && !strchr(node, '/') ? node : "");
}

/* Its parent may belong to the daemons' user, who must not steer what root writes. */
static int open_own_folder(const char *folder, struct stg_error *err)
{
    STG_AUTO_CLOSE int fd = open(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return stg_fail(err, errno, NULL, "cannot open %s: %m", folder);
    if (status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)))
        return stg_fail(err, EPERM, "remove it", "another user can write to %s", folder);
    return stg_take_fd(&fd);
}

/* Where the file system has no ACLs, the reader becomes the owner. */
static int let_read(int fd, uid_t reader)
{
    const uint32_t entries[][3] = {
        { ACL_USER_OBJ, ACL_READ, ACL_UNDEFINED_ID }, { ACL_USER, ACL_READ, reader },
        { ACL_GROUP_OBJ, 0, ACL_UNDEFINED_ID },       { ACL_MASK, ACL_READ, ACL_UNDEFINED_ID },
        { ACL_OTHER, 0, ACL_UNDEFINED_ID },
    };
    uint8_t acl[4 + 8 * STG_COUNT(entries)];
    struct stg_writer out = { .buf = acl, .len = sizeof acl };
    stg_put_le(&out, POSIX_ACL_XATTR_VERSION, 4);
    for (size_t i = 0; i < STG_COUNT(entries); i++) {
        stg_put_le(&out, entries[i][0], 2);
        stg_put_le(&out, entries[i][1], 2);
        stg_put_le(&out, entries[i][2], 4);
    }
    if (reader == geteuid() || fsetxattr(fd, "system.posix_acl_access", acl, sizeof acl, 0) == 0)
        return 0;
    return fchown(fd, reader, (gid_t)-1);
}

/* No task starts before the prolog has ended, so none sees half a record. */
int cli_record_write(const char *folder, const json_t *record, uid_t reader, struct stg_error *err)
{
    umask(022);
    if (mkdir(folder, 0755) < 0 && errno == ENOENT && stg_make_dirs(folder, 0755, err) < 0)
        return -err->code;
    STG_AUTO_CLOSE int folder_fd = open_own_folder(folder, err);
    if (folder_fd < 0)
        return folder_fd;
    STG_AUTO_FREE char *name = record_name();
    STG_AUTO_FREE char *text = json_dumps(record, JSON_COMPACT);
    unlinkat(folder_fd, name, 0);
    STG_AUTO_CLOSE int fd = openat(folder_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
    int rc = fd < 0 || let_read(fd, reader) < 0 ? -errno : stg_write_all(fd, text, strlen(text));
    return rc < 0 ? stg_fail(err, -rc, NULL, "cannot write %s/%s: %m", folder, name) : 0;
}

json_t *cli_record_read(const char *folder)
{
    STG_AUTO_FREE char *name = record_name();
    STG_AUTO_FREE char *path = stg_format("%s/%s", folder, name);
    return json_load_file(path, 0, NULL);
}

bool cli_record_remove(const char *folder)
{
    struct stg_error ignored;
    STG_AUTO_CLOSE int folder_fd = open_own_folder(folder, &ignored);
    STG_AUTO_FREE char *name = record_name();
    return folder_fd >= 0 && unlinkat(folder_fd, name, 0) == 0;
}
