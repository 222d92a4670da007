/* keep.h - descriptors that outlive a worker.
 *
 * The supervisor holds a copy of each under a key that means nothing to it, and the next worker
 * inherits them. So the tables last, an unlinked file stays readable, and a cache node never takes
 * a crash for the end of a file's last writer. */
#pragma once

#include "supervisor/board.h"

#include <pthread.h>

/* The keys. From STG_KEEP_FILES on they are those of outputs. */
enum { STG_KEEP_TABLE, STG_KEEP_LEDGER, STG_KEEP_COUNTERS, STG_KEEP_METRICS_PORT, STG_KEEP_FILES };

/* Has the supervisor hold a copy of fd in place of what it had, or nothing for -1. With wait, it
 * has done so when this returns, unless it is frozen. After false it may go on holding what it had.
 * Thread-safe. */
bool stg_keep_put(struct stg_board *board, uint32_t key, int fd, bool wait);

/* For a new worker, once a key and before any put: the descriptor that it inherited, or -1. */
int stg_keep_inherit(struct stg_board *board, uint32_t key);

/* The supervisor's side. Start it zeroed. */
struct stg_keep {
    struct stg_board *board; /* NULL unless it runs */
    int fd;
    pthread_t thread;
};

int stg_keep_start(struct stg_keep *keep, struct stg_board *board, struct stg_error *err);
/* Returns once all that a dead worker sent is on the board. */
void stg_keep_settle(struct stg_keep *keep);
void stg_keep_stop(struct stg_keep *keep); /* closes all that is kept */
