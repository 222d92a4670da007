/* pace.h - a limit on bytes a second. Pure: the caller supplies the time and the lock.
 *
 * Bytes are paid for before they move, and idle time saves up only a tenth of a second, so the
 * limit holds even for a transfer of one large piece. Start it zeroed, then set rate. */
#pragma once

#include <stdint.h>

struct stg_pace {
    uint64_t rate; /* 0 is no limit */
    double credit;
    uint64_t awaited; /* the size that was last told to wait */
    int64_t updated_ms;
};

/* How long until that many bytes may move; 0 is now. Spends nothing. */
int64_t stg_pace_delay_ms(struct stg_pace *pace, uint64_t bytes, int64_t now_ms);
void stg_pace_spend(struct stg_pace *pace, uint64_t bytes);
