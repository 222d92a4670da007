/* power_cut.h - adds syncs and allocations to faults.h, and a model of what is durable in a folder.
 *
 * A file's bytes are durable as they were when it was last synced, and a folder's names as they
 * were when it was. That is all that POSIX promises, and less than ext4 gives. A cut is a copy of
 * the folder in which some of the rest is lost. No sync reaches the real disk. Thread-safe. */
#pragma once

#include "faults.h"
#include "shardstage/scope.h"
#include "shardstage/system.h"
#include "shardstage/threads.h"

#include <dirent.h>
#include <fcntl.h>
#include <isa-l/crc64.h>
#include <sqlite3.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define POWER_PAGE 4096
#define POWER_INODES_MAX 1024
#define POWER_NAMES_MAX 64 /* in one folder */
#define POWER_CUTS_MAX 8192

/* What survives of what was not synced. */
enum power_loss { KEEPS_NOTHING, KEEPS_NAMES, KEEPS_SOME_PAGES, POWER_LOSSES };

struct power_contents {
    char *bytes;
    size_t size;
    size_t name_count;
    char *names[POWER_NAMES_MAX];
    struct power_inode *children[POWER_NAMES_MAX];
};

struct power_inode {
    int fd; /* O_PATH: it keeps the number from being used again, and SQLite's locks in place */
    struct stat status;
    struct power_contents durable;
};

struct power_cut {
    uint64_t digest;
    size_t steps_done;
    enum power_loss loss;
};

static struct {
    pthread_mutex_t lock;
    struct power_inode inodes[POWER_INODES_MAX]; /* the first is the folder */
    size_t inode_count;
    char *cuts_folder;
    struct power_cut cuts[POWER_CUTS_MAX];
    size_t cut_count;
    _Atomic bool cutting;      /* before every change */
    _Atomic size_t steps_done; /* the test's own count, which each cut remembers */
} power = { .lock = PTHREAD_MUTEX_INITIALIZER };

/* NULL if it has just been deleted. */
static inline struct power_inode *power_inode_at(int dir_fd, const char *name)
{
    STG_AUTO_CLOSE int fd = openat(dir_fd, name, O_PATH | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return NULL;
    struct power_inode *inode = power.inodes;
    while (inode < power.inodes + power.inode_count && inode->status.st_ino != status.st_ino)
        inode++;
    if (inode == power.inodes + POWER_INODES_MAX)
        abort();
    if (inode == power.inodes + power.inode_count)
        power.inodes[power.inode_count++] = (struct power_inode){ .fd = stg_take_fd(&fd) };
    inode->status = status;
    return inode;
}

static inline void power_clear(struct power_contents *contents)
{
    free(contents->bytes);
    for (size_t i = 0; i < contents->name_count; i++)
        free(contents->names[i]);
    *contents = (struct power_contents){ 0 };
}

static inline void power_read(const struct power_inode *inode, struct power_contents *out)
{
    STG_AUTO_FREE char *path = stg_format("/proc/self/fd/%d", inode->fd);
    struct stg_error err;
    power_clear(out);
    if (!S_ISDIR(inode->status.st_mode)) {
        if (stg_read_file(path, 1 << 30, &out->bytes, &out->size, &err) < 0)
            abort();
        return;
    }
    DIR *folder = opendir(path);
    if (!folder)
        abort();
    for (const struct dirent *entry; (entry = readdir(folder));) {
        /* SQLite never syncs its shared memory, and never trusts what it finds there. */
        bool counts = entry->d_name[0] != '.' && !strstr(entry->d_name, "-shm");
        struct power_inode *child = counts ? power_inode_at(inode->fd, entry->d_name) : NULL;
        if (out->name_count == POWER_NAMES_MAX)
            abort();
        if (child) {
            out->children[out->name_count] = child;
            out->names[out->name_count++] = stg_copy(entry->d_name);
        }
    }
    closedir(folder);
}

static inline void power_note_sync(int fd)
{
    STG_HOLD(&power.lock);
    STG_AUTO_FREE char *path = stg_format("/proc/self/fd/%d", fd);
    struct power_inode *inode = power.inode_count ? power_inode_at(AT_FDCWD, path) : NULL;
    if (inode)
        power_read(inode, &inode->durable);
}

static inline void power_lose_pages(struct power_contents *now, const struct power_contents *old)
{
    for (size_t at = 0; at < now->size; at += POWER_PAGE) {
        size_t length = STG_MIN(now->size - at, POWER_PAGE);
        if (crc64_ecma_refl(at, (uint8_t *)now->bytes + at, length) % 3 != 0)
            continue;
        memset(now->bytes + at, 0, length);
        if (at < old->size)
            memcpy(now->bytes + at, old->bytes + at, STG_MIN(old->size - at, length));
    }
}

/* Adds what survives of inode to the digest, and writes it to path unless that is NULL. */
static inline void power_survive(const struct power_inode *inode, const char *path,
                                 struct power_cut *cut)
{
    STG_AUTO(power_clear) struct power_contents now = { 0 };
    bool is_folder = S_ISDIR(inode->status.st_mode);
    bool is_current = is_folder ? cut->loss != KEEPS_NOTHING : cut->loss == KEEPS_SOME_PAGES;
    if (is_current)
        power_read(inode, &now);
    power_lose_pages(&now, &inode->durable);
    const struct power_contents *left = is_current ? &now : &inode->durable;
    cut->digest = crc64_ecma_refl(cut->digest + 1, (uint8_t *)left->bytes, left->size);
    if (path && is_folder)
        mkdir(path, 0700);
    STG_AUTO_CLOSE int fd =
        path && !is_folder ? open(path, O_WRONLY | O_CREAT, inode->status.st_mode & 0777) : -1;
    if (fd >= 0 && stg_write_all(fd, left->bytes, left->size) < 0)
        abort();
    for (size_t i = 0; i < left->name_count; i++) {
        const char *name = left->names[i];
        STG_AUTO_FREE char *child = path ? stg_format("%s/%s", path, name) : NULL;
        cut->digest = crc64_ecma_refl(cut->digest, (const uint8_t *)name, strlen(name));
        power_survive(left->children[i], child, cut);
    }
}

/* For the caller to free. */
static inline char *power_cut_path(size_t index)
{
    return stg_format("%s/%zu", power.cuts_folder, index);
}

/* Makes a cut, unless one just like it exists. */
static inline void power_cut(enum power_loss loss)
{
    STG_HOLD(&power.lock);
    struct power_cut cut = { .steps_done = power.steps_done, .loss = loss };
    power_survive(power.inodes, NULL, &cut);
    for (size_t i = 0; i < power.cut_count; i++)
        if (power.cuts[i].digest == cut.digest && power.cuts[i].steps_done == cut.steps_done)
            return;
    if (power.cut_count == POWER_CUTS_MAX)
        abort();
    STG_AUTO_FREE char *path = power_cut_path(power.cut_count);
    power.cuts[power.cut_count++] = cut;
    power_survive(power.inodes, path, &cut);
}

static inline void power_consider_cut(void)
{
    for (enum power_loss loss = 0; power.cutting && loss < POWER_LOSSES; loss++)
        power_cut(loss);
}

/* Takes all that folder now holds as durable. Cuts go into cuts_folder, which must not have any. */
static inline void power_watch(const char *folder, const char *cuts_folder)
{
    STG_HOLD(&power.lock);
    mkdir(cuts_folder, 0700);
    free(power.cuts_folder);
    power.cuts_folder = stg_copy(cuts_folder);
    power.cut_count = 0;
    power.steps_done = 0;
    power_inode_at(AT_FDCWD, folder);
    for (size_t i = 0; i < power.inode_count; i++) /* reading a folder adds its children */
        power_read(&power.inodes[i], &power.inodes[i].durable);
}

/* The cuts stay. */
static inline void power_unwatch(void)
{
    power.cutting = false;
    STG_HOLD(&power.lock);
    for (; power.inode_count > 0; power.inode_count--) {
        close(power.inodes[power.inode_count - 1].fd);
        power_clear(&power.inodes[power.inode_count - 1].durable);
    }
}

static _Atomic unsigned data_syncs;

/* NOLINTBEGIN(misc-definitions-in-headers) */
int rename(const char *from, const char *to)
{
    return renameat(AT_FDCWD, from, AT_FDCWD, to);
}

int unlink(const char *name)
{
    return unlinkat(AT_FDCWD, name, 0);
}

int fsync(int fd)
{
    if (strikes())
        return -1;
    power_note_sync(fd);
    return 0;
}

int fdatasync(int fd)
{
    data_syncs += (fcntl(fd, F_GETFL) & O_ACCMODE) == O_WRONLY; /* SQLite's are O_RDWR */
    return fsync(fd);
}

/* NOLINTEND(misc-definitions-in-headers) */

static sqlite3_mem_methods real_memory;

static inline void *faulty_malloc(int size)
{
    return fault == ENOMEM && counts_down() ? NULL : real_memory.xMalloc(size);
}

static inline void *faulty_realloc(void *memory, int size)
{
    return fault == ENOMEM && counts_down() ? NULL : real_memory.xRealloc(memory, size);
}

/* Our own allocations abort when they fail, which is a kill. */
__attribute__((constructor)) static void take_over(void)
{
    before_change = power_consider_cut;
    sqlite3_config(SQLITE_CONFIG_GETMALLOC, &real_memory);
    sqlite3_mem_methods faulty = real_memory;
    faulty.xMalloc = faulty_malloc;
    faulty.xRealloc = faulty_realloc;
    sqlite3_config(SQLITE_CONFIG_MALLOC, &faulty);
}
