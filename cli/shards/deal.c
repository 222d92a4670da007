#include "shards/deal.h"

#include "shards/matching.h"

#define NO_HOST UINT32_MAX

/* Every rank is given room for one shard more than the shortest share. The room that is too much is
 * filled by a group of blanks, at most one a rank, which the matching moves to where they do least
 * harm. Without hosts they go to the last ranks, so that rank r gets shards r, r + world and so on.
 */
#define BLANKS 0

struct cli_deal {
    const uint32_t *host_of_rank;
    uint32_t world;
    uint32_t host_count;
    uint32_t *group_of_shard;
    size_t shard_count;
    struct cli_match_group *groups; /* of shards with the same homes and percent */
    uint32_t *percents;
    size_t group_count;
    struct cli_match_edge *edges;
    size_t edge_count;
    uint32_t *slots; /* a hash table of groups; BLANKS marks a free slot */
    size_t slot_count;
};

uint32_t cli_deal_place_of(uint32_t rank, uint32_t world, uint32_t places)
{
    uint32_t each = world / places;
    uint32_t in_larger = world % places * (each + 1);
    return rank < in_larger ? rank / (each + 1) : world % places + (rank - in_larger) / each;
}

/* Makes room for one more item in an array that doubles when count is a power of two. */
static void *grown(void *items, size_t count, size_t size)
{
    return count & (count - 1) ? items : stg_resize(items, STG_MAX(2 * count, 1), size);
}

static uint32_t add_group(struct cli_deal *deal, uint32_t percent)
{
    deal->groups = grown(deal->groups, deal->group_count, sizeof *deal->groups);
    deal->percents = grown(deal->percents, deal->group_count, sizeof *deal->percents);
    deal->groups[deal->group_count] = (struct cli_match_group){ .first_edge = deal->edge_count };
    deal->percents[deal->group_count] = percent;
    return deal->group_count++;
}

static void add_edge(struct cli_deal *deal, uint32_t group, uint32_t host, uint32_t limit)
{
    deal->edges = grown(deal->edges, deal->edge_count, sizeof *deal->edges);
    deal->edges[deal->edge_count++] = (struct cli_match_edge){ group, host, limit, 0 };
    deal->groups[group].edge_count++;
}

/* The blanks' edges run from the last host to the first, and their limits count its ranks. */
static struct cli_match_edge *blanks_on(const struct cli_deal *deal, uint32_t host)
{
    return &deal->edges[deal->host_count - 1 - host];
}

struct cli_deal *cli_deal_new(const uint32_t *host_of_rank, uint32_t world, uint32_t host_count)
{
    struct cli_deal *deal = stg_alloc(1, sizeof *deal);
    *deal = (struct cli_deal){ host_of_rank, world, host_count, .slot_count = 64 };
    deal->slots = stg_alloc(deal->slot_count, sizeof *deal->slots);
    add_group(deal, UINT32_MAX);
    for (uint32_t host = host_count; host > 0; host--)
        add_edge(deal, BLANKS, host - 1, 0);
    for (uint32_t rank = 0; rank < world; rank++)
        blanks_on(deal, host_of_rank[rank])->limit++;
    return deal;
}

void cli_deal_free(struct cli_deal *deal)
{
    free(deal->group_of_shard);
    free(deal->groups);
    free(deal->percents);
    free(deal->edges);
    free(deal->slots);
    free(deal);
}

static bool same_group(const struct cli_deal *deal, uint32_t a, uint32_t b)
{
    const struct cli_match_edge *left = &deal->edges[deal->groups[a].first_edge];
    const struct cli_match_edge *right = &deal->edges[deal->groups[b].first_edge];
    bool same = deal->percents[a] == deal->percents[b] &&
                deal->groups[a].edge_count == deal->groups[b].edge_count;
    for (uint32_t i = 0; same && i < deal->groups[a].edge_count; i++)
        same = left[i].host == right[i].host;
    return same;
}

/* The slot of the group that equals this one, or the free slot where it belongs. */
static uint32_t *slot_for(const struct cli_deal *deal, uint32_t group)
{
    uint64_t hash = deal->percents[group];
    for (uint32_t i = 0; i < deal->groups[group].edge_count; i++)
        hash = ((hash ^ hash >> 29) + deal->edges[deal->groups[group].first_edge + i].host + 1) *
               UINT64_C(0x9e3779b97f4a7c15);
    for (size_t at = hash >> 32;; at++) {
        uint32_t *slot = &deal->slots[at & (deal->slot_count - 1)];
        if (*slot == BLANKS || same_group(deal, *slot, group))
            return slot;
    }
}

static void grow_slots(struct cli_deal *deal)
{
    free(deal->slots);
    deal->slot_count *= 4;
    deal->slots = stg_alloc(deal->slot_count, sizeof *deal->slots);
    for (uint32_t group = BLANKS + 1; group < deal->group_count; group++)
        *slot_for(deal, group) = group;
}

void cli_deal_add(struct cli_deal *deal, const uint32_t *homes, uint32_t home_count,
                  uint32_t percent)
{
    if (2 * deal->group_count > deal->slot_count)
        grow_slots(deal);
    uint32_t group = add_group(deal, percent);
    for (uint32_t i = 0; i < home_count; i++)
        add_edge(deal, group, homes[i], UINT32_MAX);
    uint32_t *slot = slot_for(deal, group);
    if (*slot == BLANKS) {
        *slot = group;
    } else {
        deal->group_count--;
        deal->edge_count -= home_count;
    }
    deal->groups[*slot].items++;
    deal->group_of_shard =
        grown(deal->group_of_shard, deal->shard_count, sizeof *deal->group_of_shard);
    deal->group_of_shard[deal->shard_count++] = *slot;
}

static int by_falling_percent(const void *left, const void *right, void *context)
{
    const uint32_t *percents = context;
    uint32_t a = *(const uint32_t *)left;
    uint32_t b = *(const uint32_t *)right;
    if (percents[a] != percents[b])
        return percents[a] > percents[b] ? -1 : 1;
    return (a > b) - (a < b);
}

/* Fills in the edges, and room with what each host can still take. */
static void match(struct cli_deal *deal, enum cli_even even, uint32_t *room)
{
    uint32_t longer = even == CLI_EVEN_DROP ? 0 : deal->shard_count % deal->world;
    deal->groups[BLANKS].items = deal->world - longer;
    for (uint32_t host = 0; host < deal->host_count; host++)
        room[host] = blanks_on(deal, host)->limit * (deal->shard_count / deal->world + 1);
    STG_AUTO_FREE uint32_t *order = stg_alloc(deal->group_count, sizeof *order);
    for (uint32_t group = 0; group < deal->group_count; group++)
        order[group] = group;
    qsort_r(order, deal->group_count, sizeof *order, by_falling_percent, deal->percents);
    cli_match(&(struct cli_matching){ deal->groups, order, deal->group_count, deal->edges,
                                      deal->edge_count, room, deal->host_count });
}

static uint32_t take_home(struct cli_deal *deal, struct cli_match_group *group)
{
    for (; group->edge_count > 0; group->first_edge++, group->edge_count--) {
        struct cli_match_edge *edge = &deal->edges[group->first_edge];
        if (edge->taken > 0) {
            edge->taken--;
            return edge->host;
        }
    }
    return NO_HOST;
}

/* Goes round the ranks, for the shards that are local to none. open lists those ranks whose host
 * may still have room, and is thinned out as it is passed. */
struct round {
    uint32_t *open;
    size_t count;
    size_t read;
    size_t kept;
};

static uint32_t take_any(const struct cli_deal *deal, struct round *round, uint32_t *room)
{
    while (round->count > 0) {
        if (round->read == round->count) {
            *round = (struct round){ round->open, .count = round->kept };
            continue;
        }
        uint32_t rank = round->open[round->read++];
        uint32_t host = deal->host_of_rank[rank];
        if (room[host] > 0) {
            room[host]--;
            round->open[round->kept++] = rank;
            return host;
        }
    }
    return NO_HOST;
}

/* Links each host's ranks into a ring through next, and puts the first of each in turn. */
static void ring_ranks(const struct cli_deal *deal, uint32_t *next, uint32_t *turn)
{
    for (uint32_t rank = deal->world; rank > 0; rank--)
        turn[deal->host_of_rank[rank - 1]] = rank - 1;
    for (uint32_t rank = deal->world; rank > 0; rank--) {
        next[rank - 1] = turn[deal->host_of_rank[rank - 1]];
        turn[deal->host_of_rank[rank - 1]] = rank - 1;
    }
}

uint32_t *cli_deal_finish(struct cli_deal *deal, enum cli_even even)
{
    STG_AUTO_FREE uint32_t *room = stg_alloc(deal->host_count, sizeof *room);
    STG_AUTO_FREE uint32_t *turn = stg_alloc(deal->host_count, sizeof *turn);
    STG_AUTO_FREE uint32_t *next = stg_alloc(deal->world, sizeof *next);
    STG_AUTO_FREE uint32_t *open = stg_alloc(deal->world, sizeof *open);
    match(deal, even, room);
    ring_ranks(deal, next, turn);
    struct round round = { .open = open };
    for (; round.count < deal->world; round.count++)
        open[round.count] = round.count;
    uint32_t *ranks = stg_alloc(deal->shard_count + 1, sizeof *ranks);
    for (size_t shard = 0; shard < deal->shard_count; shard++) {
        uint32_t host = take_home(deal, &deal->groups[deal->group_of_shard[shard]]);
        if (host == NO_HOST)
            host = take_any(deal, &round, room);
        ranks[shard] = host == NO_HOST ? CLI_RANK_NONE : turn[host];
        if (host != NO_HOST)
            turn[host] = next[turn[host]];
    }
    return ranks;
}

uint32_t *cli_deal_share(const uint32_t *ranks, uint32_t shard_count, uint32_t rank, uint32_t world,
                         enum cli_even even, uint32_t *share_count)
{
    uint32_t longest = (shard_count + world - 1) / world;
    uint32_t *share = stg_alloc(longest + 1, sizeof *share);
    uint32_t count = 0;
    for (uint32_t shard = 0; shard < shard_count; shard++)
        if (ranks[shard] == rank)
            share[count++] = shard;
    if (even == CLI_EVEN_PAD && shard_count > 0 && count < longest) {
        /* One of its own is as local as the rest, and no other rank reads it. */
        share[count] = count > 0 ? share[0] : rank % shard_count;
        count++;
    }
    *share_count = count;
    return share;
}
