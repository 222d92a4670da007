/* Augmenting paths, found breadth first over the hosts. */
#include "shards/matching.h"

#include "shardstage/scope.h"

#define NONE UINT32_MAX

struct host {
    uint32_t first; /* of its edges in search.by_host */
    uint32_t count;
    uint32_t cursor; /* where the last search succeeded; what lies before it is likely used up */
    uint32_t gains;  /* the edge by which this search would bring it an item */
    uint32_t loses;  /* the edge of another host that would give that item up, or NONE */
    bool seen;       /* stays set after a failed search: no path will ever lead through it */
};

struct search {
    const struct cli_matching *matching;
    struct host *hosts;
    uint32_t *by_host;
    uint32_t *queue;
    size_t queued;
    size_t *expanded; /* for each group, the last search that tried its hosts */
    size_t number;
};

static void index_edges(struct search *search)
{
    const struct cli_matching *matching = search->matching;
    for (size_t i = 0; i < matching->edge_count; i++)
        search->hosts[matching->edges[i].host].count++;
    for (uint32_t i = 0, first = 0; i < matching->host_count; i++) {
        search->hosts[i].first = first;
        first += search->hosts[i].count;
        search->hosts[i].count = 0;
    }
    for (uint32_t i = 0; i < matching->edge_count; i++) {
        struct host *host = &search->hosts[matching->edges[i].host];
        search->by_host[host->first + host->count++] = i;
    }
}

/* Queues the hosts to which an item of the group could go. Returns one that has room, or NONE. */
static uint32_t expand_group(struct search *search, uint32_t number, uint32_t loses)
{
    const struct cli_matching *matching = search->matching;
    if (search->expanded[number] == search->number)
        return NONE;
    search->expanded[number] = search->number;
    const struct cli_match_group *group = &matching->groups[number];
    for (uint32_t i = group->first_edge; i < group->first_edge + group->edge_count; i++) {
        const struct cli_match_edge *edge = &matching->edges[i];
        struct host *host = &search->hosts[edge->host];
        if (host->seen || edge->taken == edge->limit)
            continue;
        host->seen = true;
        host->gains = i;
        host->loses = loses;
        search->queue[search->queued++] = edge->host;
        if (matching->room[edge->host] > 0)
            return edge->host;
    }
    return NONE;
}

static uint32_t expand_host(struct search *search, struct host *host)
{
    for (uint32_t step = 0; step < host->count; step++) {
        uint32_t index = search->by_host[host->first + host->cursor];
        const struct cli_match_edge *edge = &search->matching->edges[index];
        uint32_t found = edge->taken > 0 ? expand_group(search, edge->group, index) : NONE;
        if (found != NONE)
            return found;
        host->cursor = host->cursor + 1 == host->count ? 0 : host->cursor + 1;
    }
    return NONE;
}

static uint32_t find_room(struct search *search, uint32_t group)
{
    search->number++;
    search->queued = 0;
    uint32_t found = expand_group(search, group, NONE);
    for (size_t next = 0; found == NONE && next < search->queued; next++)
        found = expand_host(search, &search->hosts[search->queue[next]]);
    for (size_t i = 0; found != NONE && i < search->queued; i++)
        search->hosts[search->queue[i]].seen = false;
    return found;
}

static const struct host *previous_host(const struct search *search, const struct host *host)
{
    return host->loses == NONE ? NULL : &search->hosts[search->matching->edges[host->loses].host];
}

/* Moves up to wanted items along the path that ends at last, and returns how many. */
static uint32_t shift(const struct search *search, uint32_t last, uint32_t wanted)
{
    struct cli_match_edge *edges = search->matching->edges;
    uint32_t amount = STG_MIN(wanted, search->matching->room[last]);
    for (const struct host *at = &search->hosts[last]; at; at = previous_host(search, at)) {
        amount = STG_MIN(amount, edges[at->gains].limit - edges[at->gains].taken);
        if (at->loses != NONE)
            amount = STG_MIN(amount, edges[at->loses].taken);
    }
    for (const struct host *at = &search->hosts[last]; at; at = previous_host(search, at)) {
        edges[at->gains].taken += amount;
        if (at->loses != NONE)
            edges[at->loses].taken -= amount;
    }
    search->matching->room[last] -= amount;
    return amount;
}

void cli_match(const struct cli_matching *matching)
{
    STG_AUTO_FREE struct host *hosts = stg_alloc(matching->host_count + 1, sizeof *hosts);
    STG_AUTO_FREE uint32_t *by_host = stg_alloc(matching->edge_count + 1, sizeof *by_host);
    STG_AUTO_FREE uint32_t *queue = stg_alloc(matching->host_count + 1, sizeof *queue);
    STG_AUTO_FREE size_t *expanded = stg_alloc(matching->group_count + 1, sizeof *expanded);
    struct search search = { matching, hosts, by_host, queue, .expanded = expanded };
    index_edges(&search);
    for (size_t i = 0; i < matching->group_count; i++) {
        uint32_t group = matching->order[i];
        uint32_t left = matching->groups[group].items;
        for (uint32_t host; left > 0 && (host = find_room(&search, group)) != NONE;)
            left -= shift(&search, host, left);
    }
}
