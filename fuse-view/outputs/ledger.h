/* ledger.h - all that the kernel knows of outputs: node ids, open files and handles.
 *
 * Like table.h it is one sparse memfd with indexes in place of pointers, so that another process
 * can map it and carry on. Records never move. The ledger has no lock: its users share one. */
#pragma once

#include "outputs/attr.h"
#include "outputs/authors.h"

#include <limits.h>

#define STG_INODES_MAX (UINT32_C(1) << 24)
#define STG_FILES_MAX (UINT32_C(1) << 18)
#define STG_OUTPUT_HANDLES_MAX (UINT32_C(1) << 20)
#define STG_COPIES_MAX 2

/* Every record starts with one. */
struct stg_record {
    uint64_t id;   /* what the kernel is given: never reused, and 0 while the record is free */
    uint32_t next; /* the ledger's own */
};

/* A node id. It lives while the kernel has looked it up, or it has a file. */
struct stg_inode {
    struct stg_record record;
    uint64_t output;
    uint64_t lookups;
    uint64_t file; /* its id, or 0 */
    /* Another host replaced the content that is open under this id, so lookups get a new one. */
    bool retired;
    struct stg_attr attr;     /* as last heard */
    int64_t heard_ms;         /* when that was asked for */
    struct stg_content paged; /* what the kernel's page cache holds */
};

enum stg_home {
    STG_HOME_NONE,   /* not open */
    STG_HOME_REMOTE, /* read over the network; also an empty file with no blob */
    STG_HOME_NODE,   /* a blob of this host's node */
    STG_HOME_SPOOL,
};

/* Another node's copy of a file that is being written, whose first same_bytes are still right. */
struct stg_copy {
    char node[STG_NAME_MAX + 1];
    uint64_t generation;
    uint64_t same_bytes;
};

/* What this host last published of a file, for the orchestrator to hear. */
struct stg_commit {
    uint64_t request; /* the kernel's number for the call behind it; 0 once it has been heard */
    struct stg_content content;
    bool on_node; /* of this host */
    bool synced;
    bool release;
};

/* What the handles of one node id share. It lives until the last is closed and the commit made. */
struct stg_file {
    struct stg_record record;
    uint64_t inode;
    uint32_t opens;
    uint32_t writers; /* of those */
    uint32_t paging;  /* of those, the ones that use the page cache */
    enum stg_home home;
    /* The supervisor was sent its descriptor to read, and that to write. If not, what it has under
     * that key is an earlier file's. */
    bool kept[2];
    int32_t backing_id;         /* 0 without passthrough */
    struct stg_content content; /* its size follows every write */
    struct stg_blob_label label;
    uint64_t move_token; /* of the last rename that moved the label, in case it is resent */

    bool leased;     /* this host is its writer, and the fields below count */
    bool draft;      /* the blob has never been published */
    bool changed;    /* since it was last published */
    bool publishing; /* changes that `changed` no longer shows may not have got there */
    bool mapped;     /* it may be changed unseen, through the backing file */
    uint32_t copies_wanted;
    uint64_t leave_request; /* the kernel's number for the call that ended the last writer */
    uint64_t granted_bytes; /* the size that the node has room for */
    uint64_t allowed_bytes; /* the size that the quota admits */
    int64_t mtime_ns;
    int64_t stamped_ns;      /* when mtime_ns was set */
    uint64_t append_request; /* the last append and where it went, in case it is resent */
    uint64_t append_offset;
    struct stg_copy copies[STG_COPIES_MAX];
    struct stg_commit commit;
};

struct stg_handle {
    struct stg_record record;
    uint64_t request; /* that opened it */
    uint64_t file;    /* 0 for a folder */
    struct stg_authors authors;
    bool writes;
    bool pages;
    /* A folder's listing goes on with the entry at `position`, which follows the name `after`. */
    uint64_t position;
    char after[NAME_MAX + 1];
};

enum stg_kind { STG_INODES, STG_FILES, STG_HANDLES, STG_KINDS };

struct stg_ledger;

int stg_ledger_new(struct stg_ledger **out, struct stg_error *err);
/* Maps the ledger behind fd, which it borrows only during the call. */
int stg_ledger_attach(int fd, struct stg_ledger **out, struct stg_error *err);
void stg_ledger_free(struct stg_ledger *ledger); /* accepts NULL */
int stg_ledger_fd(const struct stg_ledger *ledger);

/* Rebuilds the ledger's own chains, which a killed process may have left broken. */
void stg_ledger_mend(struct stg_ledger *ledger);

/* Random, and the same for as long as the mount lasts. */
uint64_t stg_ledger_identity(const struct stg_ledger *ledger);

/* A zeroed file or handle with a new id, or NULL if there are too many. */
void *stg_ledger_add(struct stg_ledger *ledger, enum stg_kind kind);
void *stg_ledger_find(struct stg_ledger *ledger, enum stg_kind kind, uint64_t id); /* or NULL */
void stg_ledger_remove(struct stg_ledger *ledger, enum stg_kind kind, void *record);
/* The record that follows `after`, or the first for NULL. after may have been removed. */
void *stg_ledger_next(struct stg_ledger *ledger, enum stg_kind kind, const void *after);

/* Below the limit for its kind, and unique among the live records. */
uint32_t stg_ledger_index(uint64_t id);

/* The node id of that inode which is not retired. With add it is made if need be. May be NULL. */
struct stg_inode *stg_ledger_inode(struct stg_ledger *ledger, uint64_t output, uint64_t ino,
                                   bool add);
