/* Comparing what is on the disk with the recorded checksums. */
#include "disk/drive.h"
#include "shardstage/wire.h"

#include <errno.h>
#include <fcntl.h>

#define OP_BYTES (512 << 10)
#define CHUNK_OPS 4
#define CHUNK_BYTES (CHUNK_OPS * OP_BYTES)
#define CHUNK_BLOCKS (CHUNK_BYTES / STG_BLOCK_BYTES)

struct check {
    struct stg_drive *drive;
    struct stg_io *io;
    struct stg_record record;
    int fd;
    uint8_t *buffer;
};

static int read_chunk(const struct check *check, uint64_t offset, uint32_t length)
{
    struct stg_io_op ops[CHUNK_OPS];
    size_t count = 0;
    for (uint32_t done = 0; done < length; done += OP_BYTES)
        ops[count++] = (struct stg_io_op){
            .fd = check->fd,
            .buffer = check->buffer + done,
            .length = stg_io_round_up(STG_MIN(length - done, OP_BYTES)),
            .offset = offset + done,
        };
    stg_io_run(check->io, ops, count);
    int total = 0;
    for (size_t i = 0; i < count && total >= 0; i++)
        total = ops[i].result < 0 ? ops[i].result : total + ops[i].result;
    return total;
}

static int read_uncached(const struct check *check, uint64_t offset, uint32_t length)
{
    int got = -EINVAL;
    if (fcntl(check->fd, F_SETFL, O_DIRECT) == 0)
        got = read_chunk(check, offset, length);
    if (got != -EINVAL)
        return got;
    fcntl(check->fd, F_SETFL, 0);
    posix_fadvise(check->fd, (off_t)offset, length, POSIX_FADV_DONTNEED);
    return read_chunk(check, offset, length);
}

/* True also if the stripe is not held, since then there is nothing to condemn. */
static bool range_sound(const struct check *check, uint64_t offset, uint64_t end)
{
    for (; offset < end; offset += CHUNK_BYTES) {
        uint32_t length = STG_MIN(end - offset, CHUNK_BYTES);
        uint32_t blocks = stg_wire_blocks(0, length);
        uint32_t recorded[CHUNK_BLOCKS];
        uint32_t actual[CHUNK_BLOCKS];
        if (!stg_drive_sums(check->drive, &check->record, offset / STG_BLOCK_BYTES, blocks,
                            recorded))
            return true;
        if (read_uncached(check, offset, length) != (int)length)
            return false;
        stg_wire_sum(offset, check->buffer, length, actual);
        if (memcmp(recorded, actual, blocks * sizeof *actual) != 0)
            return false;
    }
    return true;
}

static void check_stripes(const struct check *check, uint64_t offset, uint64_t end)
{
    uint64_t stripe_size = check->record.stripe_size;
    for (uint64_t next; offset < end; offset = next) {
        uint64_t stripe = offset / stripe_size;
        next = STG_MIN((stripe + 1) * stripe_size, end);
        if (!range_sound(check, offset, next))
            stg_drive_condemn(check->drive, &check->record.id, stripe);
    }
}

int stg_drive_check(struct stg_drive *drive, struct stg_io *io, const struct stg_id *id,
                    uint64_t offset, uint64_t length, struct stg_error *err)
{
    struct check check = { .drive = drive, .io = io };
    if (!stg_drive_find(drive, id, &check.record))
        return 0;
    STG_AUTO_CLOSE int fd = stg_drive_open_file(drive, &check.record, O_RDONLY, err);
    if (fd < 0)
        return fd == -ENOENT ? 0 : fd;
    STG_AUTO_FREE uint8_t *buffer = aligned_alloc(STG_IO_ALIGN, CHUNK_BYTES);
    if (!buffer)
        return stg_drive_blame(drive, ENOMEM, "check a file", err);
    check.fd = fd;
    check.buffer = buffer;
    uint64_t start = offset - offset % STG_BLOCK_BYTES;
    uint64_t end = (offset + length + STG_BLOCK_BYTES - 1) / STG_BLOCK_BYTES * STG_BLOCK_BYTES;
    check_stripes(&check, start, STG_MIN(end, check.record.size));
    return 0;
}
