#include "s3/retry.h"

#define BACKOFF_FIRST_MS 50
#define BACKOFF_MAX_MS 4000
#define PROBE_MS 1500
#define STALL_FIRST_MAX_MS 10000
#define STALL_MIN_MS 250
#define BUDGET_RETRIES 64
#define RETRY_COST_MS 100
#define RETRIES_PER_SUCCESS 2

static int64_t patience_ms(enum stg_s3_fault fault, const struct stg_s3_history *history)
{
    switch (fault) {
    case STG_S3_PASSING:
        return history->timeout_ms;
    case STG_S3_UNREACHABLE:
    case STG_S3_NO_TLS:
        return history->probing ? STG_MIN(PROBE_MS, history->timeout_ms) : history->timeout_ms;
    case STG_S3_NOT_S3:  /* a load balancer while the store restarts */
    case STG_S3_EXPIRED: /* new credentials may be on their way */
        return history->probing ? 0 : history->timeout_ms;
    default:
        return 0;
    }
}

int64_t stg_s3_patience_left_ms(enum stg_s3_fault fault, const struct stg_s3_history *history)
{
    return patience_ms(fault, history) - history->idle_ms;
}

int64_t stg_s3_retry_delay_ms(enum stg_s3_fault fault, const struct stg_s3_history *history,
                              uint32_t random)
{
    int64_t left_ms = stg_s3_patience_left_ms(fault, history);
    if (left_ms <= 0)
        return STG_S3_GIVE_UP;
    int64_t ceiling_ms = (int64_t)BACKOFF_FIRST_MS << STG_MIN(history->failures, 16U);
    ceiling_ms = STG_MIN(ceiling_ms, BACKOFF_MAX_MS);
    /* Half is fixed, so that a throttling store gets relief; half is drawn, to spread clients. */
    int64_t delay_ms = ceiling_ms / 2 + random % (ceiling_ms / 2 + 1);
    return STG_MIN(delay_ms, left_ms);
}

bool stg_s3_budget_spend(struct stg_s3_budget *budget, int64_t now_ms)
{
    budget->owed_ms = STG_MAX(budget->owed_ms - (now_ms - budget->settled_ms), 0);
    budget->settled_ms = now_ms;
    if (budget->owed_ms > (BUDGET_RETRIES - 1) * RETRY_COST_MS)
        return false;
    budget->owed_ms += RETRY_COST_MS;
    return true;
}

void stg_s3_budget_earn(struct stg_s3_budget *budget)
{
    budget->owed_ms = STG_MAX(budget->owed_ms - RETRIES_PER_SUCCESS * RETRY_COST_MS, 0);
}

int64_t stg_s3_stall_ms(const struct stg_s3_history *history)
{
    int64_t window_ms = STG_MIN(history->timeout_ms / 2, STALL_FIRST_MAX_MS);
    window_ms <<= STG_MIN(history->stalls, 16U); /* the store may be slow, not dead */
    window_ms = STG_MIN(window_ms, history->timeout_ms - history->idle_ms);
    return STG_MAX(window_ms, STALL_MIN_MS);
}
