/* order.h - what the orchestrator asks of a node: to hold exactly some slots of one object. */
#pragma once

#include "shardstage/error.h"
#include "shardstage/object.h"

#include <jansson.h>

#define STG_ORDER_PEERS_MAX 64

struct stg_peer {
    char *address;
    uint64_t slots;
};

/* docs/daemon-api.md explains the fields. An order owns all that it points to. */
struct stg_order {
    int64_t number; /* 0 for one that the node gave itself, to keep what a reader fetched */
    struct stg_object object;
    uint64_t slots;
    struct stg_id_text drive;
    int64_t user;
    int64_t priority;
    bool verify;
    bool inspect;
    bool rebuild;
    struct stg_peer *peers;
    size_t peer_count;
};

/* With number 0 and no slots. */
struct stg_order *stg_order_new(const struct stg_object *object);
void stg_order_free(struct stg_order *order); /* accepts NULL */

/* One that only drops needs no more than its number and id. */
int stg_order_parse(const json_t *json, struct stg_order **out, struct stg_error *err);

/* A copy that owns its strings, in one allocation that starts at its store. */
struct stg_object stg_object_clone(const struct stg_object *object);
void stg_object_release(struct stg_object *clone);
