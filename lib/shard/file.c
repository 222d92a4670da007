/* Checking a file or pipe. */
#include "shardstage/shard.h"

#include <errno.h>
#include <sys/stat.h>

/* A read costs about as much as copying 8 KiB. After a longer skip, the next read need only hold
 * the headers of a sample's small members; after a shorter one, reads grow. */
enum { SMALL_READ = 4 << 10, LARGE_READ = 256 << 10, LONG_SKIP = 8 << 10 };

static int feed_file(struct stg_shard_checker *checker, int fd, bool can_seek, uint64_t size)
{
    STG_AUTO_FREE uint8_t *buffer = stg_resize(NULL, LARGE_READ, 1);
    size_t wanted = SMALL_READ;
    for (uint64_t offset = 0; offset < size && !stg_shard_done(checker);) {
        ssize_t got = can_seek ? pread(fd, buffer, STG_MIN(wanted, size - offset), (off_t)offset)
                               : read(fd, buffer, wanted);
        if (got < 0 && errno == EINTR)
            continue;
        if (got <= 0)
            return got < 0 ? -errno : 0;
        stg_shard_feed(checker, buffer, (size_t)got);
        uint64_t unread = can_seek ? stg_shard_skippable(checker) : 0;
        stg_shard_skip(checker, unread);
        offset += (uint64_t)got + unread;
        wanted = unread >= LONG_SKIP ? SMALL_READ : STG_MIN(2 * wanted, (size_t)LARGE_READ);
    }
    return 0;
}

int stg_shard_check_fd(int fd, const char *path, const struct stg_shard_observer *observer,
                       struct stg_shard_result *out, struct stg_error *err)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return stg_fail(err, errno, NULL, "cannot read %s: %m", path);
    bool can_seek = S_ISREG(status.st_mode);
    uint64_t size = can_seek ? (uint64_t)status.st_size : STG_SHARD_SIZE_UNKNOWN;
    STG_AUTO(stg_shard_checker_freep)
    struct stg_shard_checker *checker = stg_shard_checker_new(path, size, observer);
    int rc = feed_file(checker, fd, can_seek, size);
    if (rc < 0)
        return stg_fail(err, -rc, NULL, "cannot read %s: %m", path);
    stg_shard_finish(checker, out);
    return 0;
}
