/* succession.h - keeping one worker on the connection. For one thread, which must outlive them. */
#pragma once

#include "supervisor/child.h"
#include "supervisor/connection.h"
#include "supervisor/keep.h"
#include "supervisor/vigil.h"

struct stg_succession {
    char *const *arguments;
    const char *program; /* the path that an upgrade runs */
    int program_fd;      /* what is run now */
    int former_fd;       /* what to go back to until an upgrade has proved itself, or -1 */
    struct stg_config *config;
    struct stg_shared mapping;
    struct stg_board *board;
    struct stg_keep *keep;
    struct stg_connection connection;
    bool may_resend;
    bool upgrade_wanted;

    struct stg_child worker;
    int64_t ready_ms; /* 0 while it starts */
    struct stg_vigil vigil;

    unsigned failures;  /* workers in a row that were not steady */
    int64_t restart_ms; /* when to start the next */
    int64_t served_ms;  /* when a worker last did its job */
    uint64_t answered;  /* the board's count at that time */
    bool refusing;      /* callers get EIO, since none has for too long */
    int exit_status;
};

/* Starts the first worker and waits until it is ready. */
int stg_succession_begin(struct stg_succession *succession, struct stg_error *err);

/* Does what is due. False once the worker or the mount has been stopped from outside. */
bool stg_succession_step(struct stg_succession *succession);

/* Stops the worker, and gives it a few seconds to finish. */
void stg_succession_end(struct stg_succession *succession);
