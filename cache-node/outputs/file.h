/* file.h - a blob's file: its name, who has it open, and whether it has changed. */
#pragma once

#include "outputs/journal.h"

struct stg_blob_name {
    char text[2 * STG_ID_BYTES + 18];
};

/* ID-SERIAL. Bytes that replace a blob's arrive under a new serial, so no file is ever renamed. */
struct stg_blob_name stg_blob_name(const struct stg_blob_record *record);
bool stg_blob_name_parse(const char *name, struct stg_id *id, uint64_t *serial);

enum stg_users {
    STG_USERS_NONE,
    STG_USERS_SOME,
    STG_USERS_UNKNOWN, /* the kernel or the file system has no leases */
};

/* Whether any process has the file open or mapped: for writing, or at all. fd is read-only, and
 * does not count itself. */
enum stg_users stg_blob_writers(int fd);
enum stg_users stg_blob_users(int fd);

/* Whether a store through a mapping changes the time of a file that was synced or never mapped. */
bool stg_blob_times_tell(int fd);

/* These return 0 or a negative errno. */

int stg_blob_measure(int fd, uint64_t *size, int64_t *mtime_ns);
int stg_blob_set_time(int fd, int64_t mtime_ns);

/* Takes the file's size and time into record, and returns 1 if they differ from what it had. It
 * first sets the time back by a nanosecond, so that the next write changes it even within the same
 * tick of the kernel's clock. */
int stg_blob_stamp(int fd, struct stg_blob_record *record);
