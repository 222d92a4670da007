#include "base/threads.h"

#include "shardstage/log.h"

#include <linux/ioprio.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>

void stg_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline_ms)
{
    struct timespec when = { .tv_sec = deadline_ms / 1000,
                             .tv_nsec = deadline_ms % 1000 * 1000000 };
    pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, &when);
}

pthread_t stg_thread_start(const char *name, void *(*run)(void *), void *argument)
{
    pthread_t thread;
    int code = pthread_create(&thread, NULL, run, argument);
    if (code != 0) {
        stg_log(STG_LOG_ERROR, "cannot start the %s thread: %s", name, strerror(code));
        abort();
    }
    pthread_setname_np(thread, name);
    return thread;
}

void stg_thread_yield_disk(void)
{
    /* The lowest best-effort level. The idle class could starve staging for good. */
    syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, IOPRIO_PRIO_VALUE(IOPRIO_CLASS_BE, 7));
}
