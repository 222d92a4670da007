#include "catalog/schema.h"

#include "catalog/output_schema.h"

#include <errno.h>
#include <inttypes.h>

/* Migration N takes user_version from N - 1 to N. A released one never changes. The numbers in
 * layout, share, health, phase and status are those of the enums in policy/. Times are
 * milliseconds since the epoch. */
static const char *const migrations[] = {
    "CREATE TABLE datasets ("
    "  id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE,"
    "  variable TEXT NOT NULL UNIQUE, source TEXT NOT NULL, list TEXT, store TEXT NOT NULL,"
    "  scope TEXT NOT NULL," /* what an allow rule must cover */
    "  owner INTEGER NOT NULL, owner_granted INTEGER NOT NULL DEFAULT 0,"
    "  share INTEGER NOT NULL, share_gid INTEGER NOT NULL, share_granted INTEGER NOT NULL,"
    "  layout INTEGER NOT NULL, copies INTEGER NOT NULL, stripe_size INTEGER NOT NULL,"
    "  format TEXT);"

    /* Outlives a dataset, so that no version number is used twice. */
    "CREATE TABLE names (name TEXT PRIMARY KEY, last_version INTEGER NOT NULL) WITHOUT ROWID;"

    /* An @FILE. It expires unless a dataset has taken it. */
    "CREATE TABLE lists (token TEXT PRIMARY KEY, user INTEGER NOT NULL, size INTEGER NOT NULL,"
    "  expires INTEGER) WITHOUT ROWID;"
    "CREATE TABLE list_parts (token TEXT NOT NULL, position INTEGER NOT NULL, text TEXT NOT NULL,"
    "  PRIMARY KEY (token, position));"

    /* dataset is NULL while a version is imported and once it is removed. The first `kept` entries
     * have space reserved, and kept moves towards goal. From entry `unsettled` on, the placement
     * is due to be looked at again. */
    "CREATE TABLE versions ("
    "  id INTEGER PRIMARY KEY AUTOINCREMENT, uid BLOB NOT NULL UNIQUE, dataset INTEGER,"
    "  number INTEGER, digest BLOB NOT NULL,"
    "  store TEXT NOT NULL, format TEXT NOT NULL, created INTEGER NOT NULL,"
    "  entries INTEGER NOT NULL, files INTEGER NOT NULL, bytes INTEGER NOT NULL,"
    "  skipped INTEGER NOT NULL, layout INTEGER NOT NULL DEFAULT 0,"
    "  copies INTEGER NOT NULL DEFAULT 1, kept INTEGER NOT NULL DEFAULT 0,"
    "  goal INTEGER NOT NULL DEFAULT 0, unsettled INTEGER, epoch INTEGER NOT NULL DEFAULT 1,"
    "  priority INTEGER NOT NULL DEFAULT 0, used INTEGER NOT NULL DEFAULT 0,"
    "  verify_bytes INTEGER NOT NULL DEFAULT 0, damaged_stripes INTEGER NOT NULL DEFAULT 0,"
    "  UNIQUE (dataset, number));"

    /* object is NULL for a folder marker. */
    "CREATE TABLE files (version INTEGER NOT NULL, entry INTEGER NOT NULL, path TEXT NOT NULL,"
    "  object INTEGER, mtime_ns INTEGER NOT NULL, PRIMARY KEY (version, entry)) WITHOUT ROWID;"
    "CREATE INDEX files_by_object ON files (object);"
    "CREATE TABLE skipped (version INTEGER NOT NULL, key TEXT NOT NULL, reason TEXT NOT NULL,"
    "  PRIMARY KEY (version, key)) WITHOUT ROWID;"

    /* Both ways round, the versions that have an object in common. */
    "CREATE TABLE overlaps (version INTEGER NOT NULL, other INTEGER NOT NULL,"
    "  PRIMARY KEY (version, other)) WITHOUT ROWID;"

    /* Sums over a version's files that are not empty, so that progress needs no scan. */
    "CREATE TABLE tallies (version INTEGER NOT NULL, reserved INTEGER NOT NULL,"
    "  status INTEGER NOT NULL, files INTEGER NOT NULL, bytes INTEGER NOT NULL,"
    "  cached INTEGER NOT NULL, PRIMARY KEY (version, reserved, status)) WITHOUT ROWID;"

    /* Found by url when listed, which comes in order and so keeps a large import linear. Nodes
     * know only the hash: tag is its start, set when the object is first placed. strayed is when
     * a drive that held it went missing; the row stays, so that it is dropped if that returns. */
    "CREATE TABLE objects ("
    "  id INTEGER PRIMARY KEY AUTOINCREMENT, hash BLOB NOT NULL, store TEXT NOT NULL,"
    "  url TEXT NOT NULL, etag TEXT NOT NULL, size INTEGER NOT NULL,"
    "  stripe_size INTEGER NOT NULL, tag INTEGER, layout INTEGER NOT NULL DEFAULT 0,"
    "  status INTEGER NOT NULL DEFAULT 0, completed INTEGER NOT NULL DEFAULT 0,"
    "  cached INTEGER NOT NULL DEFAULT 0, charged INTEGER NOT NULL DEFAULT 0, problem TEXT,"
    "  strayed INTEGER, UNIQUE (url, hash));"
    "CREATE INDEX strays ON objects (strayed) WHERE strayed IS NOT NULL;"
    "CREATE INDEX objects_by_tag ON objects (tag) WHERE tag IS NOT NULL;"
    "CREATE INDEX objects_with_problems ON objects (id) WHERE problem IS NOT NULL;"

    /* The placement record; policy/placement.h explains the masks. */
    "CREATE TABLE holdings ("
    "  object INTEGER NOT NULL, node INTEGER NOT NULL, drive INTEGER NOT NULL,"
    "  want INTEGER NOT NULL, keep INTEGER NOT NULL, asked INTEGER NOT NULL,"
    "  have INTEGER NOT NULL, bytes INTEGER NOT NULL, displaced INTEGER NOT NULL,"
    "  verify INTEGER NOT NULL, phase INTEGER NOT NULL, serial INTEGER NOT NULL,"
    "  priority INTEGER NOT NULL, attempts INTEGER NOT NULL, retry_at INTEGER NOT NULL,"
    "  error TEXT, PRIMARY KEY (object, node)) WITHOUT ROWID;"
    "CREATE INDEX holdings_by_node ON holdings (node);"
    "CREATE INDEX orders ON holdings (node, phase, priority) WHERE phase > 0;"
    "CREATE INDEX retries ON holdings (retry_at) WHERE phase = 3;"
    "CREATE INDEX failures ON holdings (object) WHERE error IS NOT NULL;"

    /* Objects after the one numbered `unsettled` are due to be looked at again. */
    "CREATE TABLE nodes ("
    "  id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE, address TEXT, host TEXT,"
    "  rack TEXT, io TEXT, health INTEGER NOT NULL DEFAULT 0, draining INTEGER NOT NULL DEFAULT 0,"
    "  removed INTEGER NOT NULL DEFAULT 0, share INTEGER NOT NULL DEFAULT 0,"
    "  unsettled INTEGER NOT NULL DEFAULT -1);"
    "CREATE TABLE drives ("
    "  id INTEGER PRIMARY KEY AUTOINCREMENT, node INTEGER NOT NULL, label TEXT NOT NULL,"
    "  path TEXT, error TEXT, capacity INTEGER NOT NULL DEFAULT 0,"
    "  used INTEGER NOT NULL DEFAULT 0, reserved INTEGER NOT NULL DEFAULT 0,"
    "  wanted INTEGER NOT NULL DEFAULT 0, unknown INTEGER NOT NULL DEFAULT 0);"

    "CREATE TABLE pins (version INTEGER NOT NULL, user INTEGER NOT NULL,"
    "  follows INTEGER NOT NULL, partial INTEGER NOT NULL, expires INTEGER,"
    "  PRIMARY KEY (version, user, follows)) WITHOUT ROWID;"
    "CREATE TABLE leases (version INTEGER NOT NULL, job TEXT NOT NULL, user INTEGER NOT NULL,"
    "  expires INTEGER NOT NULL, pid INTEGER NOT NULL, pid_started INTEGER NOT NULL,"
    "  PRIMARY KEY (version, job, user)) WITHOUT ROWID;"
    "CREATE TABLE opens (version INTEGER NOT NULL, view TEXT NOT NULL,"
    "  PRIMARY KEY (version, view)) WITHOUT ROWID;"
    "CREATE INDEX opens_by_view ON opens (view);",

    /* Slurm's jobs. touched is when a hook last spoke of one, and asked when the burst buffer first
     * did. gone says that hooks have seen it leave all its nodes. */
    "CREATE TABLE jobs (id INTEGER PRIMARY KEY, user INTEGER NOT NULL, array INTEGER,"
    "  state INTEGER NOT NULL DEFAULT 0, changed INTEGER NOT NULL, rank INTEGER NOT NULL DEFAULT 0,"
    "  expected INTEGER NOT NULL DEFAULT 0, asked INTEGER NOT NULL DEFAULT 0,"
    "  touched INTEGER NOT NULL DEFAULT 0, gone INTEGER NOT NULL DEFAULT 0, error TEXT);"
    "CREATE INDEX jobs_by_state ON jobs (state, changed);"
    "CREATE INDEX jobs_by_array ON jobs (array);"
    "CREATE TABLE wants (job INTEGER NOT NULL, name TEXT NOT NULL, position INTEGER NOT NULL,"
    "  version INTEGER NOT NULL, partial INTEGER NOT NULL, frozen INTEGER NOT NULL,"
    "  state INTEGER NOT NULL DEFAULT 0, refusal TEXT, PRIMARY KEY (job, name)) WITHOUT ROWID;"
    "CREATE INDEX wants_by_version ON wants (version);"
    "CREATE TABLE job_nodes (job INTEGER NOT NULL, node TEXT NOT NULL, PRIMARY KEY (job, node))"
    "  WITHOUT ROWID;"
    "CREATE TRIGGER forget_job AFTER DELETE ON jobs BEGIN"
    "  DELETE FROM wants WHERE job = old.id; DELETE FROM job_nodes WHERE job = old.id; END;"
    /* A mirrored version that only jobs have asked for goes to their nodes, and not to all. */
    "ALTER TABLE versions ADD COLUMN for_jobs INTEGER NOT NULL DEFAULT 0;"
    "CREATE TABLE mirrors (version INTEGER NOT NULL, node INTEGER NOT NULL,"
    "  PRIMARY KEY (version, node)) WITHOUT ROWID;",

    /* asker and user say whose share of the bandwidth stages something. The index has the orders to
     * send that neither drop nor rebuild. A held pin is over quota for the newest version. */
    "ALTER TABLE versions ADD COLUMN asker INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE holdings ADD COLUMN user INTEGER NOT NULL DEFAULT 0;"
    "CREATE INDEX turns ON holdings (node, user, priority)"
    "  WHERE phase = 1 AND priority >= 0 AND priority < 1125899906842624;"
    "ALTER TABLE pins ADD COLUMN held INTEGER NOT NULL DEFAULT 0;",

    /* What checking found; verdicts.h explains it. A version is checked unless its dataset's format
     * is raw, and versions.format is only what the names suggest. result and counts are JSON. */
    "ALTER TABLE objects ADD COLUMN judgement INTEGER NOT NULL DEFAULT 0;"
    "CREATE INDEX empties ON objects (id) WHERE size = 0 AND judgement = 0;"
    "CREATE TABLE verdicts (object INTEGER PRIMARY KEY, format INTEGER NOT NULL,"
    "  result TEXT NOT NULL, counts TEXT);"
    "CREATE INDEX infos ON verdicts (object) WHERE counts IS NOT NULL;"
    "CREATE TRIGGER forget_verdict AFTER DELETE ON objects BEGIN"
    "  DELETE FROM verdicts WHERE object = old.id; END;"
    "ALTER TABLE holdings ADD COLUMN inspect INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE versions ADD COLUMN checked INTEGER NOT NULL DEFAULT 0;"
    "UPDATE versions SET checked = 1, unsettled = 0"
    "  WHERE dataset IN (SELECT id FROM datasets WHERE format IS NOT 'raw');"
    "CREATE TABLE stocks (version INTEGER NOT NULL, format INTEGER NOT NULL,"
    "  files INTEGER NOT NULL, bytes INTEGER NOT NULL, samples INTEGER NOT NULL,"
    "  damaged INTEGER NOT NULL, empty INTEGER NOT NULL, least_bytes INTEGER,"
    "  most_bytes INTEGER NOT NULL DEFAULT 0, most_samples INTEGER NOT NULL DEFAULT 0,"
    "  PRIMARY KEY (version, format)) WITHOUT ROWID;"
    "CREATE TABLE traits (version INTEGER NOT NULL, kind INTEGER NOT NULL, name TEXT NOT NULL,"
    "  PRIMARY KEY (version, kind, name)) WITHOUT ROWID;"
    "CREATE TABLE findings (version INTEGER NOT NULL, severity INTEGER NOT NULL,"
    "  entry INTEGER NOT NULL, PRIMARY KEY (version, severity, entry)) WITHOUT ROWID;"
    /* The samples that a dataset_info.json promises of a file; in its own row, how many of the
     * files that it lists are absent. */
    "CREATE TABLE promises (version INTEGER NOT NULL, entry INTEGER NOT NULL, samples INTEGER,"
    "  absent INTEGER NOT NULL, PRIMARY KEY (version, entry)) WITHOUT ROWID;",

    STG_OUTPUT_TABLES
    /* terms.h and finds.h explain these. home identifies the file that the term began in. */
    "CREATE TABLE term (number INTEGER NOT NULL, home TEXT NOT NULL, floor INTEGER NOT NULL);"
    "INSERT INTO term VALUES (0, '', 0);"
    "CREATE TABLE rejoined (node INTEGER PRIMARY KEY);"
    "INSERT INTO rejoined SELECT id FROM nodes;"
    "CREATE TABLE finds (hash BLOB NOT NULL, node INTEGER NOT NULL, drive INTEGER NOT NULL,"
    "  slots INTEGER NOT NULL, bytes INTEGER NOT NULL, stripe_size INTEGER NOT NULL,"
    "  fate INTEGER NOT NULL, PRIMARY KEY (hash, node)) WITHOUT ROWID;"
    "CREATE INDEX finds_by_node ON finds (node, fate);",

    /* Keys to the gateway. name is the user's at the time of issue. Secrets are never stored. */
    "CREATE TABLE s3_keys (user INTEGER PRIMARY KEY, name TEXT NOT NULL,"
    "  access_key TEXT NOT NULL UNIQUE, created INTEGER NOT NULL);",

    "ALTER TABLE drives ADD COLUMN output_dirty INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE drives ADD COLUMN output_reserve INTEGER NOT NULL DEFAULT 0;",
};

/* What lasts only as long as the process. */
static const char transient[] =
    "CREATE TEMP TABLE views (name TEXT PRIMARY KEY, mount TEXT, passthrough INTEGER,"
    "  reason TEXT, heard INTEGER NOT NULL) WITHOUT ROWID;"
    /* view is the row of views under which it holds versions open. */
    "CREATE TEMP TABLE gateways (name TEXT PRIMARY KEY, view TEXT NOT NULL,"
    "  endpoint TEXT NOT NULL) WITHOUT ROWID;"
    "CREATE TEMP VIEW live_gateways AS SELECT g.name, endpoint FROM gateways g"
    "  JOIN views v ON v.name = g.view;"
    "CREATE TEMP TABLE inventory (node INTEGER, object INTEGER, PRIMARY KEY (node, object))"
    "  WITHOUT ROWID;"
    "CREATE TEMP TABLE listed (job INTEGER PRIMARY KEY);"
    "CREATE TEMP TABLE speeds (version INTEGER PRIMARY KEY, staged INTEGER, rate REAL,"
    "  fresh INTEGER);"
    "CREATE TEMP VIEW awaited AS SELECT version, min(rank) AS rank FROM jobs j"
    "  CROSS JOIN wants ON job = j.id WHERE j.state IN (0, 1) GROUP BY version;"
    "CREATE TEMP TABLE promised (version INTEGER, user INTEGER, bytes INTEGER);"
    "CREATE TEMP VIEW newest AS SELECT * FROM versions v WHERE dataset IS NOT NULL AND"
    "  number = (SELECT max(number) FROM versions WHERE dataset = v.dataset);"
    /* An open version may be reading objects that only another one has reserved. */
    "CREATE TEMP VIEW in_use AS SELECT version, view FROM opens UNION SELECT other, view FROM opens"
    "  CROSS JOIN versions v ON v.id = opens.version AND v.kept < v.entries"
    "  CROSS JOIN overlaps o ON o.version = v.id JOIN versions w ON w.id = other AND w.kept > 0;"
    /* A version is also claimed while it is admitted, and while pins wait to move to it. */
    "CREATE TEMP VIEW firm AS SELECT version FROM pins UNION SELECT version FROM leases"
    "  UNION SELECT version FROM in_use UNION SELECT id FROM versions WHERE goal > kept"
    "  UNION SELECT n.id FROM pins p JOIN versions v ON v.id = p.version"
    "    JOIN newest n ON n.dataset = v.dataset WHERE p.follows AND NOT p.held;"
    /* A job's claim yields only to a nearer job, and none is nearer than one that runs. */
    "CREATE TEMP VIEW claimed AS SELECT version FROM firm UNION SELECT version FROM awaited;";

static int migrate(struct stg_db *db, int64_t format, struct stg_error *err)
{
    stg_db_script(db, "PRAGMA journal_mode = WAL");
    stg_db_begin(db, true);
    for (size_t i = (size_t)format; i < STG_COUNT(migrations); i++) {
        STG_AUTO_FREE char *stamp = stg_format("PRAGMA user_version = %zu", i + 1);
        stg_db_script(db, migrations[i]);
        stg_db_script(db, stamp);
    }
    stg_db_script(db, transient);
    stg_db_script(db, STG_OUTPUT_TEMP_TABLES);
    return stg_db_commit(db, err);
}

int stg_schema_open(const char *path, struct stg_db **out, struct stg_error *err)
{
    STG_AUTO(stg_db_closep) struct stg_db *db = NULL;
    int rc = stg_db_open(path, STG_DB_WRITE, &db, err);
    if (rc < 0)
        return rc;
    int64_t format = stg_db_number(db, "PRAGMA user_version");
    if (format < 0 || format > (int64_t)STG_COUNT(migrations))
        return stg_fail(err, EPROTONOSUPPORT, "run the release that wrote it, or a later one",
                        "the catalog %s has format %" PRId64 ", and this release reads up to %zu",
                        path, format, STG_COUNT(migrations));
    rc = migrate(db, format, err);
    if (rc == 0)
        *out = STG_TAKE(db);
    return rc;
}
