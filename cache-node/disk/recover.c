/* Making a drive's files agree with its index, after a crash or changes from outside. */
#include "disk/files.h"
#include "shardstage/log.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#define BATCH 1024

STG_DEFINE_AUTO(DIR *, closedir)

/* Whether the record has a file of its size, which is renamed if it has the other name. */
static int settle_file(struct stg_drive *drive, const struct stg_record *record)
{
    enum stg_file_kind right = stg_file_kind_of(record);
    enum stg_file_kind other = right == STG_FILE_WHOLE ? STG_FILE_PART : STG_FILE_WHOLE;
    struct stg_file_name name = stg_file_name(&record->id, right);
    struct stat status;
    int rc = fstatat(drive->dir_fd, name.text, &status, AT_SYMLINK_NOFOLLOW) < 0 ? -errno : 0;
    if (rc == -ENOENT && (rc = stg_file_rename(drive, &record->id, other, right)) == 0)
        rc = fstatat(drive->dir_fd, name.text, &status, AT_SYMLINK_NOFOLLOW) < 0 ? -errno : 0;
    if (rc < 0)
        return rc == -ENOENT ? 0 : rc;
    if (!S_ISREG(status.st_mode) || (uint64_t)status.st_size != record->size)
        return 0;
    bool writable = status.st_mode & S_IWUSR;
    if (writable == (right == STG_FILE_WHOLE))
        rc = stg_file_rename(drive, &record->id, right, right);
    return rc < 0 ? rc : 1;
}

static int settle_batch(struct stg_drive *drive, const struct stg_record *records, int count,
                        struct stg_error *err)
{
    struct stg_id lost[BATCH];
    size_t lost_count = 0;
    for (int i = 0; i < count; i++) {
        int rc = settle_file(drive, &records[i]);
        if (rc < 0)
            return stg_drive_blame(drive, -rc, "examine a file", err);
        if (rc == 0)
            lost[lost_count++] = records[i].id;
    }
    if (lost_count == 0)
        return 0;
    stg_log(STG_LOG_WARNING, "cache %s: %zu files are missing or have the wrong size", drive->path,
            lost_count);
    /* On a full disk the records stay, and are noticed again when their files are opened. */
    int rc = stg_drive_drop(drive, lost, lost_count, err);
    return rc == -ENOSPC ? 0 : rc;
}

static int settle_records(struct stg_drive *drive, struct stg_error *err)
{
    STG_AUTO_FREE struct stg_record *records = stg_alloc(BATCH, sizeof *records);
    struct stg_id last;
    for (const struct stg_id *after = NULL;; after = &last) {
        int count = stg_index_scan(drive->index, after, records, BATCH, err);
        if (count <= 0)
            return count;
        if (settle_batch(drive, records, count, err) < 0)
            return -err->code;
        last = records[count - 1].id;
    }
}

/* Removes the files of one folder that have our kind of name and that no record stands for. */
static int sweep_folder(struct stg_drive *drive, uint8_t first_byte, struct stg_error *err)
{
    struct stg_id id = { { first_byte } };
    STG_AUTO_FREE char *path = stg_format("%s/%s", drive->path, stg_file_folder(&id).text);
    STG_AUTO(closedirp) DIR *folder = opendir(path);
    if (!folder)
        return errno == ENOENT ? 0 : stg_drive_blame(drive, errno, "list files", err);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        enum stg_file_kind kind;
        struct stg_record record;
        if (!stg_file_parse(entry->d_name, &id, &kind))
            continue;
        int rc = stg_index_find(drive->index, &id, &record, err);
        if (rc < 0)
            return rc;
        if (rc == 0 || kind != stg_file_kind_of(&record))
            stg_file_remove(drive, &id, kind);
    }
    return 0;
}

int stg_drive_recover(struct stg_drive *drive, struct stg_error *err)
{
    if (mkdirat(drive->dir_fd, STG_OBJECTS_FOLDER, 0700) == 0 && fsync(drive->dir_fd) < 0)
        return stg_drive_blame(drive, errno, "sync a folder", err);
    int rc = settle_records(drive, err);
    for (int byte = 0; rc == 0 && byte <= UINT8_MAX; byte++)
        rc = sweep_folder(drive, byte, err);
    return rc;
}
