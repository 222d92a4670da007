#include "catalog/restore.h"

#include "catalog/schema.h"
#include "catalog/terms.h"
#include "shardstage/log.h"
#include "shardstage/snapshot.h"
#include "shardstage/system.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#define READY_FILE "restoring.db"

/* The catalog that is being replaced is one more witness, if it can be read. */
static struct stg_term term_of(const char *state_dir)
{
    STG_AUTO_FREE char *path = stg_format("%s/" STG_CATALOG_FILE, state_dir);
    STG_AUTO(stg_db_closep) struct stg_db *db = NULL;
    struct stg_error ignored;
    if (stg_db_open(path, STG_DB_READ, &db, &ignored) < 0)
        return (struct stg_term){ 0 };
    return stg_term_load(db);
}

int stg_restore_check(const char *state_dir, struct stg_error *err)
{
    STG_AUTO_FREE char *path = stg_format("%s/" STG_RESTORE_FILE, state_dir);
    if (access(path, F_OK) < 0)
        return stg_fail(err, errno, "run `shardstage catalog restore` on the orchestrator's host",
                        "no backup waits in %s", state_dir);
    STG_AUTO(stg_db_closep) struct stg_db *db = NULL;
    if (stg_schema_open(path, &db, err) < 0)
        return -err->code;
    stg_db_begin(db, true);
    stg_term_uproot(db, term_of(state_dir));
    if (stg_db_commit(db, err) < 0)
        return -err->code;
    stg_db_script(db, "PRAGMA journal_mode = DELETE"); /* one file again, which can be renamed */
    return stg_db_check(db, err);
}

static int keep_previous(const char *catalog, const char *previous, struct stg_error *err)
{
    int rc = stg_snapshot_write(catalog, previous, err);
    if (rc != -EBADMSG)
        return rc == -ENOENT ? 0 : rc;
    STG_AUTO_FREE char *log = stg_format("%s-wal", catalog);
    STG_AUTO_FREE char *previous_log = stg_format("%s-wal.damaged", previous);
    if (access(log, F_OK) == 0 && stg_rename_durably(log, previous_log, err) < 0)
        return -err->code;
    return stg_rename_durably(catalog, previous, err);
}

/* SQLite would make the file readable by all, and gives its journal the file's mode. */
static int create_private(const char *path, struct stg_error *err)
{
    STG_AUTO_CLOSE int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    return fd >= 0
               ? 0
               : stg_fail(err, errno, "check orchestrator.state_dir", "cannot open %s: %m", path);
}

int stg_restore_take(const char *state_dir, struct stg_error *err)
{
    STG_AUTO_FREE char *catalog = stg_format("%s/" STG_CATALOG_FILE, state_dir);
    STG_AUTO_FREE char *waiting = stg_format("%s/" STG_RESTORE_FILE, state_dir);
    STG_AUTO_FREE char *previous = stg_format("%s/" STG_PREVIOUS_FILE, state_dir);
    STG_AUTO_FREE char *ready = stg_format("%s/" READY_FILE, state_dir);
    if (access(waiting, F_OK) == 0 &&
        (stg_restore_check(state_dir, err) < 0 || keep_previous(catalog, previous, err) < 0 ||
         stg_rename_durably(waiting, ready, err) < 0))
        return stg_error_advise(err, "%s; or delete %s to go on without it", err->remedy, waiting);
    if (create_private(catalog, err) < 0)
        return -err->code;
    if (access(ready, F_OK) < 0)
        return 0;
    /* If the name came back after a power cut, it would undo all that was done since. */
    if (stg_snapshot_pour(ready, catalog, err) < 0 || stg_unlink_durably(ready, err) < 0)
        return -err->code;
    stg_log(STG_LOG_INFO, "restored the catalog from a backup");
    return 0;
}
