#include "shards/locality.h"

#include "output.h"
#include "shards/deal.h"

#include "shardstage/api.h"

#include <ctype.h>
#include <string.h>

struct cli_node_host {
    uint32_t node; /* first, so that one comparison serves these and plain numbers */
    uint32_t host;
};

static int by_number(const void *left, const void *right)
{
    uint32_t a = *(const uint32_t *)left;
    uint32_t b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

/* Nodes report their host without its domain. */
static size_t short_length(const char *name)
{
    return isdigit((unsigned char)name[0]) ? strlen(name) : strcspn(name, ".");
}

static const json_t *find_host(const json_t *hosts, const char *name)
{
    return json_object_getn(hosts, name, short_length(name));
}

static uint32_t number_host(json_t *hosts, const char *name)
{
    if (!find_host(hosts, name))
        json_object_setn_new_nocheck(hosts, name, short_length(name),
                                     json_integer((json_int_t)json_object_size(hosts)));
    return (uint32_t)json_integer_value(find_host(hosts, name));
}

static void place_nodes(struct cli_locality *locality, const json_t *hosts, const json_t *nodes)
{
    locality->nodes = stg_alloc(json_array_size(nodes) + 1, sizeof *locality->nodes);
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        const json_t *host = find_host(hosts, stg_json_string(node, "name"));
        if (host || (host = find_host(hosts, stg_json_string(node, "host"))))
            locality->nodes[locality->node_count++] = (struct cli_node_host){
                (uint32_t)stg_json_int(node, "id"),
                (uint32_t)json_integer_value(host),
            };
    }
    qsort(locality->nodes, locality->node_count, sizeof *locality->nodes, by_number);
}

void cli_locality_init(struct cli_locality *locality, const struct stg_strings *names,
                       uint32_t world, const json_t *nodes)
{
    *locality = (struct cli_locality){ .host_of_rank = stg_alloc(world, sizeof(uint32_t)) };
    STG_AUTO_JSON json_t *hosts = json_object(); /* from name to number; only those with a rank */
    for (uint32_t rank = 0; names->count > 0 && rank < world; rank++)
        locality->host_of_rank[rank] =
            number_host(hosts, names->items[cli_deal_place_of(rank, world, names->count)]);
    locality->host_count = STG_MAX(json_object_size(hosts), 1);
    locality->homes = stg_alloc(locality->host_count, sizeof *locality->homes);
    locality->slots = stg_alloc(locality->host_count, sizeof *locality->slots);
    place_nodes(locality, hosts, nodes);
}

void cli_locality_clear(struct cli_locality *locality)
{
    free(locality->host_of_rank);
    free(locality->homes);
    free(locality->nodes);
    free(locality->slots);
}

/* Fills slots, and lists in homes the hosts that hold any. */
static uint32_t gather(struct cli_locality *locality, const struct stg_hints *hints, uint64_t entry)
{
    uint32_t count = 0;
    size_t holders = stg_hints_count(hints, entry);
    for (size_t i = 0; i < holders; i++) {
        struct stg_holder holder = stg_hints_holder(hints, entry, i);
        const struct cli_node_host *found =
            bsearch(&holder.node, locality->nodes, locality->node_count, sizeof *found, by_number);
        if (!found || !holder.slots)
            continue;
        if (!locality->slots[found->host])
            locality->homes[count++] = found->host;
        locality->slots[found->host] |= holder.slots;
    }
    return count;
}

uint32_t cli_locality_find(struct cli_locality *locality, const struct stg_hints *hints,
                           uint64_t entry, const struct stg_object *object, uint32_t *percent)
{
    uint32_t holders = gather(locality, hints, entry);
    uint32_t count = 0;
    uint64_t most_bytes = 0;
    for (uint32_t i = 0; i < holders; i++) {
        uint32_t host = locality->homes[i];
        uint64_t bytes = stg_slots_bytes(object->size, object->stripe_size, locality->slots[host]);
        locality->slots[host] = 0;
        if (bytes > most_bytes)
            count = 0;
        if (bytes >= most_bytes)
            locality->homes[count++] = host;
        most_bytes = STG_MAX(most_bytes, bytes);
    }
    qsort(locality->homes, count, sizeof *locality->homes, by_number);
    *percent = count > 0 ? (uint32_t)cli_percent((int64_t)most_bytes, (int64_t)object->size) : 0;
    return count;
}
