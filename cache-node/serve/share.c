#include "serve/share.h"

#include "shardstage/object.h"
#include "shardstage/scope.h"

#define BACKGROUND_DIVISOR 10
/* A client counts as ahead by more than this. */
#define LEAD_BYTES STG_SHARE_PORTION_BYTES
/* What a client that was idle may catch up on. */
#define CATCH_UP_BYTES (UINT64_C(4) * STG_SHARE_PORTION_BYTES)

void stg_share_arrive(struct stg_share *share, struct stg_claim *claim, int64_t now_ms)
{
    claim->since_ms = now_ms;
    if (claim->background)
        return;
    struct stg_share_client *client = claim->client;
    uint64_t floor = share->level_bytes - STG_MIN(share->level_bytes, CATCH_UP_BYTES);
    client->served_bytes = STG_MAX(client->served_bytes, floor);
    client->busy_until_ms = now_ms + STG_SHARE_TURN_MS;
    share->readers_waiting++;
    const struct stg_share_client *laggard = share->laggard;
    if (!laggard || laggard->busy_until_ms <= now_ms ||
        client->served_bytes < laggard->served_bytes)
        share->laggard = client;
}

void stg_share_forget(struct stg_share *share, const struct stg_share_client *client)
{
    if (share->laggard == client)
        share->laggard = NULL;
}

static int64_t readers_idle_ms(const struct stg_share *share)
{
    if (share->readers_waiting > 0)
        return INT64_MAX;
    return STG_MAX(share->readers_sending ? share->readers_lapse_ms : 0, share->readers_linger_ms);
}

int64_t stg_share_due_ms(const struct stg_share *share, const struct stg_claim *claim)
{
    if (claim->background) {
        if (share->background_credit_bytes >= STG_BLOCK_BYTES)
            return 0;
        return STG_MIN(readers_idle_ms(share), claim->since_ms + STG_SHARE_PATIENCE_MS);
    }
    const struct stg_share_client *laggard = share->laggard;
    if (!laggard || claim->client->served_bytes <= laggard->served_bytes + LEAD_BYTES)
        return 0;
    return STG_MIN(claim->client->sending_until_ms, laggard->busy_until_ms);
}

bool stg_claim_precedes(const struct stg_claim *a, const struct stg_claim *b)
{
    if (a->background || b->background) /* one that is due has done its yielding */
        return !b->background;
    return a->client->served_bytes < b->client->served_bytes;
}

static uint32_t limit_of(const struct stg_share *share, const struct stg_claim *claim,
                         int64_t now_ms)
{
    uint64_t bytes = STG_SHARE_PORTION_BYTES;
    if (share->pace.rate > 0)
        bytes = STG_MIN(bytes, share->pace.rate / 100); /* 10 ms of it */
    if (claim->background && readers_idle_ms(share) > now_ms)
        bytes = STG_MIN(bytes, share->background_credit_bytes);
    return STG_MAX(bytes / STG_BLOCK_BYTES, 1) * STG_BLOCK_BYTES;
}

int64_t stg_share_delay_ms(struct stg_share *share, const struct stg_claim *claim, int64_t now_ms)
{
    uint32_t limit = limit_of(share, claim, now_ms);
    return stg_pace_delay_ms(&share->pace, STG_MIN(claim->wanted_bytes, limit), now_ms);
}

static void charge_reader(struct stg_share *share, const struct stg_claim *claim, uint32_t bytes,
                          int64_t now_ms)
{
    struct stg_share_client *client = claim->client;
    client->served_bytes += bytes;
    client->latest_turn = claim->turn;
    client->sending_until_ms = client->busy_until_ms = now_ms + STG_SHARE_TURN_MS;
    share->level_bytes = STG_MAX(share->level_bytes, client->served_bytes);
    share->readers_waiting--;
    share->readers_sending++;
    share->readers_lapse_ms = now_ms + STG_SHARE_TURN_MS;
    share->background_credit_bytes = STG_MIN(
        share->background_credit_bytes + bytes / BACKGROUND_DIVISOR, STG_SHARE_PORTION_BYTES);
}

void stg_share_begin(struct stg_share *share, struct stg_claim *claim, int64_t now_ms)
{
    claim->limit_bytes = limit_of(share, claim, now_ms);
    claim->turn = ++share->turns_given;
    claim->since_ms = now_ms;
    uint32_t bytes = STG_MIN(claim->wanted_bytes, claim->limit_bytes);
    stg_pace_spend(&share->pace, bytes);
    if (claim->background)
        share->background_credit_bytes -= STG_MIN(share->background_credit_bytes, bytes);
    else
        charge_reader(share, claim, bytes, now_ms);
}

void stg_share_end(struct stg_share *share, const struct stg_claim *claim, int64_t now_ms)
{
    if (claim->background)
        return;
    /* A turn ends with its last bytes still in the kernel. One that was not kept waiting, such as
     * a small random read, shows that the link has room and so holds back no one. */
    int64_t linger_ms = now_ms + STG_MIN(now_ms - claim->since_ms, STG_SHARE_TURN_MS);
    share->readers_sending--;
    share->readers_linger_ms = STG_MAX(share->readers_linger_ms, linger_ms);
    if (claim->client->latest_turn == claim->turn) {
        claim->client->sending_until_ms = now_ms;
        claim->client->busy_until_ms = linger_ms;
    }
}
