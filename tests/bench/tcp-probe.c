/* tcp-probe.c - what plain TCP carries: sendfile at one end, 1 MiB reads at the other.
 *
 *   tcp-probe serve ADDRESS FILE...        prints a line once it listens, then sends the files
 *                                          over and over to one client at a time
 *   tcp-probe serve-reno ADDRESS FILE...   the same with Reno, not the system's congestion control
 *   tcp-probe receive SECONDS ADDRESS...   one stream, on a thread of its own, from each */
#include "probe.h"

#include "shardstage/net.h"
#include "shardstage/scope.h"

#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/socket.h>

enum { READ_BYTES = 1 << 20, SEND_BYTES = 1 << 30, CONNECT_TIMEOUT_MS = 5000 };

struct stream {
    pthread_t thread;
    const char *address;
    double deadline_s;
    uint64_t bytes;
};

/* False once the client has gone. */
static bool send_file(int client, const char *path)
{
    STG_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        err(1, "cannot open %s", path);
    ssize_t sent;
    do
        sent = sendfile(client, fd, NULL, SEND_BYTES);
    while (sent > 0);
    return sent == 0;
}

static _Noreturn void serve(const char *address, bool reno, char **paths, size_t count)
{
    struct stg_error error;
    int listener = or_exit(stg_listen(address, &error), &error);
    fcntl(listener, F_SETFL, 0);
    if (reno && setsockopt(listener, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno")) < 0)
        err(1, "cannot choose Reno on %s", address);
    signal(SIGPIPE, SIG_IGN);
    printf("{\"port\": %d}\n", stg_socket_port(listener));
    fflush(stdout);
    for (;;) {
        STG_AUTO_CLOSE int client = accept(listener, NULL, NULL);
        if (client < 0)
            err(1, "cannot accept on %s", address);
        for (size_t i = 0; send_file(client, paths[i]);)
            i = (i + 1) % count;
    }
}

static void *drain(void *argument)
{
    struct stream *stream = argument;
    struct stg_error error;
    STG_AUTO_CLOSE int fd =
        or_exit(stg_connect(stream->address, CONNECT_TIMEOUT_MS, &error), &error);
    STG_AUTO_FREE char *buffer = stg_alloc(READ_BYTES, 1);
    while (now_s() < stream->deadline_s) {
        ssize_t got = read(fd, buffer, READ_BYTES);
        if (got <= 0)
            errx(1, "the stream from %s ended", stream->address);
        stream->bytes += got;
    }
    return NULL;
}

static void receive(double duration_s, char **addresses, size_t count)
{
    STG_AUTO_FREE struct stream *streams = stg_alloc(count, sizeof *streams);
    double started_s = now_s();
    for (size_t i = 0; i < count; i++) {
        streams[i] =
            (struct stream){ .address = addresses[i], .deadline_s = started_s + duration_s };
        if (pthread_create(&streams[i].thread, NULL, drain, &streams[i]) != 0)
            errx(1, "cannot start a thread");
    }
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        pthread_join(streams[i].thread, NULL);
        bytes += streams[i].bytes;
    }
    printf("{\"bytes\": %" PRIu64 ", \"seconds\": %f}\n", bytes, now_s() - started_s);
}

int main(int argc, char **argv)
{
    if (argc < 4)
        errx(2, "usage: tcp-probe serve[-reno] ADDRESS FILE... | receive SECONDS ADDRESS...");
    bool reno = strcmp(argv[1], "serve-reno") == 0;
    if (reno || strcmp(argv[1], "serve") == 0)
        serve(argv[2], reno, argv + 3, argc - 3);
    receive(strtod(argv[2], NULL), argv + 3, argc - 3);
    return 0;
}
