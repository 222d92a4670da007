/* Access, states, the order of eviction, and replayed proofs. */
#include "unit.h"

#include "http/replays.h"
#include "policy/access.h"
#include "policy/standing.h"

enum { ADA = 1000, BOB, EVE, VISION = 50, SPEECH };

static gid_t in_vision[] = { VISION };
static gid_t in_speech[] = { SPEECH };
static const struct stg_person ada = { ADA, in_vision, 1 };
static const struct stg_person bob = { BOB, in_vision, 1 };
static const struct stg_person eve = { EVE, in_speech, 1 };

static struct stg_principal admins[] = { { STG_USER, 0 } };
static struct stg_grant grants[] = {
    { { STG_GROUP, VISION }, "default", "s3://data/vision/", false },
    { { STG_USER, ADA }, "default", "s3://data/", false },
    { { STG_EVERYONE, 0 }, "other", "s3://data/vision/", false },
};
static const struct stg_rules rules = { .admins = { admins, 1 },
                                        .grants = grants,
                                        .grant_count = STG_COUNT(grants) };
static const struct stg_rules withdrawn = { .admins = { admins, 1 } };

/* A bit for each of ada, bob and eve. */
static int readers(const struct stg_rules *in_force, struct stg_sharing sharing)
{
    sharing.store = "default";
    sharing.scope = "s3://data/vision/train/";
    sharing.owner = ADA;
    STG_AUTO(stg_principals_clear)
    struct stg_principals list = stg_readers_of(in_force, &sharing, &ada);
    assert_true(stg_principals_include(&list, &(struct stg_person){ 0 }));
    return stg_principals_include(&list, &ada) | stg_principals_include(&list, &bob) << 1 |
           stg_principals_include(&list, &eve) << 2;
}

static void a_rule_covers_its_folder_in_its_store_and_no_longer_name(void **state)
{
    (void)state;
    assert_ptr_equal(stg_grant_find(&rules, "default", "s3://data/vision", &bob), &grants[0]);
    assert_ptr_equal(stg_grant_find(&rules, "default", "s3://data/vision/a", &ada), &grants[1]);
    assert_null(stg_grant_find(&rules, "default", "s3://data/vision2/", &bob));
    assert_null(stg_grant_find(&rules, "default", "s3://data/", &bob));
    assert_null(stg_grant_find(&rules, "default", "s3://data2/", &ada));
    assert_null(stg_grant_find(&rules, "default", "s3://data/vision/", &eve));
}

static void a_share_reaches_beyond_the_rules_only_if_an_administrator_made_it(void **state)
{
    (void)state;
    assert_int_equal(readers(&rules, (struct stg_sharing){ .share = STG_SHARE_RULE }), 3);
    assert_int_equal(readers(&rules, (struct stg_sharing){ .share = STG_SHARE_PRIVATE }), 1);
    struct stg_sharing sharing = { .share = STG_SHARE_GROUP, .gid = VISION };
    assert_int_equal(readers(&rules, sharing), 3);
    assert_int_equal(readers(&withdrawn, sharing), 0);
    sharing.gid = SPEECH;
    assert_int_equal(readers(&rules, sharing), 1);
    sharing.share_granted = true;
    assert_int_equal(readers(&rules, sharing), 5);
    assert_int_equal(readers(&withdrawn, sharing), 4);
    assert_int_equal(readers(&rules, (struct stg_sharing){ .share = STG_SHARE_PUBLIC }), 1);
    assert_int_equal(readers(&withdrawn, (struct stg_sharing){ .owner_granted = true }), 1);
}

static void the_store_with_a_rule_for_the_caller_or_the_nearest_root_is_chosen(void **state)
{
    (void)state;
    struct stg_store_config stores[] = {
        { .name = "other" },
        { .name = "default" },
        { .name = "all", .root = "/" },
        { .name = "nfs", .root = "/nfs" },
    };
    const struct stg_config config = { .stores = stores, .store_count = STG_COUNT(stores) };
    assert_ptr_equal(stg_store_choose(&config, &rules, "s3://data/vision/", &eve), &stores[0]);
    assert_ptr_equal(stg_store_choose(&config, &rules, "s3://else/", &eve), &stores[1]);
    assert_ptr_equal(stg_store_choose(&config, &rules, "file:///nfs2/", &eve), &stores[2]);
    assert_ptr_equal(stg_store_choose(&config, &rules, "file:///nfs/x/", &eve), &stores[3]);
}

static void waiting_ends_only_when_nothing_more_can_come_of_it(void **state)
{
    (void)state;
    const struct {
        enum stg_status status;
        uint64_t staged_bytes;
        struct stg_standing expected;
    } cases[] = {
        { STG_GOOD, 10, { "ready", .done = true } },
        { STG_FILLING, 10, { "staging", .done = false } }, /* a second copy */
        { STG_STALLED, 4, { "staging", .stalled = true } },
        { STG_FAILED, 4, { "failed", .done = true, .failed = true } },
        { STG_REPAIRING, 4, { "degraded", .done = false } },
        { STG_DEGRADED, 4, { "degraded", .stalled = true } },
        { STG_DEGRADED, 10, { "degraded", .done = true } },
        { STG_UNREPAIRED, 4, { "degraded", .done = true, .failed = true } },
    };
    for (size_t i = 0; i < STG_COUNT(cases); i++) {
        struct stg_sums sums = { .bytes = 10, .reserved_bytes = 10 };
        sums.cached_bytes = sums.staged_bytes = cases[i].staged_bytes;
        sums.files[cases[i].status] = 1;
        struct stg_standing standing = stg_standing_of(&sums);
        assert_string_equal(standing.state, cases[i].expected.state);
        assert_int_equal(standing.done, cases[i].expected.done);
        assert_int_equal(standing.failed, cases[i].expected.failed);
        assert_int_equal(standing.stalled, cases[i].expected.stalled);
    }
}

static void superseded_versions_are_evicted_first_and_those_being_staged_last(void **state)
{
    (void)state;
    const struct stg_candidate order[] = {
        { .superseded = true, .used_ms = 9 },
        { .used_ms = 2 },
        { .used_ms = 3 },
        { .staging = true, .used_ms = 1 },
    };
    for (size_t i = 0; i < STG_COUNT(order); i++)
        for (size_t j = 0; j < STG_COUNT(order); j++)
            assert_int_equal(stg_evicts_before(&order[i], &order[j]), i < j);
}

static void a_nonce_is_refused_for_as_long_as_its_proof_is_valid(void **state)
{
    (void)state;
    struct stg_replays *replays = stg_replays_new(1000);
    for (uint64_t i = 0; i < 5000; i++)
        assert_true(stg_replays_admit(replays, i * 0x9e3779b97f4a7c15, (int64_t)i));
    for (uint64_t i = 4000; i < 5000; i++)
        assert_false(stg_replays_admit(replays, i * 0x9e3779b97f4a7c15, 5000));
    assert_true(stg_replays_admit(replays, 0x9e3779b97f4a7c15, 5000));
    stg_replays_free(replays);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rule_covers_its_folder_in_its_store_and_no_longer_name),
        cmocka_unit_test(a_share_reaches_beyond_the_rules_only_if_an_administrator_made_it),
        cmocka_unit_test(the_store_with_a_rule_for_the_caller_or_the_nearest_root_is_chosen),
        cmocka_unit_test(waiting_ends_only_when_nothing_more_can_come_of_it),
        cmocka_unit_test(superseded_versions_are_evicted_first_and_those_being_staged_last),
        cmocka_unit_test(a_nonce_is_refused_for_as_long_as_its_proof_is_valid),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
