/* world.h - a real catalog with simulated nodes, which keep their own record of what they hold. */
#pragma once

#include "unit.h"

#include "catalog/space.h"
#include "shardstage/text.h"

#include <jansson.h>

enum { NODES_MAX = 16, OBJECTS_MAX = 256 };
#define STRIPE STG_MIB

struct world {
    char dir[32];
    struct stg_catalog *catalog;
    uint64_t sizes[OBJECTS_MAX];
    uint64_t held[NODES_MAX][OBJECTS_MAX];
    json_t *inbox[NODES_MAX]; /* orders taken and not yet carried out */
    int failure;              /* the errno with which every fetch from the store ends, or 0 */
    uint64_t store_bytes;
    uint64_t peer_bytes;
    size_t verdicts; /* that nodes have given */
};

int world_set_up(void **state);
int world_tear_down(void **state);
#define WORLD_TEST(test) cmocka_unit_test_setup_teardown(test, world_set_up, world_tear_down)

/* Nodes are known by their order of adding, from 0. */
struct stg_node *world_node(const struct world *world, size_t index);
void world_add_node(struct world *world, const char *rack, int drives, uint64_t drive_bytes);
void world_set_health(struct world *world, size_t index, enum stg_health health);

/* Of the objects first to first + count - 1. Those that are new get this size. */
int64_t world_add_version(struct world *world, enum stg_layout layout, int copies, int first,
                          int count, uint64_t size);
/* Has its objects checked, which no version's are at first. Call it before any has a verdict. */
void world_check(struct world *world, int64_t version);
/* Reserves and pins it, evicting what is unclaimed. If it does not fit, nothing changes. */
bool world_pin(struct world *world, int64_t version);
void world_unpin(struct world *world, int64_t version);
void world_evict(struct world *world, int64_t version);
void world_settle(struct world *world);    /* places every object again */
void world_rebalance(struct world *world); /* if the cluster is uneven */

/* Each returns how many orders it handled. */
size_t world_take_orders(struct world *world, size_t index, int room);
size_t world_carry_out(struct world *world, size_t index);
void world_converge(struct world *world);

const char *world_state(struct world *world, int64_t version);
uint64_t world_held_bytes(const struct world *world, size_t index);
/* The least number of copies that any stripe of the object has on nodes that are up. */
int world_copies(const struct world *world, int object);
/* Holds the drives' counts and the tallies to a recount. */
void world_audit(struct world *world);
