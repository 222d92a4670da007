#include "supervisor/policy.h"

#include "shardstage/scope.h"

#define PROMPT_RESTARTS 3
#define FIRST_DELAY_MS 10
#define DOUBLINGS_MAX 7U

bool stg_is_frozen(int64_t silent_ms, int64_t timeout_ms)
{
    return silent_ms > timeout_ms / 2;
}

enum stg_lateness stg_lateness(int64_t quiet_ms, int64_t allowed_ms, int64_t timeout_ms)
{
    if (quiet_ms <= timeout_ms)
        return STG_IN_TIME;
    return allowed_ms > 0 ? STG_OVERDUE_IF_KILLED : STG_OVERDUE;
}

bool stg_is_hopeless(uint32_t strikes, int64_t age_ms, int64_t timeout_ms)
{
    return strikes >= 2 && age_ms >= timeout_ms;
}

int64_t stg_restart_delay_ms(unsigned failures)
{
    if (failures <= PROMPT_RESTARTS)
        return 0;
    return (int64_t)FIRST_DELAY_MS << STG_MIN(failures - PROMPT_RESTARTS - 1, DOUBLINGS_MAX);
}
