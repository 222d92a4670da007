#include "serve/chutes.h"

#include "base/threads.h"
#include "disk/io.h"
#include "serve/share.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/sendfile.h>

/* Their pipes take half of what Linux grants a user other than root. */
#define CHUTES_MAX 32
#define SPLICE_MIN_BYTES (256 << 10)

struct chute {
    struct stg_io *io;
    int pipe[2];
    struct chute *next;
};

struct stg_chutes {
    pthread_mutex_t lock;
    bool uring;
    size_t made;
    struct chute *spare;
};

static void free_chute(struct chute *chute)
{
    stg_io_free(chute->io);
    close(chute->pipe[0]);
    close(chute->pipe[1]);
    free(chute);
}

struct stg_chutes *stg_chutes_new(bool uring)
{
    struct stg_chutes *chutes = stg_alloc(1, sizeof *chutes);
    pthread_mutex_init(&chutes->lock, NULL);
    chutes->uring = uring;
    return chutes;
}

void stg_chutes_free(struct stg_chutes *chutes)
{
    for (struct chute *chute; (chute = chutes->spare);) {
        chutes->spare = chute->next;
        free_chute(chute);
    }
    free(chutes);
}

static struct chute *make_chute(bool uring)
{
    struct chute *chute = stg_alloc(1, sizeof *chute);
    chute->pipe[0] = chute->pipe[1] = -1;
    if (pipe2(chute->pipe, O_CLOEXEC) < 0 ||
        fcntl(chute->pipe[0], F_SETPIPE_SZ, STG_SHARE_PORTION_BYTES) < 0) {
        free_chute(chute);
        return NULL;
    }
    chute->io = stg_io_new(uring);
    return chute;
}

static struct chute *take(struct stg_chutes *chutes)
{
    STG_LOCKED(&chutes->lock);
    struct chute *chute = chutes->spare;
    if (chute)
        chutes->spare = chute->next;
    else if (chutes->made < CHUTES_MAX && (chute = make_chute(chutes->uring)))
        chutes->made++;
    return chute;
}

/* After a failure the pipe may still hold bytes, which must reach no other client. */
static void give_back(struct stg_chutes *chutes, struct chute *chute, bool empty)
{
    STG_LOCKED(&chutes->lock);
    if (empty) {
        chute->next = chutes->spare;
        chutes->spare = chute;
    } else {
        chutes->made--;
        free_chute(chute);
    }
}

static int splice_file(struct chute *chute, int socket_fd, int fd, off_t offset, uint32_t length)
{
    for (uint32_t piped = 0; length > 0;) {
        bool filling = piped == 0;
        int moved = filling ? stg_io_splice(chute->io, fd, offset, chute->pipe[1], length)
                            : stg_io_splice(chute->io, chute->pipe[0], -1, socket_fd, piped);
        if (moved <= 0)
            return moved < 0 ? moved : -EIO;
        if (filling) {
            piped = moved;
            offset += moved;
        } else {
            piped -= moved;
            length -= moved;
        }
    }
    return 0;
}

static int send_file(int socket_fd, int fd, off_t offset, size_t length)
{
    while (length > 0) {
        ssize_t sent = TEMP_FAILURE_RETRY(sendfile(socket_fd, fd, &offset, length));
        if (sent <= 0)
            return sent < 0 ? -errno : -EIO;
        length -= sent;
    }
    return 0;
}

int stg_chutes_send(struct stg_chutes *chutes, int socket_fd, int fd, uint64_t offset,
                    uint32_t length)
{
    struct chute *chute = length >= SPLICE_MIN_BYTES ? take(chutes) : NULL;
    if (!chute)
        return send_file(socket_fd, fd, (off_t)offset, length);
    int rc = splice_file(chute, socket_fd, fd, (off_t)offset, length);
    give_back(chutes, chute, rc == 0);
    return rc;
}
