#include "fuzz.h"

#include "shardstage/object.h"

#include <fcntl.h>

void fuzz_save(const char *folder, const void *bytes, size_t size)
{
    STG_AUTO_FREE char *path = stg_format("%s/seed-%08x", folder, stg_crc32c(0, bytes, size));
    STG_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    assert_int_equal(stg_write_all(fd, bytes, size), 0);
}
