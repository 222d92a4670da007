/* bounded.h - a deadline for a system call that has none, such as one to a drive that hangs. */
#pragma once

#include <stdint.h>

/* Returns what run(*argument) does, which it calls on a thread of its own. *argument is one
 * allocation and must hold all that run touches. At the deadline the thread is left behind to free
 * it, *argument becomes NULL, and the result is -ETIMEDOUT. */
int stg_run_bounded(int (*run)(void *argument), void **argument, int64_t timeout_ms);
