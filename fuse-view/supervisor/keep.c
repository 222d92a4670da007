#include "supervisor/keep.h"

#include "shardstage/log.h"
#include "shardstage/system.h"
#include "shardstage/threads.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/socket.h>

#define NO_KEY UINT64_MAX
#define TIMEOUT_S 1

struct order {
    uint64_t key;
    uint64_t receipt; /* sent back once it is done, unless 0 */
};

union control {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

static bool send_order(int socket_fd, struct order order, int fd)
{
    union control control = { .space = { 0 } };
    struct iovec part = { &order, sizeof order };
    struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };
    if (fd >= 0) {
        control.header.cmsg_len = CMSG_LEN(sizeof fd);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket_fd, &message, MSG_NOSIGNAL)) > 0;
}

/* Receipts that a dead or impatient worker left unread are passed over. */
static bool send_and_wait(int socket_fd, uint64_t key, int fd)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static uint32_t serial;
    STG_HOLD(&lock);
    const struct order order = { key, (uint64_t)getpid() << 32 | ++serial };
    bool going = send_order(socket_fd, order, fd);
    for (uint64_t receipt = 0; going && receipt != order.receipt;)
        going = TEMP_FAILURE_RETRY(recv(socket_fd, &receipt, sizeof receipt, 0)) > 0;
    return going;
}

bool stg_keep_put(struct stg_board *board, uint32_t key, int fd, bool wait)
{
    static struct stg_log_limit complaints;
    bool sent = wait ? send_and_wait(board->keep_fd, key, fd)
                     : send_order(board->keep_fd, (struct order){ key, 0 }, fd);
    if (!sent)
        stg_log_limited(&complaints, "cannot hand a file to the supervisor: %s",
                        stg_errno_name(errno));
    return sent;
}

int stg_keep_inherit(struct stg_board *board, uint32_t key)
{
    int fd = board->kept[key];
    return fd > 0 && fcntl(fd, F_SETFD, FD_CLOEXEC) == 0 ? fd : -1;
}

static void hold(struct stg_board *board, uint32_t key, int fd)
{
    board->kept_end = STG_MAX(board->kept_end, key + 1);
    int old = atomic_exchange(&board->kept[key], fd);
    if (old > 0)
        close(old);
}

static bool take_order(struct stg_keep *keep)
{
    struct order order;
    union control control;
    struct iovec part = { &order, sizeof order };
    struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control
    };
    if (TEMP_FAILURE_RETRY(recvmsg(keep->fd, &message, MSG_CMSG_CLOEXEC)) != sizeof order)
        return false;
    int fd = 0;
    if (CMSG_FIRSTHDR(&message))
        memcpy(&fd, CMSG_DATA(&control.header), sizeof fd);
    if (order.key < STG_KEPT_MAX)
        hold(keep->board, (uint32_t)order.key, fd);
    if (order.receipt)
        send(keep->fd, &order.receipt, sizeof order.receipt, MSG_DONTWAIT | MSG_NOSIGNAL);
    return true;
}

static void *take_orders(void *keep)
{
    while (take_order(keep))
        continue;
    return NULL;
}

int stg_keep_start(struct stg_keep *keep, struct stg_board *board, struct stg_error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return stg_fail(err, errno, NULL, "cannot make a socket for the worker: %m");
    const struct timeval limit = { .tv_sec = TIMEOUT_S };
    setsockopt(ends[1], SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    setsockopt(ends[1], SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
    *keep = (struct stg_keep){ .board = board, .fd = ends[0] };
    board->keep_fd = ends[1];
    int rc = stg_spawn(&keep->thread, "keep", take_orders, keep, err);
    if (rc < 0) {
        keep->board = NULL;
        close(ends[0]);
        close(ends[1]);
    }
    return rc;
}

void stg_keep_settle(struct stg_keep *keep)
{
    send_and_wait(keep->board->keep_fd, NO_KEY, -1);
}

void stg_keep_stop(struct stg_keep *keep)
{
    if (!keep->board)
        return;
    shutdown(keep->fd, SHUT_RDWR);
    pthread_join(keep->thread, NULL);
    struct stg_board *board = STG_TAKE(keep->board);
    for (uint32_t key = 0; key < board->kept_end; key++)
        hold(board, key, 0);
    close(keep->fd);
    close(board->keep_fd);
}
