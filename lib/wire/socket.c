#include "shardstage/wire.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/time.h>

int stg_wire_send(int socket_fd, const void *data, size_t size, int passed_fd, bool more)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = { 0 };
    struct iovec rest = { .iov_base = (void *)data, .iov_len = size };
    struct msghdr message = { .msg_iov = &rest, .msg_iovlen = 1 };
    if (passed_fd >= 0) {
        message.msg_control = control;
        message.msg_controllen = sizeof control;
        struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
        rights->cmsg_level = SOL_SOCKET;
        rights->cmsg_type = SCM_RIGHTS;
        rights->cmsg_len = CMSG_LEN(sizeof(int));
        memcpy(CMSG_DATA(rights), &passed_fd, sizeof(int));
    }
    while (rest.iov_len > 0) {
        ssize_t sent = sendmsg(socket_fd, &message, MSG_NOSIGNAL | (more ? MSG_MORE : 0));
        if (sent < 0 && errno == EINTR)
            continue;
        if (sent < 0)
            return errno == EAGAIN ? -ETIMEDOUT : -errno;
        rest.iov_base = (char *)rest.iov_base + sent;
        rest.iov_len -= sent;
        message.msg_control = NULL;
        message.msg_controllen = 0;
    }
    return 0;
}

void stg_wire_set_timeout(int socket_fd, int timeout_ms)
{
    long bounded_ms = STG_MAX(timeout_ms, 1); /* the kernel takes 0 for no limit */
    struct timeval timeout = { .tv_sec = bounded_ms / 1000, .tv_usec = bounded_ms % 1000 * 1000 };
    setsockopt(socket_fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    setsockopt(socket_fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
}
