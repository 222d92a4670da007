/* child.h - running shardstage-fuse as a worker, or to ask whether it could be one. */
#pragma once

#include "shardstage/config.h"
#include "supervisor/board.h"

/* A child's first argument is one of these, followed by the board's descriptor. */
#define STG_WORKER_OPTION "--worker="
#define STG_TRIAL_OPTION "--try-worker="

struct stg_launch {
    int program_fd; /* so that it stays the same program, whatever is installed since */
    bool trial;
    char *const *arguments;          /* the supervisor's own */
    const char *mount;               /* overrides the configuration, which may have been edited */
    const struct stg_config *config; /* the latest, for the variables that stores read */
    const struct stg_shared *board;
};

struct stg_child {
    pid_t pid;     /* 0 for none */
    int report_fd; /* readable when it has started or failed, and again when it has ended */
    int64_t started_ms;
};

/* The child is killed if the calling thread ends. */
int stg_child_start(const struct stg_launch *launch, struct stg_child *out, struct stg_error *err);

/* Waits for the outcome of its start. EAGAIN, with nothing in err, if there is none yet. */
int stg_child_report(struct stg_child *child, int timeout_ms, struct stg_error *err);

/* Whether it has ended within the time, in which case it is reaped. status may be NULL. */
bool stg_child_await(struct stg_child *child, int timeout_ms, int *status);

/* Kills and forgets it. False if the kernel still holds one of its threads, and so its files. */
bool stg_child_kill(struct stg_child *child);

/* Has each of its threads start its system call again. */
void stg_child_nudge(const struct stg_child *child);
