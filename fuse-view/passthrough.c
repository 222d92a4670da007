#include "passthrough.h"

#include <errno.h>
#include <linux/fuse.h>
#include <stddef.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* From version 7.40 of the protocol, which older system headers lack. */
struct backing_map {
    int32_t fd;
    uint32_t flags;
    uint64_t padding;
};
#define BACKING_OPEN _IOW(229, 1, struct backing_map)
#define BACKING_CLOSE _IOW(229, 2, uint32_t)

int stg_passthrough_register(struct fuse_session *session, int fd)
{
    int id = ioctl(fuse_session_fd(session), BACKING_OPEN, &(struct backing_map){ .fd = fd });
    return id < 0 ? -errno : id;
}

void stg_passthrough_unregister(struct fuse_session *session, int32_t backing_id)
{
    ioctl(fuse_session_fd(session), BACKING_CLOSE, &backing_id);
}

#if STG_FUSE_HAS_PASSTHROUGH

int stg_passthrough_attach(struct fuse_session *session)
{
    (void)session;
    return 0;
}

bool stg_passthrough_request(struct fuse_conn_info *conn, bool stacked)
{
    conn->max_backing_stack_depth =
        stacked ? FUSE_BACKING_STACKED_OVER : FUSE_BACKING_STACKED_UNDER;
    return stg_fuse_want(conn, FUSE_CAP_PASSTHROUGH, true);
}

int stg_passthrough_reply_open(fuse_req_t request, struct fuse_file_info *file, int32_t backing_id)
{
    file->backing_id = backing_id;
    return fuse_reply_open(request, file);
}

#else

/* This libfuse knows nothing of passthrough, so the fields are filled in as its replies go by.
 * Positions count 32-bit words from the start of a message's body. */
enum { INIT_FLAGS = 3, INIT_IN_FLAGS2 = 4, INIT_OUT_FLAGS2 = 8, INIT_OUT_STACK_DEPTH = 9 };
enum { OPEN_FLAGS = 2, OPEN_BACKING_ID = 3 };
#define INIT_EXT (1U << 30)
#define INIT_PASSTHROUGH (1U << (37 - 32)) /* in flags2 */
#define OPEN_PASSTHROUGH (1U << 7)

static bool kernel_offers;
/* What to add to the next reply of this thread. */
static _Thread_local uint32_t next_stack_depth;
static _Thread_local int32_t next_backing_id;

static uint32_t word_at(const void *body, size_t position)
{
    uint32_t word;
    memcpy(&word, (const char *)body + position * sizeof word, sizeof word);
    return word;
}

static void set_bits(const struct iovec *body, size_t position, uint32_t bits)
{
    if (body->iov_len < (position + 1) * sizeof bits)
        return;
    bits |= word_at(body->iov_base, position);
    memcpy((char *)body->iov_base + position * sizeof bits, &bits, sizeof bits);
}

static ssize_t read_request(int fd, void *buffer, size_t size, void *userdata)
{
    (void)userdata;
    const size_t header = sizeof(struct fuse_in_header);
    ssize_t got = read(fd, buffer, size);
    const char *body = (const char *)buffer + header;
    if (got >= (ssize_t)(header + (INIT_IN_FLAGS2 + 1) * sizeof(uint32_t)) &&
        word_at(buffer, offsetof(struct fuse_in_header, opcode) / sizeof(uint32_t)) == FUSE_INIT)
        kernel_offers = word_at(body, INIT_FLAGS) & INIT_EXT &&
                        word_at(body, INIT_IN_FLAGS2) & INIT_PASSTHROUGH;
    return got;
}

static ssize_t write_reply(int fd, struct iovec *parts, int count, void *userdata)
{
    (void)userdata;
    if (count == 2 && next_stack_depth) {
        set_bits(&parts[1], INIT_FLAGS, INIT_EXT);
        set_bits(&parts[1], INIT_OUT_FLAGS2, INIT_PASSTHROUGH);
        set_bits(&parts[1], INIT_OUT_STACK_DEPTH, next_stack_depth);
    } else if (count == 2 && next_backing_id) {
        set_bits(&parts[1], OPEN_FLAGS, OPEN_PASSTHROUGH);
        set_bits(&parts[1], OPEN_BACKING_ID, (uint32_t)next_backing_id);
    }
    next_stack_depth = 0;
    next_backing_id = 0;
    return writev(fd, parts, count);
}

int stg_passthrough_attach(struct fuse_session *session)
{
    static const struct fuse_custom_io io = { .read = read_request, .writev = write_reply };
    return fuse_session_custom_io(session, &io, fuse_session_fd(session));
}

bool stg_passthrough_request(struct fuse_conn_info *conn, bool stacked)
{
    (void)conn;
    if (kernel_offers)
        next_stack_depth = stacked ? 2 : 1;
    return kernel_offers;
}

int stg_passthrough_reply_open(fuse_req_t request, struct fuse_file_info *file, int32_t backing_id)
{
    next_backing_id = backing_id;
    return fuse_reply_open(request, file);
}

#endif
