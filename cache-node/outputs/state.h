/* state.h - a vault's insides. One lock guards all of it, the journals included; it is not held
 * while a blob's bytes are synced. Functions here need the lock unless they say otherwise. */
#pragma once

#include "base/crew.h"
#include "base/threads.h"
#include "base/tree.h"
#include "outputs/file.h"
#include "outputs/policy.h"
#include "outputs/vault.h"
#include "shardstage/system.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/queue.h>

#define STG_DYING_MAX 64

/* A blob is on the list of its state, in its depot. */
enum stg_blob_list {
    STG_WRITING,
    STG_UNSYNCED,
    STG_WAITING, /* for its upload */
    STG_CLEAN,   /* least recently used first */
    STG_BLOB_LISTS,
};

struct stg_blob {
    struct stg_blob_record record; /* as in the journal */
    struct stg_depot *depot;
    enum stg_blob_list list;
    TAILQ_ENTRY(stg_blob) link;
    uint64_t charge_bytes;
    uint64_t unwritten_bytes; /* of the charge, at most */
    uint64_t granted_bytes;
    int64_t waiting_ms; /* since when its writer has lacked room, or 0 */
    bool released;      /* by the view, since it was last opened for writing */
    bool settled;       /* any change since its generation would show in the file's time */
    bool seen_unused;   /* the keeper's last look found no writer */
    bool growing;       /* an arrival is adding to its file */
    bool name_synced;
};

TAILQ_HEAD(stg_blob_queue, stg_blob);

/* The outputs folder of one drive. It and its journal are made when the first blob comes. */
struct stg_depot {
    struct stg_drive *drive;
    int dir_fd;
    struct stg_journal *journal;
    struct stg_blob_queue lists[STG_BLOB_LISTS];
    _Atomic uint64_t dirty_bytes; /* a scrape reads it without the lock */
    _Atomic uint64_t clean_bytes;
    _Atomic uint64_t restoring_bytes;
    uint64_t unwritten_bytes;
    uint64_t reserved_bytes; /* for datasets */
    uint64_t dying_bytes;
    size_t writers;
    bool unsynced; /* the journal, since a change that no caller waits for */
    /* While writers are refused for want of room. */
    uint64_t wanted_bytes;
    int64_t starved_since_ms;
    int64_t refused_ms;
};

struct stg_news {
    struct stg_id id;
    STAILQ_ENTRY(stg_news) link;
};

struct stg_vault {
    pthread_mutex_t lock;
    pthread_mutex_t sync_lock; /* taken before lock */
    struct stg_stores *stores;
    struct stg_depot *depots;
    size_t depot_count;
    void *blobs; /* a tree by id */
    size_t blob_count;
    int64_t share_percent;
    int64_t reserve_percent;
    int64_t wait_ms;
    _Atomic int64_t progress_ms;
    pthread_cond_t room_freed;
    bool stopping;

    void *news_tree;
    STAILQ_HEAD(, stg_news) news;
    size_t news_count;
    bool news_overflowed;
    bool nudged;
    pthread_cond_t news_came;

    /* Files that have lost their names. The keeper closes them, which frees their blocks and can
     * take seconds. */
    int dying_fds[STG_DYING_MAX];
    size_t dying_count;
    struct stg_crew keeper;
    struct stg_crew syncer;

    TAILQ_HEAD(, stg_restore) restores;
    size_t restore_count;
    pthread_cond_t restored; /* a piece, or all */
    struct stg_crew restorers;
};

/* depot.c */
int stg_depot_load(struct stg_vault *vault, struct stg_depot *depot, struct stg_error *err);
int stg_depot_prepare(struct stg_depot *depot, struct stg_error *err);
void stg_depot_close(struct stg_depot *depot);
/* Takes the drive out if a journal call's result says that it is broken. Returns rc. No lock. */
int stg_depot_check(struct stg_depot *depot, int rc, struct stg_error *err);
int stg_depot_sync_journal(struct stg_depot *depot, struct stg_error *err); /* no lock */
/* Syncs a file, and its name if asked. No lock. */
int stg_depot_sync_file(struct stg_depot *depot, int fd, bool name, struct stg_error *err);
/* Returns a descriptor of a new file, whose serial it puts in record. */
int stg_depot_create_file(struct stg_depot *depot, struct stg_blob_record *record,
                          struct stg_error *err);
void stg_depot_remove_file(struct stg_vault *vault, struct stg_depot *depot,
                           const struct stg_blob_record *record);

/* table.c */
struct stg_blob *stg_blob_find(struct stg_vault *vault, const struct stg_id *id);
/* Fails unless the node has it at generation or a later one. */
int stg_blob_require(struct stg_vault *vault, const struct stg_id *id, uint64_t generation,
                     struct stg_blob **out, struct stg_error *err);
/* Takes in a record that the depot's journal has. */
struct stg_blob *stg_blob_add(struct stg_vault *vault, struct stg_depot *depot,
                              const struct stg_blob_record *record);
/* Journals record, and only then makes it the blob's. */
int stg_blob_save(struct stg_vault *vault, struct stg_blob *blob,
                  const struct stg_blob_record *record, const struct stg_blob_label *label,
                  struct stg_error *err);
/* After a change to its record, grant or growing. */
void stg_blob_account(struct stg_vault *vault, struct stg_blob *blob);
void stg_blob_touch(struct stg_blob *blob);
/* Returns a descriptor. If the file has gone, so has the blob, and that is ENOENT. */
int stg_blob_open(struct stg_vault *vault, struct stg_blob *blob, int flags, struct stg_error *err);
struct stg_blob_state stg_blob_state(const struct stg_blob *blob);
void stg_blob_forget(struct stg_vault *vault, struct stg_blob *blob); /* from memory only */
int stg_blob_delete(struct stg_vault *vault, struct stg_blob *blob, struct stg_error *err);

/* room.c */
struct stg_space stg_depot_space(const struct stg_vault *vault, const struct stg_depot *depot);
/* The working drive with the most room for each writer, among those where size fits if any. */
int stg_depot_choose(struct stg_vault *vault, uint64_t size, struct stg_depot **out,
                     struct stg_error *err);
/* Evicts until more_bytes fit, and returns whether they do. */
bool stg_depot_make_room(struct stg_vault *vault, struct stg_depot *depot, uint64_t more_bytes,
                         bool clean);
/* For a file of size whose more_bytes did not fit. Lets go of the lock while it waits for room to
 * come free, and returns 0 to have the caller look again. began_ms is when this call came, and
 * waiting_ms when the writer first found no room, or 0 if that is not known. */
int stg_depot_await_room(struct stg_vault *vault, struct stg_depot *depot, uint64_t size,
                         uint64_t more_bytes, int64_t began_ms, int64_t waiting_ms,
                         struct stg_error *err);
int stg_vault_admit_blob(struct stg_vault *vault, struct stg_error *err);

/* writing.c */
/* Looks at up to `most` blobs that are being written, in turn, and ends the writing of those that
 * have no writer left. */
void stg_depot_watch(struct stg_vault *vault, struct stg_depot *depot, size_t most);
/* Syncs the blob as it is now, and lets go of the lock meanwhile. fd is its file. */
int stg_blob_sync(struct stg_vault *vault, struct stg_blob *blob, int fd, struct stg_error *err);

/* reading.c: stg_vault_open_read, under the lock. */
int stg_blob_open_to_read(struct stg_vault *vault, const struct stg_id *id, uint64_t generation,
                          struct stg_blob_state *out, struct stg_error *err);

/* news.c */
void stg_news_add(struct stg_vault *vault, const struct stg_id *id);
void stg_news_clear(struct stg_vault *vault);
void stg_news_nudge(struct stg_vault *vault);

/* The threads of keeper.c and restore.c, which are given the vault. */
void *stg_vault_keeper_run(void *argument);
void *stg_vault_syncer_run(void *argument);
void *stg_restorer_run(void *argument);
