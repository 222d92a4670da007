/* process.h - starting and stopping one daemon, by the conventions of daemon.h. */
#pragma once

#include "shardstage/error.h"

#include <stdbool.h>
#include <sys/types.h>

struct cli_launch {
    const char *program; /* found beside this one */
    const char *name;
    const char *config;
    const char *pid_file;
    const char *log_file;
};

/* Starts it detached and returns once it is usable, or with the error that it gave. */
int cli_process_start(const struct cli_launch *launch, struct stg_error *err);

/* Asks the daemon that holds pid_file to stop, kills it at a deadline or with force at once, and
 * returns when it is gone: 1, or 0 if none was running. */
int cli_process_stop(const char *pid_file, bool force, struct stg_error *err);

/* Whether a signal has stopped the process. */
bool cli_process_suspended(pid_t pid);

/* In a new child: makes fds its descriptors 0 to count - 1, and closes all others. */
void cli_process_keep_only(const int *fds, int count);
