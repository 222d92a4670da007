/* journal.h - what a drive remembers of its blobs, of name changes and of unfinished uploads.
 *
 * Each change is atomic, and survives the death of the process once the call returns. It survives
 * a power cut, as do all before it, once stg_journal_sync has returned. Only that call may run
 * beside others. Failures are ENOSPC or EIO. */
#pragma once

#include "shardstage/blob.h"

#define STG_JOURNAL_FORMAT 1

struct stg_blob_record {
    struct stg_id id;
    uint64_t serial; /* the second half of its file's name */
    uint64_t generation;
    uint64_t size;
    int64_t mtime_ns; /* the file's too, until it is written again */
    int64_t used_ms;  /* on the wall clock */
    bool published;
    bool synced;
    bool writing;
    bool clean;    /* the store has this generation */
    bool authored; /* its file has been open for writing here */
};

/* The store may hold parts under upload_id. */
struct stg_upload_record {
    const char *token;
    const char *store;
    const char *url;
    const char *upload_id;
};

struct stg_journal;

/* Creates it if need be. EPROTONOSUPPORT, with nothing changed, for a newer format. */
int stg_journal_open(const char *path, struct stg_journal **out, struct stg_error *err);
void stg_journal_close(struct stg_journal *journal); /* accepts NULL */
int stg_journal_sync(struct stg_journal *journal, struct stg_error *err);

/* A blob's first record needs a label; later, NULL keeps the one it has. */
int stg_journal_save(struct stg_journal *journal, const struct stg_blob_record *record,
                     const struct stg_blob_label *label, struct stg_error *err);
int stg_journal_erase(struct stg_journal *journal, const struct stg_id *id, struct stg_error *err);
int stg_journal_label(struct stg_journal *journal, const struct stg_id *id,
                      struct stg_blob_label *out, struct stg_error *err);

/* Least recently used first. visit must not call the journal. */
int stg_journal_scan(struct stg_journal *journal,
                     void (*visit)(void *context, const struct stg_blob_record *record),
                     void *context, struct stg_error *err);

/* Adds one row, however many blobs it concerns. fold applies those rows to the labels; the calls
 * that read or write a label do so first. */
int stg_journal_add_move(struct stg_journal *journal, const struct stg_blob_move *move,
                         struct stg_error *err);
int stg_journal_fold(struct stg_journal *journal, struct stg_error *err);

/* An upload is known by its token and URL. Saving one with no upload_id erases it. */
int stg_journal_save_upload(struct stg_journal *journal, const struct stg_upload_record *upload,
                            struct stg_error *err);
int stg_journal_scan_uploads(struct stg_journal *journal,
                             void (*visit)(void *context, const struct stg_upload_record *upload),
                             void *context, struct stg_error *err);
