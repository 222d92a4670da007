#include "unit.h"

#include "shards/deal.h"
#include "shards/kind.h"

enum { SHARDS_MAX = 200, WORLD_MAX = 24, HOSTS_MAX = 8 };

struct table {
    uint32_t shards;
    uint32_t world;
    uint32_t hosts;
    uint32_t host_of_rank[WORLD_MAX];
    uint32_t homes[SHARDS_MAX]; /* masks */
    uint32_t percents[SHARDS_MAX];
};

static uint32_t draw(uint64_t *seed, uint32_t below)
{
    *seed = *seed * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)(*seed >> 33) % below;
}

static struct table random_table(uint64_t seed, uint32_t shards, uint32_t world, uint32_t hosts)
{
    struct table table = { .shards = draw(&seed, shards + 1) };
    table.world = 1 + draw(&seed, world);
    table.hosts = 1 + draw(&seed, hosts);
    for (uint32_t rank = 0; rank < table.world; rank++)
        table.host_of_rank[rank] = draw(&seed, table.hosts);
    for (uint32_t i = 0; i < table.shards; i++) {
        table.homes[i] = draw(&seed, 1U << table.hosts);
        table.homes[i] &= draw(&seed, 1U << table.hosts);
        table.percents[i] = 25 * (1 + draw(&seed, 4));
    }
    return table;
}

static uint32_t *deal_table(const struct table *table, enum cli_even even)
{
    STG_AUTO(cli_deal_freep)
    struct cli_deal *deal = cli_deal_new(table->host_of_rank, table->world, table->hosts);
    for (uint32_t i = 0; i < table->shards; i++) {
        uint32_t homes[HOSTS_MAX];
        uint32_t count = 0;
        for (uint32_t host = 0; host < table->hosts; host++)
            if (table->homes[i] >> host & 1)
                homes[count++] = host;
        cli_deal_add(deal, homes, count, table->percents[i]);
    }
    return cli_deal_finish(deal, even);
}

static void check_shares(const struct table *table, enum cli_even even)
{
    STG_AUTO_FREE uint32_t *ranks = deal_table(table, even);
    uint32_t floor = table->shards / table->world;
    uint32_t ceiling = (table->shards + table->world - 1) / table->world;
    uint32_t readers[SHARDS_MAX] = { 0 };
    for (uint32_t rank = 0; rank < table->world; rank++) {
        uint32_t count;
        STG_AUTO_FREE uint32_t *share =
            cli_deal_share(ranks, table->shards, rank, table->world, even, &count);
        assert_in_range(count, even == CLI_EVEN_PAD ? ceiling : floor,
                        even == CLI_EVEN_DROP ? floor : ceiling);
        for (uint32_t i = 0; i < count; i++)
            readers[share[i]] |= 1U << rank;
    }
    for (uint32_t i = 0; i < table->shards; i++) {
        assert_true(readers[i] != 0 || even == CLI_EVEN_DROP);
        assert_true(__builtin_popcount(readers[i]) <= 1 || (even == CLI_EVEN_PAD && floor == 0));
    }
}

static void shares_are_disjoint_complete_and_even(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 1500; seed++) {
        struct table table = random_table(seed, seed % 2 ? SHARDS_MAX : 12, WORLD_MAX, HOSTS_MAX);
        check_shares(&table, CLI_EVEN_NO);
        check_shares(&table, CLI_EVEN_DROP);
        check_shares(&table, CLI_EVEN_PAD);
    }
}

static int local_percent(const struct table *table, uint32_t shard, uint32_t rank)
{
    bool local = rank < table->world && table->homes[shard] >> table->host_of_rank[rank] & 1;
    return local ? (int)table->percents[shard] : 0;
}

/* Tries every way of dealing the shards from this one on; rank number world is the discard pile. */
static int best_possible(const struct table *table, enum cli_even even, uint32_t shard,
                         uint32_t *counts)
{
    uint32_t floor = table->shards / table->world;
    int best = shard == table->shards ? 0 : -1000000;
    for (uint32_t rank = 0; shard == table->shards && rank < table->world; rank++)
        if (counts[rank] < floor)
            return -1000000;
    bool drop = even == CLI_EVEN_DROP;
    for (uint32_t rank = 0; shard < table->shards && rank < table->world + drop; rank++) {
        if (rank < table->world && counts[rank] == floor + !drop)
            continue;
        counts[rank]++;
        int sum = local_percent(table, shard, rank) + best_possible(table, even, shard + 1, counts);
        best = STG_MAX(best, sum);
        counts[rank]--;
    }
    return best;
}

static void no_other_deal_is_more_local(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 2000; seed++) {
        struct table table = random_table(seed, 7, 4, 4);
        enum cli_even even = seed % 3 ? CLI_EVEN_NO : CLI_EVEN_DROP;
        STG_AUTO_FREE uint32_t *ranks = deal_table(&table, even);
        int sum = 0;
        for (uint32_t i = 0; i < table.shards; i++)
            sum += local_percent(&table, i, ranks[i]);
        assert_int_equal(sum, best_possible(&table, even, 0, (uint32_t[WORLD_MAX]){ 0 }));
    }
}

static void without_hosts_ranks_take_turns(void **state)
{
    (void)state;
    struct table table = { .shards = 11, .world = 4, .hosts = 1 };
    STG_AUTO_FREE uint32_t *ranks = deal_table(&table, CLI_EVEN_NO);
    for (uint32_t i = 0; i < table.shards; i++)
        assert_int_equal(ranks[i], i % 4);
}

static void ranks_fill_hosts_in_blocks(void **state)
{
    (void)state;
    static const uint32_t seven_on_three[] = { 0, 0, 0, 1, 1, 2, 2 };
    for (uint32_t rank = 0; rank < 7; rank++)
        assert_int_equal(cli_deal_place_of(rank, 7, 3), seven_on_three[rank]);
    assert_int_equal(cli_deal_place_of(1, 2, 5), 1);
}

static void a_million_shards_in_two_copies_are_all_local(void **state)
{
    (void)state;
    enum { SHARDS = 1000000, HOSTS = 500, WORLD = 8 * HOSTS };
    static uint32_t host_of_rank[WORLD];
    static uint32_t homes[SHARDS][2];
    for (uint32_t rank = 0; rank < WORLD; rank++)
        host_of_rank[rank] = cli_deal_place_of(rank, WORLD, HOSTS);
    STG_AUTO(cli_deal_freep) struct cli_deal *deal = cli_deal_new(host_of_rank, WORLD, HOSTS);
    uint64_t seed = 1;
    for (uint32_t i = 0; i < SHARDS; i++) {
        uint32_t first = draw(&seed, HOSTS);
        uint32_t second = (first + 1 + draw(&seed, HOSTS - 1)) % HOSTS;
        homes[i][0] = STG_MIN(first, second);
        homes[i][1] = STG_MAX(first, second);
        cli_deal_add(deal, homes[i], 2, 100);
    }
    STG_AUTO_FREE uint32_t *ranks = cli_deal_finish(deal, CLI_EVEN_NO);
    for (uint32_t i = 0; i < SHARDS; i++)
        assert_true(host_of_rank[ranks[i]] == homes[i][0] || host_of_rank[ranks[i]] == homes[i][1]);
}

static void shards_are_told_from_what_lies_beside_them(void **state)
{
    (void)state;
    static const struct {
        const char *path;
        const char *format;
        enum cli_file_kind kind;
    } cases[] = {
        { "a/00001.tar", "webdataset", CLI_FILE_SHARD },
        { "00001.TAR.GZ", "", CLI_FILE_SHARD },
        { "train-00000-of-01024.gz", "tfrecord", CLI_FILE_SHARD },
        { "train.tfrecords", "", CLI_FILE_SHARD },
        { "backup.tar", "raw", CLI_FILE_DATA },
        { "backup.tar", "tfrecord", CLI_FILE_DATA },
        { "00001.parquet", "webdataset", CLI_FILE_DATA },
        { "c4-00000-of-01024.json.gz", "raw", CLI_FILE_DATA },
        { "00001_stats.json", "webdataset", CLI_FILE_SIDECAR },
        { "00001.tar.idx", "webdataset", CLI_FILE_SIDECAR },
        { "README", "raw", CLI_FILE_SIDECAR },
        { "a/_SUCCESS", "raw", CLI_FILE_HIDDEN },
        { "a/._00001.tar", "webdataset", CLI_FILE_HIDDEN },
        { ".cache/00001.tar", "webdataset", CLI_FILE_HIDDEN },
        { "empty.tar/", "webdataset", CLI_FILE_FOLDER },
    };
    for (size_t i = 0; i < STG_COUNT(cases); i++)
        if (cli_file_kind(cases[i].path, cases[i].format) != cases[i].kind)
            fail_msg("%s in a dataset of format '%s'", cases[i].path, cases[i].format);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shares_are_disjoint_complete_and_even),
        cmocka_unit_test(no_other_deal_is_more_local),
        cmocka_unit_test(without_hosts_ranks_take_turns),
        cmocka_unit_test(ranks_fill_hosts_in_blocks),
        cmocka_unit_test(a_million_shards_in_two_copies_are_all_local),
        cmocka_unit_test(shards_are_told_from_what_lies_beside_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
