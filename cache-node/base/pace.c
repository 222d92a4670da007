#include "base/pace.h"

#include "shardstage/scope.h"

int64_t stg_pace_delay_ms(struct stg_pace *pace, uint64_t bytes, int64_t now_ms)
{
    if (pace->rate == 0)
        return 0;
    double per_ms = (double)pace->rate / 1000;
    double earned = per_ms * (double)(now_ms - pace->updated_ms);
    pace->credit = STG_MIN(pace->credit + earned, per_ms * 100 + (double)pace->awaited);
    pace->updated_ms = now_ms;
    if (pace->credit >= (double)bytes)
        return 0;
    pace->awaited = bytes;
    return (int64_t)(((double)bytes - pace->credit) / per_ms) + 1;
}

void stg_pace_spend(struct stg_pace *pace, uint64_t bytes)
{
    pace->credit = STG_MAX(pace->credit - (double)bytes, 0);
    pace->awaited = 0;
}
