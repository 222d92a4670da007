/* output_schema.h - the tables of outputs, for schema.c. The headers in outputs/ explain them, and
 * the numbers in state, kind and status are those of their enums. */
#pragma once

/* What a blob adds to its output's sums. */
#define STG_BLOB_SUMS(sign, b)                                                                     \
    "UPDATE outputs SET cached = cached " sign " " b ".size * (" b ".holders > 0),"                \
    "  unflushed = unflushed " sign " " b ".size * (NOT " b ".stored),"                            \
    "  unprotected = unprotected " sign " " b ".size * (NOT " b ".stored AND " b ".holders < 2)"   \
    "  WHERE id = " b ".output AND " b ".state = 0;"
#define STG_INODE_SUMS(sign, i)                                                                    \
    "UPDATE outputs SET files = files " sign " 1, bytes = bytes " sign " " i ".size"               \
    "  WHERE id = " i ".output AND " i ".kind != 1 AND " i ".nlink > 0;"
#define STG_CHANGE_SUMS(sign, c)                                                                   \
    "UPDATE outputs SET waiting = waiting " sign " 1"                                              \
    "  WHERE id = " c ".output AND " c ".put AND substr(" c ".path, -1) != '/';"

/* clang-format off */
#define STG_OUTPUT_TABLES \
    "CREATE TABLE stamps (last INTEGER NOT NULL); INSERT INTO stamps VALUES (0);" \
    "CREATE TABLE outputs (id INTEGER PRIMARY KEY, dataset INTEGER UNIQUE," \
    "  state INTEGER NOT NULL DEFAULT 0, created INTEGER NOT NULL," \
    "  flushed INTEGER NOT NULL DEFAULT 0," \
    "  files INTEGER NOT NULL DEFAULT 0, bytes INTEGER NOT NULL DEFAULT 0," \
    "  cached INTEGER NOT NULL DEFAULT 0, unflushed INTEGER NOT NULL DEFAULT 0," \
    "  unprotected INTEGER NOT NULL DEFAULT 0, waiting INTEGER NOT NULL DEFAULT 0," \
    "  skipped INTEGER NOT NULL DEFAULT 0);" \
    "CREATE INDEX outputs_by_state ON outputs (state);" \
    "CREATE TABLE notes (output INTEGER NOT NULL, kind INTEGER NOT NULL, number INTEGER NOT NULL," \
    "  path TEXT NOT NULL, message TEXT NOT NULL, PRIMARY KEY (output, kind, number))" \
    "  WITHOUT ROWID;" \
    \
    /* Times are in nanoseconds here. */ \
    "CREATE TABLE inodes (ino INTEGER PRIMARY KEY, output INTEGER NOT NULL," \
    "  kind INTEGER NOT NULL, mode INTEGER NOT NULL, uid INTEGER NOT NULL, gid INTEGER NOT NULL," \
    "  nlink INTEGER NOT NULL, size INTEGER NOT NULL, atime INTEGER NOT NULL," \
    "  mtime INTEGER NOT NULL, ctime INTEGER NOT NULL, blob INTEGER NOT NULL," \
    "  stamp INTEGER NOT NULL, target TEXT);" \
    "CREATE INDEX inodes_by_output ON inodes (output);" \
    "CREATE INDEX nameless ON inodes (ctime) WHERE nlink = 0;" \
    "CREATE TRIGGER count_inode AFTER UPDATE OF nlink, size ON inodes BEGIN " \
    STG_INODE_SUMS("-", "old") STG_INODE_SUMS("+", "new") " END;" \
    "CREATE TABLE entries (parent INTEGER NOT NULL, name TEXT NOT NULL, ino INTEGER NOT NULL," \
    "  PRIMARY KEY (parent, name)) WITHOUT ROWID;" \
    "CREATE INDEX entries_by_inode ON entries (ino);" \
    /* A file's last write lease. timed is when its times were last set on purpose. */ \
    "CREATE TABLE writes (ino INTEGER PRIMARY KEY, output INTEGER NOT NULL, view TEXT NOT NULL," \
    "  state INTEGER NOT NULL, tenure INTEGER NOT NULL, changed INTEGER NOT NULL DEFAULT 0," \
    "  allowed INTEGER NOT NULL DEFAULT 0, timed INTEGER NOT NULL DEFAULT 0," \
    "  written INTEGER NOT NULL DEFAULT 0);" \
    "CREATE INDEX held_writes ON writes (output) WHERE state = 1;" \
    "CREATE TRIGGER forget_inode AFTER DELETE ON inodes BEGIN" \
    "  DELETE FROM writes WHERE ino = old.ino; DELETE FROM entries WHERE ino = old.ino; END;" \
    /* The replies to views' requests, for when one is repeated. */ \
    "CREATE TABLE answers (id INTEGER PRIMARY KEY, token TEXT NOT NULL UNIQUE," \
    "  made INTEGER NOT NULL, reply TEXT NOT NULL);" \
    \
    /* review is when its copies are next looked at. A strayed blob had a copy on a drive that went \
     * missing; its row stays, so that the copy is known if it returns. */ \
    "CREATE TABLE blobs (id INTEGER PRIMARY KEY AUTOINCREMENT, uid BLOB NOT NULL UNIQUE," \
    "  output INTEGER NOT NULL, ino INTEGER NOT NULL DEFAULT 0, state INTEGER NOT NULL DEFAULT 1," \
    "  generation INTEGER NOT NULL DEFAULT 0, size INTEGER NOT NULL DEFAULT 0," \
    "  orphaned INTEGER NOT NULL DEFAULT 0, strayed INTEGER NOT NULL DEFAULT 0," \
    "  stored INTEGER NOT NULL DEFAULT 1, holders INTEGER NOT NULL DEFAULT 0," \
    "  touched INTEGER NOT NULL DEFAULT 0, review INTEGER);" \
    "CREATE INDEX blobs_to_review ON blobs (review) WHERE review IS NOT NULL;" \
    "CREATE INDEX dirty_blobs ON blobs (id) WHERE state = 0 AND NOT stored;" \
    "CREATE INDEX cached_blobs ON blobs (output) WHERE state = 0 AND holders > 0;" \
    "CREATE TRIGGER count_blob AFTER UPDATE OF state, size, stored, holders ON blobs BEGIN " \
    STG_BLOB_SUMS("-", "old") STG_BLOB_SUMS("+", "new") " END;" \
    "CREATE TABLE copies (blob INTEGER NOT NULL, node INTEGER NOT NULL," \
    "  generation INTEGER NOT NULL, clean INTEGER NOT NULL, writing INTEGER NOT NULL," \
    "  seen INTEGER NOT NULL, size INTEGER NOT NULL, PRIMARY KEY (blob, node)) WITHOUT ROWID;" \
    "CREATE INDEX copies_by_node ON copies (node, seen);" \
    "CREATE INDEX dirty_copies ON copies (node) WHERE NOT clean;" \
    /* What the bucket holds. etag is NULL for a key that had no object. */ \
    "CREATE TABLE keys (output INTEGER NOT NULL, path TEXT NOT NULL, etag TEXT," \
    "  state INTEGER NOT NULL, ino INTEGER NOT NULL, kind INTEGER NOT NULL," \
    "  blob INTEGER NOT NULL, generation INTEGER NOT NULL, size INTEGER NOT NULL," \
    "  stamp INTEGER NOT NULL, PRIMARY KEY (output, path)) WITHOUT ROWID;" \
    "CREATE INDEX keys_by_blob ON keys (blob, generation, state);" \
    \
    /* job is the order under way, and next the stamp of the first change since that was made. */ \
    "CREATE TABLE changes (output INTEGER NOT NULL, path TEXT NOT NULL, ino INTEGER NOT NULL," \
    "  put INTEGER NOT NULL, ordered INTEGER NOT NULL, anchored INTEGER NOT NULL DEFAULT 0," \
    "  seq INTEGER NOT NULL, sub INTEGER NOT NULL, first INTEGER NOT NULL," \
    "  touched INTEGER NOT NULL, job INTEGER, follows INTEGER NOT NULL DEFAULT 0," \
    "  next INTEGER NOT NULL DEFAULT 0, force INTEGER NOT NULL DEFAULT 0," \
    "  status INTEGER NOT NULL DEFAULT 0, retry INTEGER NOT NULL DEFAULT 0," \
    "  attempts INTEGER NOT NULL DEFAULT 0, failed INTEGER NOT NULL DEFAULT 0, error TEXT," \
    "  PRIMARY KEY (output, path)) WITHOUT ROWID;" \
    "CREATE INDEX changes_in_order ON changes (output, put, seq, sub);" \
    "CREATE INDEX changes_by_age ON changes (output, put, first);" \
    "CREATE INDEX changes_by_inode ON changes (ino) WHERE put;" \
    "CREATE INDEX parallel_changes ON changes (output, retry, seq)" \
    "  WHERE NOT ordered AND job IS NULL;" \
    "CREATE INDEX failed_changes ON changes (output, failed) WHERE error IS NOT NULL;" \
    "CREATE TRIGGER add_change AFTER INSERT ON changes BEGIN " STG_CHANGE_SUMS("+", "new") " END;" \
    "CREATE TRIGGER end_change AFTER DELETE ON changes BEGIN " STG_CHANGE_SUMS("-", "old") " END;" \
    "CREATE TRIGGER turn_change AFTER UPDATE OF put ON changes WHEN old.put != new.put BEGIN " \
    STG_CHANGE_SUMS("-", "old") STG_CHANGE_SUMS("+", "new") " END;" \
    "CREATE TABLE holds (output INTEGER NOT NULL, last INTEGER NOT NULL, first INTEGER NOT NULL," \
    "  PRIMARY KEY (output, last)) WITHOUT ROWID;" \
    /* Either a folder whose entries are to be marked, or a path that one has left. */ \
    "CREATE TABLE walks (id INTEGER PRIMARY KEY, output INTEGER NOT NULL," \
    "  folder INTEGER NOT NULL, path TEXT, after TEXT NOT NULL DEFAULT '', seq INTEGER NOT NULL);" \
    "CREATE INDEX walks_by_output ON walks (output);" \
    "CREATE TABLE blob_orders (id INTEGER PRIMARY KEY, node INTEGER NOT NULL," \
    "  kind INTEGER NOT NULL, output INTEGER NOT NULL, path TEXT, ino INTEGER NOT NULL," \
    "  blob INTEGER NOT NULL, generation INTEGER NOT NULL, size INTEGER NOT NULL," \
    "  detail INTEGER NOT NULL, source TEXT, body TEXT NOT NULL, sent INTEGER NOT NULL);" \
    "CREATE INDEX blob_orders_by_node ON blob_orders (node, sent);" \
    "CREATE INDEX blob_orders_by_blob ON blob_orders (blob);" \
    "CREATE INDEX blob_orders_by_output ON blob_orders (output, kind);" \
    "ALTER TABLE jobs ADD COLUMN output TEXT; ALTER TABLE jobs ADD COLUMN subdir TEXT;"

/* When write leases lapse; each view's last start; the blobs that hosts read; and the keys that
 * were deleted while a listing ran. */
#define STG_OUTPUT_TEMP_TABLES \
    "CREATE TEMP TABLE deadlines (ino INTEGER PRIMARY KEY, view TEXT, until INTEGER," \
    "  seen_open INTEGER NOT NULL DEFAULT 0);" \
    "CREATE INDEX temp.deadlines_by_view ON deadlines (view);" \
    "CREATE INDEX temp.deadlines_in_order ON deadlines (until);" \
    "CREATE TEMP TABLE boots (view TEXT PRIMARY KEY, boot INTEGER) WITHOUT ROWID;" \
    "CREATE TEMP TABLE readers (blob INTEGER PRIMARY KEY, output INTEGER, until INTEGER," \
    "  confirmed INTEGER);" \
    "CREATE INDEX temp.readers_in_order ON readers (until);" \
    "CREATE TEMP TABLE erased (output INTEGER, path TEXT, stamp INTEGER," \
    "  PRIMARY KEY (output, path)) WITHOUT ROWID;"
/* clang-format on */
