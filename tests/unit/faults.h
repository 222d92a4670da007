/* faults.h - system calls that kill the process, or fail, at the Nth change to the disk.
 *
 * The one source of a program that includes this defines them, so SQLite's go through them too. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

/* NOLINTBEGIN(misc-definitions-in-headers) */
#define KILL (-1)

static _Atomic int calls_left; /* until the fault; 0 for none */
static _Atomic int fault;      /* an errno, or KILL; ENOMEM is for power_cut.h's allocations */
static void (*before_change)(void);
static _Atomic int write_stride = 1; /* only one write in so many counts as a change */
static _Atomic int writes;

static bool counts_down(void)
{
    int left = calls_left;
    while (left > 0 && !atomic_compare_exchange_weak(&calls_left, &left, left - 1))
        continue;
    return left == 1;
}

static bool strikes(void)
{
    if (before_change)
        before_change();
    if (fault == ENOMEM || !counts_down())
        return false;
    if (fault == KILL)
        raise(SIGKILL);
    errno = fault;
    return true;
}

#define FAULTY(...) (strikes() ? -1 : syscall(__VA_ARGS__))

ssize_t pwrite64(int fd, const void *data, size_t size, off64_t offset)
{
    return writes++ % write_stride == 0 && strikes()
               ? -1
               : syscall(SYS_pwrite64, fd, data, size, offset);
}

int ftruncate64(int fd, off64_t size)
{
    return (int)FAULTY(SYS_ftruncate, fd, size);
}

int fallocate64(int fd, int mode, off64_t offset, off64_t length)
{
    return (int)FAULTY(SYS_fallocate, fd, mode, offset, length);
}

int renameat(int from_fd, const char *from, int to_fd, const char *to)
{
    return (int)FAULTY(SYS_renameat2, from_fd, from, to_fd, to, 0);
}

int unlinkat(int folder_fd, const char *name, int flags)
{
    return (int)FAULTY(SYS_unlinkat, folder_fd, name, flags);
}
/* NOLINTEND(misc-definitions-in-headers) */
