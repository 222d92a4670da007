/* vigil.h - telling from the board whether a worker still does its job. */
#pragma once

#include "supervisor/board.h"

/* Start it zeroed for each worker, once that is ready. */
struct stg_vigil {
    int64_t checked_ms;
    int64_t awake_ms;   /* since when the supervisor itself has been running */
    uint64_t received;  /* the board's count */
    int64_t reading_ms; /* when that last rose, or there was nothing to read */
};

/* Call it several times a second. unread says that the kernel has requests waiting. Fails with
 * ETIMEDOUT and the reason if the worker has to go. */
int stg_vigil_check(struct stg_vigil *vigil, struct stg_board *board, bool unread,
                    struct stg_error *err);

/* Whether the worker has no request and is getting none. */
bool stg_vigil_is_idle(const struct stg_board *board);

/* For when a worker has ended: its requests now wait for the next. With blame, each is a step
 * nearer to being given up. */
void stg_vigil_park(struct stg_board *board, bool blame);
