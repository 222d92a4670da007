/* orders.h - what a node is told, and what it reports back. docs/daemon-api.md has the fields. */
#pragma once

#include "catalog/catalog.h"

#include <jansson.h>

#define STG_ORDERS_MAX 4096 /* in one reply, and reports in one call */

/* The next orders for the node that made this call, as an array. They then count as sent. */
json_t *stg_orders_take(struct stg_catalog *catalog, struct stg_node *node, const json_t *call);
/* For a node that may have lost them. */
void stg_orders_resend(struct stg_catalog *catalog, struct stg_node *node);
/* Whether any node that is up has yet to drop something. */
bool stg_orders_dropping(struct stg_catalog *catalog);

void stg_report_take(struct stg_catalog *catalog, struct stg_node *node, const json_t *report);

/* Between these two, reports are marked. What the node did not mention, it no longer has. */
void stg_inventory_begin(struct stg_catalog *catalog, struct stg_node *node);
void stg_inventory_end(struct stg_catalog *catalog, struct stg_node *node);
