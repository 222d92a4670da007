/* A drive's outputs folder: its files, and making them agree with its journal after a crash. */
#include "disk/files.h"
#include "outputs/state.h"
#include "shardstage/log.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/stat.h>

#define FOLDER "outputs"
#define JOURNAL "journal.db"

STG_DEFINE_AUTO(DIR *, closedir)

int stg_depot_check(struct stg_depot *depot, int rc, struct stg_error *err)
{
    if (rc == -ENOSPC)
        return stg_drive_blame(depot->drive, ENOSPC, "update the journal of outputs", err);
    return rc == -EIO ? stg_drive_fail(depot->drive, err) : rc;
}

int stg_depot_sync_journal(struct stg_depot *depot, struct stg_error *err)
{
    return stg_depot_check(depot, stg_journal_sync(depot->journal, err), err);
}

int stg_depot_sync_file(struct stg_depot *depot, int fd, bool name, struct stg_error *err)
{
    if (fsync(fd) < 0 || (name && fsync(depot->dir_fd) < 0))
        return stg_drive_blame(depot->drive, errno, "sync an output's file", err);
    return 0;
}

int stg_depot_create_file(struct stg_depot *depot, struct stg_blob_record *record,
                          struct stg_error *err)
{
    stg_random(&record->serial, sizeof record->serial);
    int fd = openat(depot->dir_fd, stg_blob_name(record).text,
                    O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd < 0 ? stg_drive_blame(depot->drive, errno, "create an output's file", err) : fd;
}

void stg_depot_remove_file(struct stg_vault *vault, struct stg_depot *depot,
                           const struct stg_blob_record *record)
{
    struct stg_blob_name name = stg_blob_name(record);
    bool later = record->size >= (1 << 20) && vault->dying_count < STG_DYING_MAX;
    int fd = later ? openat(depot->dir_fd, name.text, O_PATH | O_CLOEXEC) : -1;
    unlinkat(depot->dir_fd, name.text, 0); /* or else the next start removes it */
    if (fd < 0)
        return;
    vault->dying_fds[vault->dying_count++] = fd;
    depot->dying_bytes += record->size;
    stg_crew_call(&vault->keeper);
}

static int open_folder(struct stg_depot *depot)
{
    if (depot->dir_fd < 0)
        depot->dir_fd = openat(depot->drive->dir_fd, FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return depot->dir_fd;
}

static int open_journal(struct stg_depot *depot, struct stg_error *err)
{
    STG_AUTO_FREE char *path = stg_format("%s/" FOLDER "/" JOURNAL, depot->drive->path);
    return stg_depot_check(depot, stg_journal_open(path, &depot->journal, err), err);
}

int stg_depot_prepare(struct stg_depot *depot, struct stg_error *err)
{
    struct stg_drive *drive = depot->drive;
    if (depot->journal)
        return 0;
    if ((mkdirat(drive->dir_fd, FOLDER, 0700) < 0 && errno != EEXIST) || open_folder(depot) < 0 ||
        fsync(drive->dir_fd) < 0)
        return stg_drive_blame(drive, errno, "make the folder for outputs", err);
    int rc = open_journal(depot, err);
    return rc < 0 ? rc : stg_depot_sync_file(depot, depot->dir_fd, false, err);
}

void stg_depot_close(struct stg_depot *depot)
{
    stg_journal_close(depot->journal);
    stg_close_fdp(&depot->dir_fd);
}

/* Keeps what may be the only copy of something, under a name that the node never touches. */
static void set_aside(struct stg_depot *depot, const char *name)
{
    STG_AUTO_FREE char *orphan = stg_format("%s.orphan", name);
    renameat(depot->dir_fd, name, depot->dir_fd, orphan);
    stg_log(STG_LOG_WARNING, "%s/" FOLDER "/%s has no record that fits it, and is set aside",
            depot->drive->path, orphan);
}

enum verdict { SOUND, WRITTEN, OVERGROWN, USELESS };

static enum verdict judge(const struct stg_blob_record *record, uint64_t size, int64_t mtime_ns)
{
    if (record->writing || (size == record->size && mtime_ns == record->mtime_ns))
        return SOUND;
    if (!record->authored)
        return size >= record->size ? OVERGROWN : USELESS;
    /* Opening a clean blob for writing is synced, so this was no writer's doing. */
    return record->clean ? USELESS : WRITTEN;
}

static int settle(struct stg_vault *vault, struct stg_blob *blob, struct stg_error *err)
{
    struct stg_depot *depot = blob->depot;
    struct stg_blob_record record = blob->record;
    uint64_t size = 0;
    int64_t mtime_ns = 0;
    STG_AUTO_CLOSE int fd = stg_blob_open(vault, blob, O_RDWR, err);
    if (fd < 0)
        return fd == -ENOENT ? 0 : fd;
    int rc = stg_blob_measure(fd, &size, &mtime_ns);
    enum verdict verdict = judge(&record, size, mtime_ns);
    if (rc == 0 && verdict == OVERGROWN) /* a push that was adding to it never ended */
        rc =
            ftruncate(fd, (off_t)record.size) < 0 ? -errno : stg_blob_set_time(fd, record.mtime_ns);
    if (rc < 0)
        return stg_drive_blame(depot->drive, -rc, "examine an output's file", err);
    if (verdict == USELESS) {
        if (!record.clean)
            set_aside(depot, stg_blob_name(&record).text);
        return stg_blob_delete(vault, blob, err);
    }
    blob->record.writing |= verdict == WRITTEN;
    blob->granted_bytes = blob->record.writing ? size : 0;
    stg_blob_account(vault, blob);
    blob->seen_unused = true; /* so that the first look finds out a writer that has gone */
    return 0;
}

struct loading {
    struct stg_blob_record *records;
    size_t count;
};

static void collect(void *context, const struct stg_blob_record *record)
{
    struct loading *loading = context;
    if (loading->count % 4096 == 0)
        loading->records = stg_resize(loading->records, loading->count + 4096, sizeof *record);
    loading->records[loading->count++] = *record;
}

/* A blob that came again while its drive was out is on two. The later generation stays. */
static int take_in(struct stg_vault *vault, struct stg_depot *depot,
                   const struct stg_blob_record *record, struct stg_error *err)
{
    struct stg_blob *twin = stg_blob_find(vault, &record->id);
    if (twin && twin->record.generation >= record->generation)
        return stg_depot_check(depot, stg_journal_erase(depot->journal, &record->id, err), err);
    if (twin && stg_blob_delete(vault, twin, err) < 0)
        return -err->code;
    return settle(vault, stg_blob_add(vault, depot, record), err);
}

static int load_records(struct stg_vault *vault, struct stg_depot *depot, struct stg_error *err)
{
    struct loading loading = { 0 };
    int rc = stg_depot_check(depot, stg_journal_scan(depot->journal, collect, &loading, err), err);
    for (size_t i = 0; rc == 0 && i < loading.count; i++) {
        rc = take_in(vault, depot, &loading.records[i], err);
        rc = rc == -ENOSPC ? 0 : rc; /* a record that could not be erased */
    }
    free(loading.records);
    return rc;
}

/* A file with no record was never acknowledged, unless the whole journal has gone. */
static int sweep(struct stg_vault *vault, struct stg_depot *depot, struct stg_error *err)
{
    STG_AUTO_FREE char *path = stg_format("%s/" FOLDER, depot->drive->path);
    STG_AUTO(closedirp) DIR *folder = opendir(path);
    if (!folder)
        return stg_drive_blame(depot->drive, errno, "list outputs' files", err);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct stg_id id;
        uint64_t serial;
        if (!stg_blob_name_parse(entry->d_name, &id, &serial))
            continue;
        const struct stg_blob *blob = stg_blob_find(vault, &id);
        if (!depot->journal)
            set_aside(depot, entry->d_name);
        else if (!blob || blob->depot != depot || blob->record.serial != serial)
            unlinkat(depot->dir_fd, entry->d_name, 0);
    }
    return 0;
}

int stg_depot_load(struct stg_vault *vault, struct stg_depot *depot, struct stg_error *err)
{
    if (depot->drive->failed)
        return 0;
    if (open_folder(depot) < 0)
        return errno == ENOENT ? 0 : stg_drive_blame(depot->drive, errno, "open outputs", err);
    struct stat status;
    bool lost = fstatat(depot->dir_fd, JOURNAL, &status, 0) < 0 ? errno == ENOENT : !status.st_size;
    if (!lost && (open_journal(depot, err) < 0 || load_records(vault, depot, err) < 0))
        return stg_depot_check(depot, err->code == EPROTONOSUPPORT ? -EPROTONOSUPPORT : -EIO, err);
    return sweep(vault, depot, err);
}
