#include "disk/patience.h"

#include "shardstage/bounded.h"
#include "shardstage/scope.h"

#include <errno.h>
#include <sqlite3.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/uio.h>

static _Atomic int64_t patience_ms;
static _Thread_local bool bounded;
static _Thread_local bool ran_out;

struct errand {
    int fd;
    off_t offset;
    size_t size;
    char bytes[];
};

static int read_bytes(void *argument)
{
    struct errand *errand = argument;
    ssize_t got = pread(errand->fd, errand->bytes, errand->size, errand->offset);
    return got < 0 ? -errno : (int)got;
}

static ssize_t read_patiently(int fd, void *buffer, size_t size, off_t offset)
{
    if (!bounded)
        return pread(fd, buffer, size, offset);
    ssize_t got = preadv2(fd, &(struct iovec){ buffer, size }, 1, offset, RWF_NOWAIT);
    if (got > 0)
        return got;
    struct errand *errand = stg_alloc(1, sizeof *errand + size);
    *errand = (struct errand){ fd, offset, size };
    STG_AUTO_FREE void *owned = errand;
    got = stg_run_bounded(read_bytes, &owned, patience_ms);
    ran_out |= !owned;
    if (got >= 0)
        memcpy(buffer, errand->bytes, got);
    else
        errno = (int)-got;
    return STG_MAX(got, -1);
}

void stg_patience_set(int64_t timeout_ms)
{
    if (atomic_exchange(&patience_ms, timeout_ms) != 0)
        return;
    sqlite3_vfs *vfs = sqlite3_vfs_find(NULL);
    const char *names[] = { "pread", "pread64" }; /* a build uses one of them */
    for (size_t i = 0; i < STG_COUNT(names); i++)
        if (vfs->xGetSystemCall(vfs, names[i]))
            vfs->xSetSystemCall(vfs, names[i], (sqlite3_syscall_ptr)read_patiently);
}

void stg_patience_bound_reads(bool on)
{
    bounded = on;
    ran_out &= !on;
}

bool stg_patience_ran_out(void)
{
    return ran_out;
}

static int unlink_name(void *argument)
{
    const struct errand *errand = argument;
    return unlinkat(errand->fd, errand->bytes, 0) < 0 ? -errno : 0;
}

int stg_patience_unlink(int dir_fd, const char *name)
{
    struct errand *errand = stg_alloc(1, sizeof *errand + strlen(name) + 1);
    errand->fd = dir_fd;
    memcpy(errand->bytes, name, strlen(name));
    STG_AUTO_FREE void *owned = errand;
    return patience_ms ? stg_run_bounded(unlink_name, &owned, patience_ms) : unlink_name(errand);
}
