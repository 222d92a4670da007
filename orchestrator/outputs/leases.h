/* leases.h - which host may write a file, and which content hosts are reading.
 *
 * A lease is in the catalog, but the time at which it lapses lasts only as long as the process. */
#pragma once

#include "outputs/tree.h"

/* Whether anything may still be writing the inode with this number. */
#define STG_BEING_WRITTEN(ino)                                                                     \
    "(EXISTS (SELECT 1 FROM writes w WHERE w.ino = " ino " AND w.state = 1) OR"                    \
    " EXISTS (SELECT 1 FROM inodes wi JOIN copies wc ON wc.blob = wi.blob"                         \
    " WHERE wi.ino = " ino " AND wc.writing))"

#define STG_READING_MS 6000 /* three heartbeats */
#define STG_TRANSIT_MS 500  /* how long before it arrives a heartbeat may have been made up */

enum stg_lease_state { STG_LEASE_FREE, STG_LEASE_HELD, STG_LEASE_LAPSED };

/* A file's last lease. All is zero if it has had none. */
struct stg_lease {
    enum stg_lease_state state;
    char view[128];
    int64_t tenure;  /* the stamp at which the file passed to that view */
    int64_t changed; /* the stamp of the last change to its content */
    int64_t allowed; /* the size that its writer's quota is charged for */
};

struct stg_lease stg_lease_of(struct stg_outputs *outputs, int64_t ino);

/* Fails with EBUSY while another view has it. */
int stg_lease_grant(struct stg_outputs *outputs, const struct stg_inode *inode, const char *view,
                    struct stg_error *err);
void stg_lease_release(struct stg_outputs *outputs, const struct stg_inode *inode,
                       const char *view);
/* Also gives back a lease that lapsed and that nobody else has had since. */
void stg_lease_renew(struct stg_outputs *outputs, int64_t ino, const char *view);
/* Whether the view that holds the lease says that a program has the file open just now. */
void stg_lease_note_open(struct stg_outputs *outputs, int64_t ino, const char *view, bool open);
/* Of a file that is being written and was last committed at committed_ms: whether some program has
 * kept it open since. If not, it may have been closed, and its view or node be late to say so. */
bool stg_lease_stays_open(struct stg_outputs *outputs, int64_t ino, int64_t committed_ms);
/* Has a view's leases lapse soon, but for those that are then renewed; sooner if it has restarted.
 */
void stg_leases_doubt(struct stg_outputs *outputs, const char *view, int64_t boot);
void stg_leases_extend(struct stg_outputs *outputs); /* all, after a start or a stall */
bool stg_leases_expire(struct stg_outputs *outputs); /* one batch; false if there were none */

/* Keeps a blob for a few seconds though it be replaced. An open only may lead to reading. */
void stg_reading_note(struct stg_outputs *outputs, int64_t blob, bool confirmed);
