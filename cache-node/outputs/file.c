#include "outputs/file.h"

#include "shardstage/text.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#define SECOND_NS INT64_C(1000000000)

struct stg_blob_name stg_blob_name(const struct stg_blob_record *record)
{
    struct stg_blob_name name;
    snprintf(name.text, sizeof name.text, "%s-%016llx", stg_id_text(&record->id).text,
             (unsigned long long)record->serial);
    return name;
}

bool stg_blob_name_parse(const char *name, struct stg_id *id, uint64_t *serial)
{
    struct stg_id_text digits = { 0 };
    const char *rest = name + strnlen(name, sizeof digits.text - 1);
    memcpy(digits.text, name, rest - name);
    if (!stg_id_parse(digits.text, id) || *rest != '-' ||
        !stg_hex_decode(rest + 1, serial, sizeof *serial))
        return false;
    *serial = be64toh(*serial);
    return true;
}

static enum stg_users try_lease(int fd, int kind)
{
    /* An open while we hold the lease sends us a signal: one that is ignored, in place of SIGIO. */
    if (fcntl(fd, F_SETSIG, SIGURG) < 0 || fcntl(fd, F_SETLEASE, kind) < 0)
        return errno == EAGAIN ? STG_USERS_SOME : STG_USERS_UNKNOWN;
    fcntl(fd, F_SETLEASE, F_UNLCK);
    return STG_USERS_NONE;
}

enum stg_users stg_blob_writers(int fd)
{
    return try_lease(fd, F_RDLCK);
}

enum stg_users stg_blob_users(int fd)
{
    return try_lease(fd, F_WRLCK);
}

bool stg_blob_times_tell(int fd)
{
    struct statfs system;
    return fstatfs(fd, &system) == 0 && system.f_type != TMPFS_MAGIC &&
           system.f_type != RAMFS_MAGIC;
}

int stg_blob_measure(int fd, uint64_t *size, int64_t *mtime_ns)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return -errno;
    *size = status.st_size;
    *mtime_ns = (int64_t)((uint64_t)status.st_mtim.tv_sec * SECOND_NS + status.st_mtim.tv_nsec);
    return 0;
}

int stg_blob_set_time(int fd, int64_t mtime_ns)
{
    struct timespec times[] = { { .tv_nsec = UTIME_OMIT },
                                { mtime_ns / SECOND_NS, mtime_ns % SECOND_NS } };
    if (times[1].tv_nsec < 0)
        times[1] = (struct timespec){ times[1].tv_sec - 1, times[1].tv_nsec + SECOND_NS };
    return futimens(fd, times) < 0 ? -errno : 0;
}

int stg_blob_stamp(int fd, struct stg_blob_record *record)
{
    uint64_t size = 0;
    int64_t mtime_ns = 0;
    int rc = stg_blob_measure(fd, &size, &mtime_ns);
    if (rc < 0 || (size == record->size && mtime_ns == record->mtime_ns))
        return rc;
    if ((rc = stg_blob_set_time(fd, mtime_ns - 1)) < 0 ||
        (rc = stg_blob_measure(fd, &record->size, &record->mtime_ns)) < 0)
        return rc;
    /* If a write came in between, the file now differs from the record, as it should. */
    record->mtime_ns = STG_MIN(record->mtime_ns, mtime_ns - 1);
    return 1;
}
