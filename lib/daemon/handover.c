/* A reload request is the caller's variables, each ending in NUL, up to the end of the stream. The
 * answer is a struct stg_error, whose code is 0 on success. */
#include "daemon/handover.h"

#include "shardstage/daemon.h"
#include "shardstage/net.h"
#include "shardstage/system.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define ENVIRONMENT_BYTES_MAX 262144
#define TIMEOUT_MS 5000

int stg_pid_file_claim(const char *path, struct stg_error *err)
{
    STG_AUTO_CLOSE int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0644);
    if (fd < 0)
        return stg_fail(err, errno, "check --pid-file", "cannot open %s: %m", path);
    struct flock lock = { .l_type = F_WRLCK };
    if (fcntl(fd, F_SETLK, &lock) < 0)
        return stg_fail(err, EBUSY, "stop it first", "another daemon holds %s", path);
    if (fchmod(fd, 0644) < 0 || ftruncate(fd, 0) < 0 || dprintf(fd, "%d\n", (int)getpid()) < 0)
        return stg_fail(err, errno, "free some space", "cannot write %s: %m", path);
    return stg_take_fd(&fd);
}

pid_t stg_daemon_pid(const char *pid_file)
{
    STG_AUTO_CLOSE int fd = open(pid_file, O_RDONLY | O_CLOEXEC);
    struct flock lock = { .l_type = F_WRLCK };
    if (fd < 0 || fcntl(fd, F_GETLK, &lock) < 0 || lock.l_type == F_UNLCK)
        return 0;
    return STG_MAX(lock.l_pid, 0);
}

static char *socket_path(const char *pid_file)
{
    STG_AUTO_FREE char *real = realpath(pid_file, NULL);
    return stg_format("%s.sock", real ? real : pid_file);
}

static void set_timeouts(int fd)
{
    const struct timeval limit = { .tv_sec = TIMEOUT_MS / 1000 };
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
}

int stg_handover_listen(const char *pid_file, struct stg_error *err)
{
    STG_AUTO_FREE char *path = socket_path(pid_file);
    int fd = stg_listen(path, err);
    if (fd >= 0)
        chmod(path, 0600); /* a second guard: accept checks the peer */
    return fd;
}

int stg_handover_accept(int listener, struct stg_strings *environment)
{
    STG_AUTO_CLOSE int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    struct ucred peer;
    socklen_t peer_size = sizeof peer;
    if (fd < 0 || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) < 0 ||
        (peer.uid != 0 && peer.uid != geteuid()))
        return -EACCES;
    set_timeouts(fd);
    STG_AUTO_FREE char *text = stg_alloc(ENVIRONMENT_BYTES_MAX + 1, 1);
    ssize_t size = recv(fd, text, ENVIRONMENT_BYTES_MAX, MSG_WAITALL);
    /* An empty variable closes the list, which tells it from a caller that was cut off. */
    if (size < 1 || text[size - 1] != '\0' || (size > 1 && text[size - 2] != '\0'))
        return -EPROTO;
    for (const char *entry = text; *entry; entry += strlen(entry) + 1)
        stg_strings_add(environment, entry);
    return stg_take_fd(&fd);
}

void stg_handover_answer(int fd, const struct stg_error *error)
{
    static const struct stg_error success = { 0 };
    stg_write_all(fd, error ? error : &success, sizeof success);
}

int stg_daemon_reload(const char *pid_file, struct stg_error *err)
{
    STG_AUTO_FREE char *path = socket_path(pid_file);
    STG_AUTO_CLOSE int fd = stg_connect(path, TIMEOUT_MS, err);
    if (fd < 0)
        return fd;
    set_timeouts(fd);
    STG_AUTO(stg_strings_clear) struct stg_strings environment = { 0 };
    stg_config_capture_environment(&environment);
    stg_strings_add(&environment, "");
    for (size_t i = 0; i < environment.count; i++)
        if (send(fd, environment.items[i], strlen(environment.items[i]) + 1, MSG_NOSIGNAL) < 0)
            break;
    shutdown(fd, SHUT_WR);
    struct stg_error answer;
    if (recv(fd, &answer, sizeof answer, MSG_WAITALL) != sizeof answer)
        return stg_fail(err, ETIMEDOUT, "restart it", "the daemon of %s does not answer", pid_file);
    if (answer.code == 0)
        return 0;
    return stg_fail(err, answer.code, answer.remedy, "%s", answer.cause);
}
