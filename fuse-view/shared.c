#include "shared.h"

#include "shardstage/scope.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

static int create(const struct stg_shared_spec *spec)
{
    STG_AUTO_CLOSE int fd = memfd_create(spec->name, MFD_CLOEXEC);
    if (fd < 0 || ftruncate(fd, (off_t)spec->size) < 0 ||
        pwrite(fd, &spec->format, sizeof spec->format, 0) < 0)
        return -1;
    return stg_take_fd(&fd);
}

int stg_shared_map(const struct stg_shared_spec *spec, int fd, struct stg_shared *out,
                   struct stg_error *err)
{
    STG_AUTO_CLOSE int own = fd < 0 ? create(spec) : fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (own < 0)
        return stg_fail(err, errno, NULL, "cannot make the table of open files: %m");
    uint32_t format = 0;
    struct stat status = { 0 };
    if (fstat(own, &status) < 0 || pread(own, &format, sizeof format, 0) < 0 ||
        (size_t)status.st_size != spec->size || format != spec->format)
        return stg_fail(err, EPROTONOSUPPORT, "restart the view when no job uses the mount",
                        "the mount's table %s has format %u and %lld bytes, and this program needs "
                        "format %u and %zu",
                        spec->name, format, (long long)status.st_size, spec->format, spec->size);
    void *memory = mmap(NULL, spec->size, PROT_READ | PROT_WRITE, MAP_SHARED, own, 0);
    if (memory == MAP_FAILED)
        return stg_fail(err, errno, NULL, "cannot map the table of open files: %m");
    madvise(memory, spec->size, MADV_DONTDUMP);
    *out = (struct stg_shared){ stg_take_fd(&own), memory, spec->size };
    return 0;
}

void stg_shared_unmap(struct stg_shared *shared)
{
    munmap(shared->memory, shared->size);
    close(shared->fd);
}

int stg_sparse_new(size_t size, void **out, struct stg_error *err)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return stg_fail(err, errno, NULL, "cannot make room for open files: %m");
    *out = memory;
    return 0;
}
