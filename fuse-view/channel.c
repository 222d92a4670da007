#include "channel.h"

#include "passthrough.h"

#include <linux/fuse.h>
#include <string.h>
#include <unistd.h>

/* From versions of the protocol that older system headers lack. */
#define OPCODE_TMPFILE 51 /* laid out as CREATE is */
#define NUMBER_RESENT (UINT64_C(1) << 63)

static _Thread_local uint64_t request_number;

static ssize_t read_request(int fd, void *buffer, size_t size, void *userdata)
{
    (void)userdata;
    struct fuse_in_header header;
    ssize_t got = read(fd, buffer, size);
    if (got < (ssize_t)sizeof header)
        return got;
    memcpy(&header, buffer, sizeof header);
    request_number = header.unique & ~NUMBER_RESENT;
    if (header.opcode == FUSE_INIT) {
        stg_passthrough_see_init((const char *)buffer + sizeof header, (size_t)got - sizeof header);
    } else if (header.opcode == OPCODE_TMPFILE) {
        header.opcode = FUSE_CREATE;
        memcpy(buffer, &header, sizeof header);
    }
    return got;
}

static ssize_t write_reply(int fd, struct iovec *parts, int count, void *userdata)
{
    (void)userdata;
    stg_passthrough_amend_reply(parts, count);
    return writev(fd, parts, count);
}

int stg_channel_attach(struct fuse_session *session)
{
    static const struct fuse_custom_io io = { .read = read_request, .writev = write_reply };
    return fuse_session_custom_io(session, &io, fuse_session_fd(session));
}

uint64_t stg_channel_request_number(void)
{
    return request_number;
}
