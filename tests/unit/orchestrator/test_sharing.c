/* Quotas, and whose order is sent next. */
#include "policy/quota.h"
#include "policy/turns.h"
#include "unit.h"

#define UNSET STG_LIMIT_UNSET
#define MIB (INT64_C(1) << 20)

enum { TEAM = 50 };
static gid_t team_gids[] = { 7, TEAM };
static const struct stg_person ada = { 1, team_gids, 2 };
static const struct stg_person bob = { 2, team_gids + 1, 1 };
static const struct stg_person eve = { 3, NULL, 0 };
static const struct stg_principal team = { STG_GROUP, TEAM };

static struct stg_quota_rule rules[] = {
    { { STG_USER, 1 }, { STG_UNLIMITED, UNSET } },
    { { STG_EVERYONE, 0 }, { 60, 3000 } },
    { { STG_GROUP, TEAM }, { 100, 2000 } },
};
static const struct stg_quotas quotas = { rules, STG_COUNT(rules) };

/* Person, dataset, version, follows, bytes and copies. */
static struct stg_claim items[] = {
    { &ada, 1, 10, true, 20, 2 }, { &ada, 1, 10, false, 20, 2 }, { &bob, 1, 10, false, 20, 2 },
    { &bob, 2, 20, true, 15, 1 }, { &eve, 3, 30, true, 70, 1 },
};
static const struct stg_claims claims = { items, STG_COUNT(items) };

static struct stg_allowance allowance(const struct stg_person *person, int64_t dataset,
                                      int64_t version, bool follows)
{
    const struct stg_claim wish = { person, dataset, version, follows, 0, 1 };
    return stg_quota_allowance(&quotas, &claims, &wish);
}

static void a_user_inherits_each_default_and_the_shortest_pin_binds(void **state)
{
    (void)state;
    struct stg_limits limits = stg_quota_limits(&quotas, (struct stg_principal){ STG_USER, 1 });
    assert_int_equal(limits.bytes, STG_UNLIMITED);
    assert_int_equal(limits.max_pin_ms, 3000);
    assert_int_equal(stg_quota_limits(&quotas, (struct stg_principal){ STG_GROUP, 1 }).bytes,
                     STG_UNLIMITED);
    struct stg_principal who;
    assert_int_equal(stg_quota_max_pin(&quotas, &eve, &who), 3000);
    assert_int_equal(stg_quota_max_pin(&quotas, &ada, &who), 2000);
    assert_int_equal(who.id, TEAM);
    assert_int_equal(stg_quota_max_pin(&(struct stg_quotas){ 0 }, &ada, &who), STG_UNLIMITED);
}

static void a_version_counts_once_with_its_copies_and_the_tightest_quota_binds(void **state)
{
    (void)state;
    assert_int_equal(stg_quota_used(&claims, (struct stg_principal){ STG_USER, 1 }), 40);
    assert_int_equal(stg_quota_used(&claims, team), 55);
    assert_int_equal(allowance(&ada, 9, 90, true).room_bytes, 45);
    assert_int_equal(allowance(&ada, 9, 90, true).who.id, TEAM);
    assert_int_equal(allowance(&ada, 2, 20, true).room_bytes, 60);
    assert_int_equal(allowance(&bob, 9, 90, true).room_bytes, 5);
    assert_int_equal(allowance(&bob, 9, 90, true).who.id, bob.uid);
}

static void a_pin_that_moves_frees_only_what_nothing_else_claims(void **state)
{
    (void)state;
    assert_int_equal(allowance(&bob, 2, 21, true).room_bytes, 20);
    assert_int_equal(allowance(&bob, 2, 21, false).room_bytes, 5);
    assert_int_equal(allowance(&ada, 1, 11, true).room_bytes, 45);
}

static void someone_over_quota_keeps_what_they_have_and_gains_nothing(void **state)
{
    (void)state;
    assert_int_equal(allowance(&eve, 3, 30, false).room_bytes, 70);
    assert_int_equal(allowance(&eve, 3, 31, true).room_bytes, 70);
    assert_int_equal(allowance(&eve, 9, 90, true).room_bytes, 0);
}

static void more_copies_must_fit_the_quota_of_everyone_who_claims_them(void **state)
{
    (void)state;
    struct stg_allowance found;
    assert_int_equal(stg_quota_overdrawn(&quotas, &claims, 1, 1, &found), 0);
    assert_int_equal(stg_quota_overdrawn(&quotas, &claims, 3, 1, &found), 0);
    struct stg_claim more[] = { { &ada, 1, 10, true, 20, 3 },
                                { &bob, 1, 10, true, 20, 3 },
                                items[3] };
    assert_int_equal(stg_quota_overdrawn(&quotas, &(struct stg_claims){ more, 3 }, 1, 2, &found),
                     60);
    assert_int_equal(found.who.id, bob.uid);
    assert_int_equal(found.room_bytes, 45);
}

static void the_user_with_the_least_under_way_is_sent_the_next_order(void **state)
{
    (void)state;
    const struct stg_load room = { 100, 100 };
    struct stg_sender senders[] = {
        { .user = 1, .load = { 1, 900 * MIB }, .object = 5, .priority = 1 },
        { .user = 2, .load = { 1000, 1000 }, .object = 6, .priority = 2 },
        { .user = 3 },
    };
    assert_ptr_equal(stg_sender_pick(senders, 3, room), &senders[0]);
    senders[1].load.orders = 800;
    assert_ptr_equal(stg_sender_pick(senders, 3, room), &senders[1]);
    senders[1].load = senders[0].load;
    assert_ptr_equal(stg_sender_pick(senders, 3, room), &senders[0]);
    assert_null(stg_sender_pick(&senders[2], 1, room));
    assert_null(stg_sender_pick(NULL, 0, room));
}

static void a_node_that_others_have_filled_still_takes_a_bounded_share(void **state)
{
    (void)state;
    const struct stg_load full = { 4000, 0 };
    struct stg_sender senders[] = {
        { .user = 1, .load = { 1, MIB << 20 }, .object = 5 },
        { .user = 2, .object = 6 },
    };
    assert_null(stg_sender_pick(&senders[1], 1, full));
    for (struct stg_sender *next; (next = stg_sender_pick(senders, 2, full)); next->load.orders++)
        assert_ptr_equal(next, &senders[1]);
    assert_int_equal(senders[1].load.orders, 512);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_user_inherits_each_default_and_the_shortest_pin_binds),
        cmocka_unit_test(a_version_counts_once_with_its_copies_and_the_tightest_quota_binds),
        cmocka_unit_test(a_pin_that_moves_frees_only_what_nothing_else_claims),
        cmocka_unit_test(someone_over_quota_keeps_what_they_have_and_gains_nothing),
        cmocka_unit_test(more_copies_must_fit_the_quota_of_everyone_who_claims_them),
        cmocka_unit_test(the_user_with_the_least_under_way_is_sent_the_next_order),
        cmocka_unit_test(a_node_that_others_have_filled_still_takes_a_bounded_share),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
