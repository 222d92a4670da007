/* Turns at sending, on a simulated link that divides itself equally among connections. */
#include "serve/share.h"
#include "unit.h"

#define LINK_BYTES_PER_MS 100000
#define RUN_MS 20000
#define START_MS 5000

struct flow {
    struct stg_share_client *client;
    bool background;
    uint64_t cap_bytes_per_ms; /* of the client's own link, or 0 */
    bool stalled;
    uint32_t wanted_bytes; /* or 0, for as much as it may */
    struct stg_claim claim;
    uint64_t left_bytes;
    uint64_t sent_bytes;
    int64_t longest_wait_ms;
};

static void claim_next(struct stg_share *share, struct flow *flow, int64_t now_ms)
{
    flow->claim = (struct stg_claim){
        .client = flow->client,
        .wanted_bytes = flow->wanted_bytes ? flow->wanted_bytes : 4 * STG_MIB,
        .background = flow->background,
    };
    stg_share_arrive(share, &flow->claim, now_ms);
}

static bool give_turn(struct stg_share *share, struct flow *flows, size_t count, int64_t now_ms)
{
    struct flow *best = NULL;
    for (struct flow *flow = flows; flow < flows + count; flow++) {
        if (!flow->claim.turn && stg_share_due_ms(share, &flow->claim) <= now_ms &&
            (!best || stg_claim_precedes(&flow->claim, &best->claim) ||
             (!stg_claim_precedes(&best->claim, &flow->claim) &&
              flow->claim.since_ms < best->claim.since_ms)))
            best = flow;
    }
    if (!best || stg_share_delay_ms(share, &best->claim, now_ms) > 0)
        return false;
    best->longest_wait_ms = STG_MAX(best->longest_wait_ms, now_ms - best->claim.since_ms);
    stg_share_begin(share, &best->claim, now_ms);
    best->left_bytes = STG_MIN(best->claim.wanted_bytes, best->claim.limit_bytes);
    return true;
}

static void transmit(struct stg_share *share, struct flow *flows, size_t count, int64_t now_ms)
{
    uint64_t room = LINK_BYTES_PER_MS;
    size_t sending = 0;
    for (size_t i = 0; i < count; i++)
        sending += flows[i].claim.turn && !flows[i].stalled;
    for (struct flow *flow = flows; flow < flows + count && sending > 0; flow++) {
        if (!flow->claim.turn || flow->stalled)
            continue;
        uint64_t bytes = STG_MIN(room / sending, flow->left_bytes);
        bytes = flow->cap_bytes_per_ms ? STG_MIN(bytes, flow->cap_bytes_per_ms) : bytes;
        sending--;
        room -= bytes;
        flow->sent_bytes += bytes;
        flow->left_bytes -= bytes;
        if (flow->left_bytes == 0) {
            stg_share_end(share, &flow->claim, now_ms);
            claim_next(share, flow, now_ms);
        }
    }
}

static void simulate(struct flow *flows, size_t count, uint64_t rate)
{
    struct stg_share share = { .pace.rate = rate };
    for (size_t i = 0; i < count; i++)
        claim_next(&share, &flows[i], START_MS);
    for (int64_t now_ms = START_MS; now_ms < START_MS + RUN_MS; now_ms++) {
        while (give_turn(&share, flows, count, now_ms))
            ;
        transmit(&share, flows, count, now_ms);
    }
}

static uint64_t percent_of_link(const struct flow *flows, size_t first, size_t end)
{
    uint64_t bytes = 0;
    for (size_t i = first; i < end; i++)
        bytes += flows[i].sent_bytes;
    return (100 * bytes + RUN_MS * LINK_BYTES_PER_MS / 2) / (RUN_MS * LINK_BYTES_PER_MS);
}

static void more_connections_get_a_client_no_more_of_the_link(void **state)
{
    (void)state;
    struct stg_share_client clients[3] = { 0 };
    struct flow flows[12] = { 0 };
    for (size_t i = 0; i < STG_COUNT(flows); i++)
        flows[i].client = &clients[(i >= 1) + (i >= 4)];
    simulate(flows, STG_COUNT(flows), 0);
    assert_in_range(percent_of_link(flows, 0, 1), 30, 36);
    assert_in_range(percent_of_link(flows, 1, 4), 30, 36);
    assert_in_range(percent_of_link(flows, 4, 12), 30, 36);
}

static void a_rate_is_kept_and_shared_equally(void **state)
{
    (void)state;
    struct stg_share_client clients[2] = { 0 };
    struct flow flows[9] = { 0 };
    for (size_t i = 0; i < STG_COUNT(flows); i++)
        flows[i].client = &clients[i >= 1];
    simulate(flows, STG_COUNT(flows), 1000 * LINK_BYTES_PER_MS / 5);
    assert_int_equal(percent_of_link(flows, 0, 1), 10);
    assert_int_equal(percent_of_link(flows, 1, 9), 10);
}

static void a_slow_client_leaves_the_rest_of_the_link_to_others(void **state)
{
    (void)state;
    struct stg_share_client clients[2] = { 0 };
    struct flow flows[] = {
        { .client = &clients[0], .cap_bytes_per_ms = LINK_BYTES_PER_MS / 10 },
        { .client = &clients[1] },
        { .client = &clients[1] },
    };
    simulate(flows, STG_COUNT(flows), 0);
    assert_int_equal(percent_of_link(flows, 0, 1), 10);
    assert_in_range(percent_of_link(flows, 1, 3), 85, 90);
}

static void a_stalled_connection_holds_up_no_other(void **state)
{
    (void)state;
    struct stg_share_client clients[2] = { 0 };
    struct flow flows[] = {
        { .client = &clients[0], .cap_bytes_per_ms = LINK_BYTES_PER_MS / 10 },
        { .client = &clients[1], .stalled = true },
        { .client = &clients[1] },
    };
    simulate(flows, STG_COUNT(flows), 0);
    assert_in_range(percent_of_link(flows, 2, 3), 85, 90);
    struct flow with_peer[] = { flows[1], { .client = &clients[0], .background = true } };
    simulate(with_peer, STG_COUNT(with_peer), 0);
    assert_in_range(percent_of_link(with_peer, 1, 2), 90, 100);
}

static void peers_yield_to_a_reader_and_still_move(void **state)
{
    (void)state;
    struct stg_share_client clients[2] = { 0 };
    struct flow flows[25] = { 0 };
    for (size_t i = 0; i < STG_COUNT(flows); i++)
        flows[i] = (struct flow){ .client = &clients[i >= 1], .background = i >= 1 };
    simulate(flows, STG_COUNT(flows), 0);
    assert_in_range(percent_of_link(flows, 0, 1), 85, 92);
    assert_in_range(percent_of_link(flows, 1, 25), 7, 12);
    for (size_t i = 1; i < STG_COUNT(flows); i++)
        assert_in_range(flows[i].longest_wait_ms, 1, STG_SHARE_PATIENCE_MS);
}

static void small_reads_that_never_wait_do_not_slow_peers(void **state)
{
    (void)state;
    struct stg_share_client clients[2] = { 0 };
    struct flow flows[] = {
        { .client = &clients[0], .wanted_bytes = 4096 },
        { .client = &clients[1], .background = true },
    };
    struct stg_share share = { 0 };
    claim_next(&share, &flows[0], START_MS);
    stg_share_begin(&share, &flows[0].claim, START_MS);
    stg_share_end(&share, &flows[0].claim, START_MS);
    claim_next(&share, &flows[1], START_MS);
    assert_true(give_turn(&share, &flows[1], 1, START_MS));
    assert_int_equal(flows[1].claim.limit_bytes, STG_SHARE_PORTION_BYTES);
}

static void a_newcomer_is_not_owed_all_that_others_have_had(void **state)
{
    (void)state;
    struct stg_share share = { .level_bytes = 100 * STG_GIB };
    struct stg_share_client client = { 0 };
    stg_share_arrive(&share, &(struct stg_claim){ .client = &client }, START_MS);
    assert_in_range(share.level_bytes - client.served_bytes, 1, 8 * STG_MIB);
    stg_share_forget(&share, &client);
    assert_null(share.laggard);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(more_connections_get_a_client_no_more_of_the_link),
        cmocka_unit_test(a_rate_is_kept_and_shared_equally),
        cmocka_unit_test(a_slow_client_leaves_the_rest_of_the_link_to_others),
        cmocka_unit_test(a_stalled_connection_holds_up_no_other),
        cmocka_unit_test(peers_yield_to_a_reader_and_still_move),
        cmocka_unit_test(small_reads_that_never_wait_do_not_slow_peers),
        cmocka_unit_test(a_newcomer_is_not_owed_all_that_others_have_had),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
