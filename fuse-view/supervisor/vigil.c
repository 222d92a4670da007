#include "supervisor/vigil.h"

#include "caller.h"
#include "shardstage/system.h"
#include "supervisor/policy.h"

#include <errno.h>

static bool is_overdue(const struct stg_vigil *vigil, const struct stg_flight *flight,
                       int64_t active_ms, int64_t timeout_ms)
{
    int64_t now_ms = vigil->checked_ms;
    enum stg_lateness lateness = stg_lateness(now_ms - STG_MAX(active_ms, vigil->awake_ms),
                                              flight->allowed_ms - now_ms, timeout_ms);
    return lateness == STG_OVERDUE ||
           (lateness == STG_OVERDUE_IF_KILLED && stg_thread_is_dying(flight->caller));
}

static int check_flights(const struct stg_vigil *vigil, struct stg_board *board,
                         struct stg_error *err)
{
    bool settled = vigil->checked_ms - vigil->awake_ms > board->timeout_ms;
    for (struct stg_flight *flight = board->flights; flight < board->flights + STG_FLIGHTS;
         flight++) {
        uint64_t number = flight->number;
        int64_t active_ms = flight->active_ms;
        if (number && active_ms && is_overdue(vigil, flight, active_ms, board->timeout_ms))
            return stg_fail(err, ETIMEDOUT, NULL,
                            "it is stuck on a request of process %d (opcode %u)", flight->caller,
                            flight->opcode);
        /* An earlier worker's, and it has not come again: its caller has had an error, or died. */
        if (number && !active_ms && settled && flight->allowed_ms == STG_FLIGHT_PARKED)
            stg_flight_end(board, number);
    }
    return 0;
}

int stg_vigil_check(struct stg_vigil *vigil, struct stg_board *board, bool unread,
                    struct stg_error *err)
{
    int64_t now_ms = stg_now_ms();
    /* When the whole machine or control group was suspended, the worker is not to blame. */
    if (!vigil->checked_ms || stg_is_frozen(2 * (now_ms - vigil->checked_ms), board->timeout_ms))
        vigil->awake_ms = vigil->reading_ms = now_ms;
    vigil->checked_ms = now_ms;
    uint64_t received = board->received;
    if (!unread || received != vigil->received)
        vigil->reading_ms = now_ms;
    vigil->received = received;
    int64_t beat_ms = board->beat_ms;
    if (stg_is_frozen(now_ms - STG_MAX(beat_ms, vigil->awake_ms), board->timeout_ms))
        return stg_fail(err, ETIMEDOUT, NULL, "it is frozen");
    if (stg_lateness(now_ms - vigil->reading_ms, 0, board->timeout_ms) == STG_OVERDUE)
        return stg_fail(err, ETIMEDOUT, NULL, "it reads no requests");
    return check_flights(vigil, board, err);
}

/* A thread counts as a transfer until its flight is on the board, and before it takes it off. */
bool stg_vigil_is_idle(const struct stg_board *board)
{
    if (board->transfers > 0)
        return false;
    for (size_t i = 0; i < STG_FLIGHTS; i++) {
        if (board->flights[i].number && board->flights[i].active_ms)
            return false;
    }
    return board->transfers == 0;
}

void stg_vigil_park(struct stg_board *board, bool blame)
{
    for (struct stg_flight *flight = board->flights; flight < board->flights + STG_FLIGHTS;
         flight++) {
        if (!flight->number)
            continue;
        flight->strikes += blame && flight->active_ms;
        flight->active_ms = 0;
        flight->allowed_ms = STG_FLIGHT_PARKED;
    }
}
