#include "upload/directory_steps.h"

#include "directory/files.h"
#include "shardstage/system.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>

/* "MARK ETAG": an attribute outlives a change that someone makes in place. */
#define MARK_ATTRIBUTE "user.shardstage"
#define IMPLIED_ATTRIBUTE "user.shardstage.implied"
#define LINK_BIT S_ISVTX /* means nothing else on a file, and every file system keeps it */
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#define READ_FLAGS (O_RDONLY | O_NONBLOCK | O_NOCTTY | O_NOFOLLOW | O_CLOEXEC)
#define SYNC_BYTES (32 * STG_MIB) /* so that no step takes long while the server is alive */
#define CREATE_ATTEMPTS 5

static int outcome(int result)
{
    return result < 0 ? -errno : 0;
}

static void replace_fd(int *fd, int next)
{
    stg_close_fdp(fd);
    *fd = next < 0 ? -1 : next;
}

void stg_dir_change_clear(struct stg_dir_change *change)
{
    replace_fd(&change->folder_fd, -1);
    replace_fd(&change->found_fd, -1);
    replace_fd(&change->draft_fd, -1);
    void *owned[] = { change->root,  change->path,  change->from,      change->from_etag,
                      change->draft, change->chunk, change->real_root, change->folder };
    for (size_t i = 0; i < STG_COUNT(owned); i++)
        free(owned[i]);
}

/* NULL unless path is below the root, under either of its names. */
static char *below_root(const struct stg_dir_change *change, const char *path)
{
    const char *root = stg_dir_within(change->real_root, path) ? change->real_root : change->root;
    size_t size = strlen(root);
    while (size > 0 && root[size - 1] == '/')
        size--;
    if (!stg_dir_within(root, path) || !path[size])
        return NULL;
    STG_AUTO_FREE char *rest = stg_format("%s/", path + size);
    if (strstr(rest, "//") || strstr(rest, "/./") || strstr(rest, "/../"))
        return NULL;
    return stg_format("%s%s", change->real_root[1] ? change->real_root : "", path + size);
}

static int locate(struct stg_dir_change *change)
{
    if (change->folder)
        return 0;
    change->real_root = realpath(change->root, NULL);
    if (!change->real_root)
        return errno == ENOENT ? -EHOSTUNREACH : -errno;
    change->folder = below_root(change, change->path);
    if (!change->folder)
        return -EXDEV;
    char *slash = strrchr(change->folder, '/');
    *slash = '\0';
    change->name = slash + 1;
    return 0;
}

static int open_folder(const char *path)
{
    return stg_dir_open(*path ? path : "/", O_RDONLY | O_DIRECTORY);
}

/* Only root may give files away, and not on every file system. */
static void inherit(int fd, const struct stat *folder, mode_t mode)
{
    if (geteuid() == 0 && fchown(fd, folder->st_uid, folder->st_gid) < 0)
        mode &= ~(mode_t)S_ISGID;
    (void)fchmod(fd, mode);
}

static int enter_or_make(int parent_fd, const char *name)
{
    struct stat parent, status;
    bool made = mkdirat(parent_fd, name, 0700) == 0;
    int code = made ? EEXIST : errno;
    STG_AUTO_CLOSE int fd = openat(parent_fd, name, FOLDER_FLAGS);
    if (fd < 0 && errno == ENOTDIR && fstatat(parent_fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0)
        return S_ISLNK(status.st_mode) ? -ELOOP : -ENOTDIR;
    if (fd < 0)
        return code == EEXIST ? -errno : -code;
    if (!made)
        return stg_take_fd(&fd);
    if (fstat(parent_fd, &parent) < 0)
        return -errno;
    (void)fsetxattr(fd, IMPLIED_ATTRIBUTE, "", 0, 0);
    inherit(fd, &parent, parent.st_mode & 07777);
    return fsync(parent_fd) < 0 ? -errno : stg_take_fd(&fd);
}

static int make_folders(const char *real_root, const char *path)
{
    int fd = open_folder(path);
    const char *slash = strrchr(path, '/');
    if (fd != -ENOENT || !slash || strlen(path) <= strlen(real_root))
        return fd;
    STG_AUTO_FREE char *parent = stg_format("%.*s", (int)(slash - path), path);
    STG_AUTO_CLOSE int parent_fd = make_folders(real_root, parent);
    return parent_fd < 0 ? parent_fd : enter_or_make(parent_fd, slash + 1);
}

/* Runs act in the file's folder, which the deletion of its last other file may remove meanwhile. */
static int in_folder(struct stg_dir_change *change, stg_dir_step *act)
{
    int rc = -ENOENT;
    for (int attempt = 0; attempt < CREATE_ATTEMPTS && rc == -ENOENT; attempt++) {
        rc = make_folders(change->real_root, change->folder);
        replace_fd(&change->folder_fd, rc);
        if (rc >= 0)
            rc = act(change);
    }
    return rc;
}

static void describe(int fd, const struct stat *status, struct stg_up_found *found)
{
    *found = (struct stg_up_found){ .exists = true, .size = (uint64_t)status->st_size };
    (void)snprintf(found->etag, sizeof found->etag, "%s", stg_dir_etag(status).text);
    char noted[sizeof found->mark.text + sizeof(struct stg_dir_etag)] = "";
    const char *etag =
        fgetxattr(fd, MARK_ATTRIBUTE, noted, sizeof noted - 1) > 0 ? strchr(noted, ' ') : NULL;
    if (etag && strcmp(etag + 1, found->etag) == 0)
        (void)snprintf(found->mark.text, sizeof found->mark.text, "%.*s", (int)(etag - noted),
                       noted);
    if (S_ISREG(status->st_mode) && status->st_mode & LINK_BIT && !found->mark.text[0])
        found->mark = (struct stg_up_mark){ "-link" };
}

int stg_dir_look(struct stg_dir_change *change)
{
    struct stat status;
    change->found = (struct stg_up_found){ 0 };
    int rc = locate(change);
    if (rc < 0)
        return rc;
    rc = open_folder(change->folder);
    replace_fd(&change->folder_fd, rc);
    if (rc >= 0)
        rc = outcome(fstatat(change->folder_fd, change->name, &status, AT_SYMLINK_NOFOLLOW));
    if (rc < 0 || S_ISDIR(status.st_mode))
        return rc == -ENOENT || rc == -ENOTDIR ? 0 : rc;
    replace_fd(&change->found_fd,
               S_ISREG(status.st_mode) ? openat(change->folder_fd, change->name, READ_FLAGS) : -1);
    /* Opening makes NFS ask the server. */
    if (change->found_fd >= 0 && fstat(change->found_fd, &status) < 0)
        return -errno;
    describe(change->found_fd, &status, &change->found);
    return 0;
}

int stg_dir_compare(struct stg_dir_change *change)
{
    STG_AUTO_FREE uint8_t *theirs = stg_resize(NULL, change->chunk_size + 1, 1);
    change->same = stg_pread_all(change->found_fd, theirs, change->chunk_size, change->offset) ==
                       (ssize_t)change->chunk_size &&
                   memcmp(theirs, change->chunk, change->chunk_size) == 0;
    return 0;
}

static int unlink_draft(struct stg_dir_change *change)
{
    replace_fd(&change->draft_fd, -1);
    return unlinkat(change->folder_fd, change->draft, 0) < 0 && errno != ENOENT ? -errno : 0;
}

static int link_draft(struct stg_dir_change *change)
{
    struct stat status;
    STG_AUTO_FREE char *from = below_root(change, change->from);
    char *slash = from ? strrchr(from, '/') : NULL;
    if (!slash)
        return -EXDEV;
    *slash = '\0';
    STG_AUTO_CLOSE int from_fd = open_folder(from);
    int rc = unlink_draft(change);
    if (rc < 0 || from_fd < 0 ||
        linkat(from_fd, slash + 1, change->folder_fd, change->draft, 0) < 0)
        return rc;
    change->draft_fd = openat(change->folder_fd, change->draft, READ_FLAGS);
    change->linked = change->draft_fd >= 0 && fstat(change->draft_fd, &status) == 0 &&
                     S_ISREG(status.st_mode) &&
                     strcmp(stg_dir_etag(&status).text, change->from_etag) == 0;
    return change->linked ? 0 : unlink_draft(change);
}

int stg_dir_link(struct stg_dir_change *change)
{
    return in_folder(change, link_draft);
}

static int create_draft(struct stg_dir_change *change)
{
    struct stat folder;
    int rc = unlink_draft(change);
    if (rc < 0)
        return rc;
    change->draft_fd =
        openat(change->folder_fd, change->draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (change->draft_fd < 0 || fstat(change->folder_fd, &folder) < 0)
        return -errno;
    /* Where anybody may make files, as in /tmp, not anybody may change them. */
    mode_t mode = folder.st_mode & (folder.st_mode & S_ISVTX ? 0644 : 0666);
    inherit(change->draft_fd, &folder, mode | (stg_up_mark_is_link(&change->mark) ? LINK_BIT : 0));
    return 0;
}

int stg_dir_create(struct stg_dir_change *change)
{
    return in_folder(change, create_draft);
}

int stg_dir_write(struct stg_dir_change *change)
{
    int rc = stg_pwrite_all(change->draft_fd, change->chunk, change->chunk_size, change->offset);
    uint64_t end = change->offset + change->chunk_size;
    if (rc < 0 || end / SYNC_BYTES == change->offset / SYNC_BYTES)
        return rc;
    rc = outcome(fdatasync(change->draft_fd));
    (void)posix_fadvise(change->draft_fd, 0, 0, POSIX_FADV_DONTNEED);
    return rc;
}

int stg_dir_seal(struct stg_dir_change *change)
{
    struct stat status;
    if (fstat(change->draft_fd, &status) < 0)
        return -errno;
    STG_AUTO_FREE char *noted = stg_format("%s %s", change->mark.text, stg_dir_etag(&status).text);
    (void)fsetxattr(change->draft_fd, MARK_ATTRIBUTE, noted, strlen(noted), 0);
    return outcome(fsync(change->draft_fd));
}

static int rename_draft(const struct stg_dir_change *change)
{
    int fd = change->folder_fd;
    if (!change->found.exists) {
        (void)unlinkat(fd, change->name, AT_REMOVEDIR); /* an empty folder gives way */
        int rc = outcome(renameat2(fd, change->draft, fd, change->name, RENAME_NOREPLACE));
        if (rc != -EINVAL && rc != -ENOSYS) /* NFS has no such flag */
            return rc;
    }
    return outcome(renameat(fd, change->draft, fd, change->name));
}

int stg_dir_commit(struct stg_dir_change *change)
{
    struct stat status;
    int rc = rename_draft(change);
    if (rc == -EEXIST && fstatat(change->folder_fd, change->name, &status, 0) == 0 &&
        S_ISDIR(status.st_mode))
        return -EISDIR;
    if (rc < 0 || fstat(change->draft_fd, &status) < 0)
        return rc < 0 ? rc : -errno;
    describe(-1, &status, &change->found);
    /* Renaming one link of a file over another leaves both. */
    rc = unlink_draft(change);
    return rc < 0 ? rc : outcome(fsync(change->folder_fd));
}

/* From the file's folder upwards, while they are empty and only implied. */
static void prune(const struct stg_dir_change *change)
{
    STG_AUTO_FREE char *path = stg_copy(change->folder);
    for (char *slash; strlen(path) > strlen(change->real_root) && (slash = strrchr(path, '/'));) {
        STG_AUTO_CLOSE int fd = open_folder(path);
        *slash = '\0';
        STG_AUTO_CLOSE int parent_fd = open_folder(path);
        if (fgetxattr(fd, IMPLIED_ATTRIBUTE, NULL, 0) < 0 ||
            unlinkat(parent_fd, slash + 1, AT_REMOVEDIR) < 0)
            return;
        (void)fsync(parent_fd);
    }
}

static int sync_and_prune(const struct stg_dir_change *change)
{
    int rc = outcome(fsync(change->folder_fd));
    prune(change);
    return rc;
}

int stg_dir_drop_draft(struct stg_dir_change *change)
{
    if (change->folder_fd < 0)
        return 0;
    int rc = unlink_draft(change);
    return rc < 0 ? rc : sync_and_prune(change);
}

int stg_dir_remove(struct stg_dir_change *change)
{
    replace_fd(&change->found_fd, -1); /* NFS would keep an open file under another name */
    if (unlinkat(change->folder_fd, change->name, 0) < 0 && errno != ENOENT)
        return -errno;
    return sync_and_prune(change);
}

static int make_named_folder(struct stg_dir_change *change)
{
    STG_AUTO_CLOSE int fd = enter_or_make(change->folder_fd, change->name);
    if (fd < 0)
        return fd;
    (void)fremovexattr(fd, IMPLIED_ATTRIBUTE);
    return outcome(fsync(fd));
}

int stg_dir_make_folder(struct stg_dir_change *change)
{
    return in_folder(change, make_named_folder);
}

int stg_dir_remove_folder(struct stg_dir_change *change)
{
    if (change->folder_fd < 0)
        return 0;
    if (unlinkat(change->folder_fd, change->name, AT_REMOVEDIR) == 0)
        return sync_and_prune(change);
    if (errno != ENOTEMPTY && errno != EEXIST)
        return errno == ENOENT || errno == ENOTDIR ? 0 : -errno;
    STG_AUTO_CLOSE int fd = openat(change->folder_fd, change->name, FOLDER_FLAGS);
    (void)fsetxattr(fd, IMPLIED_ATTRIBUTE, "", 0, 0);
    return 0;
}
