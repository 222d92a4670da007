#include "outputs/leases.h"

#include "outputs/blobs.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define DOUBT_MS 5000 /* a heartbeat may have been made up just before an open */

struct stg_lease stg_lease_of(struct stg_outputs *outputs, int64_t ino)
{
    struct stg_lease lease = { 0 };
    STG_EACH_ROW (outputs->db,
                  "SELECT state, view, tenure, changed, allowed FROM writes WHERE ino = ?", ino) {
        lease.state = stg_row_int(&row, 0);
        snprintf(lease.view, sizeof lease.view, "%s", stg_row_text(&row, 1));
        lease.tenure = stg_row_int(&row, 2);
        lease.changed = stg_row_int(&row, 3);
        lease.allowed = stg_row_int(&row, 4);
    }
    return lease;
}

static void set_deadline(struct stg_outputs *outputs, int64_t ino, const char *view)
{
    stg_db_run(outputs->db,
               "INSERT INTO deadlines (ino, view, until) VALUES (?1, ?2, ?3)"
               " ON CONFLICT DO UPDATE SET view = ?2, until = ?3",
               ino, view, outputs->now_ms + outputs->lease_ms);
}

int stg_lease_grant(struct stg_outputs *outputs, const struct stg_inode *inode, const char *view,
                    struct stg_error *err)
{
    struct stg_lease lease = stg_lease_of(outputs, inode->ino);
    bool same = strcmp(lease.view, view) == 0;
    if (lease.state == STG_LEASE_HELD && !same)
        return stg_fail(err, EBUSY, "close it there first", "the file is being written on %s",
                        lease.view);
    if (lease.state != STG_LEASE_HELD)
        stg_db_run(
            outputs->db,
            "INSERT INTO writes (ino, output, view, state, tenure) VALUES (?1, ?2, ?3, ?4, ?5)"
            " ON CONFLICT DO UPDATE SET view = ?3, state = ?4, tenure = ?5, allowed = 0,"
            " timed = 0",
            inode->ino, inode->output, view, STG_LEASE_HELD,
            same ? lease.tenure : stg_outputs_stamp(outputs));
    if (same && lease.state == STG_LEASE_LAPSED)
        stg_db_run(outputs->db, "UPDATE blobs SET orphaned = 0 WHERE id = ?", inode->blob);
    set_deadline(outputs, inode->ino, view);
    return 0;
}

static void end_lease(struct stg_outputs *outputs, const struct stg_inode *inode,
                      enum stg_lease_state state)
{
    stg_db_run(outputs->db, "UPDATE writes SET state = ?, allowed = 0 WHERE ino = ?", state,
               inode->ino);
    stg_db_run(outputs->db, "DELETE FROM deadlines WHERE ino = ?", inode->ino);
    stg_db_run(outputs->db, "UPDATE changes SET anchored = 1, retry = 0 WHERE ino = ? AND put",
               inode->ino);
    stg_blob_touch(outputs, inode->blob);
}

void stg_lease_release(struct stg_outputs *outputs, const struct stg_inode *inode, const char *view)
{
    struct stg_lease lease = stg_lease_of(outputs, inode->ino);
    if (strcmp(lease.view, view) != 0)
        return;
    if (lease.state == STG_LEASE_LAPSED)
        stg_db_run(outputs->db, "UPDATE blobs SET orphaned = 0 WHERE id = ?", inode->blob);
    end_lease(outputs, inode, STG_LEASE_FREE);
}

void stg_lease_renew(struct stg_outputs *outputs, int64_t ino, const char *view)
{
    struct stg_lease lease = stg_lease_of(outputs, ino);
    struct stg_inode inode;
    struct stg_error unused;
    if (lease.state != STG_LEASE_FREE && strcmp(lease.view, view) == 0 &&
        stg_inode_load(outputs, ino, &inode))
        stg_lease_grant(outputs, &inode, view, &unused);
}

void stg_lease_note_open(struct stg_outputs *outputs, int64_t ino, const char *view, bool open)
{
    stg_db_run(outputs->db, "UPDATE deadlines SET seen_open = ? WHERE ino = ? AND view = ?",
               open ? outputs->now_ms : 0, ino, view);
}

/* With no lease, only a mapping or a dead mount explains a writer that a node goes on reporting.
 * A node that has been silent since may have missed the close. */
bool stg_lease_stays_open(struct stg_outputs *outputs, int64_t ino, int64_t committed_ms)
{
    if (stg_lease_of(outputs, ino).state == STG_LEASE_HELD)
        return stg_db_number(outputs->db, "SELECT seen_open >= ? FROM deadlines WHERE ino = ?",
                             committed_ms + STG_TRANSIT_MS, ino);
    int64_t settled_ms = STG_MAX(committed_ms, outputs->started_ms) + outputs->lease_ms;
    STG_EACH_ROW (outputs->db,
                  "SELECT node FROM inodes i JOIN copies c ON c.blob = i.blob"
                  " WHERE ino = ? AND writing",
                  ino) {
        const struct stg_node *node =
            stg_cluster_node(&outputs->catalog->cluster, stg_row_int(&row, 0));
        if (node && node->health == STG_UP && node->contact.blobs.reported_ms >= settled_ms)
            return true;
    }
    return false;
}

void stg_leases_doubt(struct stg_outputs *outputs, const char *view, int64_t boot)
{
    bool restarted =
        stg_db_number(outputs->db, "SELECT boot != ? FROM boots WHERE view = ?", boot, view);
    stg_db_run(outputs->db, "REPLACE INTO boots VALUES (?, ?)", view, boot);
    stg_db_run(outputs->db, "UPDATE deadlines SET until = min(until, ?) WHERE view = ?",
               outputs->now_ms + (restarted ? 0 : DOUBT_MS), view);
}

void stg_leases_extend(struct stg_outputs *outputs)
{
    stg_db_run(outputs->db,
               "REPLACE INTO deadlines (ino, view, until)"
               " SELECT ino, view, ? FROM writes WHERE state = 1",
               outputs->now_ms + outputs->lease_ms);
}

bool stg_leases_expire(struct stg_outputs *outputs)
{
    stg_db_run(outputs->db, "DELETE FROM readers WHERE until <= ?", outputs->now_ms);
    STG_AUTO_NUMBERS lapsed =
        stg_db_numbers(outputs->db,
                       "DELETE FROM deadlines WHERE ino IN"
                       " (SELECT ino FROM deadlines WHERE until <= ? LIMIT ?) RETURNING ino",
                       outputs->now_ms, STG_OUTPUT_BATCH);
    for (size_t i = 0; i < lapsed.count; i++) {
        struct stg_inode inode;
        if (!stg_inode_load(outputs, lapsed.items[i], &inode))
            continue;
        stg_db_run(outputs->db, "UPDATE blobs SET orphaned = 1 WHERE id = ?", inode.blob);
        end_lease(outputs, &inode, STG_LEASE_LAPSED);
    }
    return lapsed.count > 0;
}

void stg_reading_note(struct stg_outputs *outputs, int64_t blob, bool confirmed)
{
    stg_db_run(outputs->db,
               "INSERT INTO readers SELECT id, output, ?2, ?3 FROM blobs WHERE id = ?1"
               " ON CONFLICT DO UPDATE SET until = ?2, confirmed = max(confirmed, ?3)",
               blob, outputs->now_ms + STG_READING_MS, confirmed ? outputs->now_ms : 0);
}
