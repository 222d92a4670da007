/* share.h - who may send next, when a node has more to send than its link or its rate allows.
 *
 * TCP shares a link equally among connections, so a fair share among clients takes two rules:
 *
 * 1. A client that is ahead of another busy client sends on one connection at a time.
 * 2. While readers are busy, peers that fill their copies get a tenth of what readers get.
 *
 * Neither rule makes a client wait for another, so a slow one does not idle the link. Under
 * cache.serve_rate the client that has had least goes first. Pure: the caller supplies the time
 * and the lock. Start the structs zeroed. */
#pragma once

#include "base/pace.h"

#include <stdbool.h>

#define STG_SHARE_PORTION_BYTES (UINT32_C(1) << 20) /* the most that one turn sends */
/* A turn that lasts longer, because its client has stalled, stops holding up others. */
#define STG_SHARE_TURN_MS 250
/* A peer gets a block after this long whatever readers want, so that it does not time out. */
#define STG_SHARE_PATIENCE_MS 1000

struct stg_share_client {
    uint64_t served_bytes;
    uint64_t latest_turn;
    int64_t sending_until_ms;
    int64_t busy_until_ms;
};

struct stg_share {
    struct stg_pace pace;
    uint64_t turns_given;
    uint64_t level_bytes; /* what the client that is furthest ahead has had */
    const struct stg_share_client *laggard;
    unsigned readers_waiting;
    unsigned readers_sending;
    int64_t readers_lapse_ms;
    int64_t readers_linger_ms;
    uint64_t background_credit_bytes;
};

struct stg_claim {
    struct stg_share_client *client;
    uint32_t wanted_bytes;
    bool background;
    int64_t since_ms;     /* when it arrived, and later when it began */
    uint64_t turn;        /* 0 until it begins */
    uint32_t limit_bytes; /* what it may then send, in whole blocks */
};

/* Every claim arrives, begins and ends. */
void stg_share_arrive(struct stg_share *share, struct stg_claim *claim, int64_t now_ms);
void stg_share_begin(struct stg_share *share, struct stg_claim *claim, int64_t now_ms);
void stg_share_end(struct stg_share *share, const struct stg_claim *claim, int64_t now_ms);

/* For a client with no claim, before it is freed. */
void stg_share_forget(struct stg_share *share, const struct stg_share_client *client);

/* When the two rules let a claim begin. The end or beginning of another may change that. */
int64_t stg_share_due_ms(const struct stg_share *share, const struct stg_claim *claim);

/* Of two claims that are due, whether a goes before b, which arrived first. */
bool stg_claim_precedes(const struct stg_claim *a, const struct stg_claim *b);

/* How long the rate holds back a claim that is due. */
int64_t stg_share_delay_ms(struct stg_share *share, const struct stg_claim *claim, int64_t now_ms);
