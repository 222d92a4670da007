/* reader.c - reads files on one thread and reports how fast.
 *
 *   reader sequential SECONDS FILE...   1 MiB reads; whole passes until SECONDS have gone by
 *   reader checked SECONDS FILE...      the same, with a CRC32C of all the bytes
 *   reader random SECONDS FILE...       4 KiB reads at aligned random offsets
 *
 * SIGTERM ends the reading early, with a report. */
#include "probe.h"

#include "shardstage/object.h"
#include "shardstage/scope.h"

#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

enum { SEQUENTIAL_BYTES = 1 << 20, RANDOM_BYTES = 4096, READS_PER_CLOCK_CHECK = 256 };

struct run {
    char **paths;
    size_t count;
    bool checked;
    double deadline_s;
    uint64_t bytes;
    uint64_t reads;
    double longest_read_s;
    uint32_t crc;
};

static volatile sig_atomic_t stopped;
static _Alignas(4096) char buffer[SEQUENTIAL_BYTES];

static void stop(int number)
{
    (void)number;
    stopped = 1;
}

static bool has_time(const struct run *run)
{
    return !stopped && now_s() < run->deadline_s;
}

static int open_file(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        err(1, "cannot open %s", path);
    return fd;
}

/* The wait for open counts towards the file's first read. */
static void read_through(struct run *run, const char *path)
{
    double started_s = now_s();
    STG_AUTO_CLOSE int fd = open_file(path);
    while (!stopped) {
        ssize_t got = read(fd, buffer, sizeof buffer);
        if (got < 0 && !stopped)
            err(1, "cannot read %s", path);
        if (got <= 0)
            return;
        double took_s = now_s() - started_s;
        run->longest_read_s = STG_MAX(run->longest_read_s, took_s);
        run->bytes += got;
        run->reads++;
        if (run->checked)
            run->crc = stg_crc32c(run->crc, buffer, got);
        started_s = now_s();
    }
}

static void read_sequentially(struct run *run)
{
    do {
        for (size_t i = 0; i < run->count && !stopped; i++)
            read_through(run, run->paths[i]);
    } while (has_time(run));
}

/* Marsaglia's xorshift: every contender is asked for the same blocks. */
static uint64_t next_random(uint64_t *state)
{
    *state ^= *state << 13;
    *state ^= *state >> 7;
    *state ^= *state << 17;
    return *state;
}

static void read_randomly(struct run *run)
{
    struct file {
        int fd;
        off_t blocks;
    };
    STG_AUTO_FREE struct file *files = stg_alloc(run->count, sizeof *files);
    for (size_t i = 0; i < run->count; i++) {
        files[i].fd = open_file(run->paths[i]);
        files[i].blocks = lseek(files[i].fd, 0, SEEK_END) / RANDOM_BYTES;
        if (files[i].blocks <= 0)
            errx(1, "%s is shorter than one block", run->paths[i]);
    }
    uint64_t state = UINT64_C(0x9e3779b97f4a7c15);
    for (; run->reads % READS_PER_CLOCK_CHECK != 0 || has_time(run); run->reads++) {
        size_t i = next_random(&state) % run->count;
        off_t offset = (off_t)(next_random(&state) % files[i].blocks) * RANDOM_BYTES;
        if (pread(files[i].fd, buffer, RANDOM_BYTES, offset) != RANDOM_BYTES)
            err(1, "cannot read %s", run->paths[i]);
        run->bytes += RANDOM_BYTES;
    }
    for (size_t i = 0; i < run->count; i++)
        close(files[i].fd);
}

int main(int argc, char **argv)
{
    if (argc < 4)
        errx(2, "usage: reader sequential|checked|random SECONDS FILE...");
    signal(SIGTERM, stop);
    double started_s = now_s();
    struct run run = { .paths = argv + 3,
                       .count = argc - 3,
                       .checked = strcmp(argv[1], "checked") == 0,
                       .deadline_s = started_s + strtod(argv[2], NULL) };
    if (strcmp(argv[1], "random") == 0)
        read_randomly(&run);
    else
        read_sequentially(&run);
    printf("{\"bytes\": %" PRIu64 ", \"reads\": %" PRIu64 ", \"seconds\": %f, "
           "\"longest_read_s\": %f, \"crc\": %" PRIu32 "}\n",
           run.bytes, run.reads, now_s() - started_s, run.longest_read_s, run.crc);
    return 0;
}
