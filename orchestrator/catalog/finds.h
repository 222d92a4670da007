/* finds.h - what nodes hold that the catalog cannot account for, as after a restore.
 *
 * A find counts against its drive as unknown_bytes and is never dropped unasked. It becomes a
 * holding when its object is placed, or goes when an administrator prunes. An object is never both
 * a find and a holding on one node. */
#pragma once

#include "catalog/ledger.h"

#include <jansson.h>

struct stg_find {
    struct stg_id hash;
    struct stg_drive *drive; /* NULL if the node has none of it */
    uint64_t slots;
    uint64_t bytes;
    int64_t stripe_size;
};

/* Whether the node has listed all that it holds in this term. Until then, an object that the
 * catalog knows and does not want may be one that was staged after the backup. */
bool stg_finds_node_rejoined(struct stg_catalog *catalog, const struct stg_node *node);

/* Forgets the node's find of this object, and returns whether there was one. */
bool stg_find_forget(struct stg_catalog *catalog, struct stg_node *node, const struct stg_id *hash);
void stg_find_note(struct stg_catalog *catalog, struct stg_node *node, const struct stg_find *find);

/* Around an inventory: what it does not note again is gone. */
void stg_finds_doubt(struct stg_catalog *catalog, struct stg_node *node);
void stg_finds_confirm(struct stg_catalog *catalog, struct stg_node *node);

/* The stripe size that nodes have the object in, or 0. */
uint32_t stg_finds_stripe_size(struct stg_catalog *catalog, const struct stg_id *hash);

/* Adds the object's finds to its placement, in memory. Saving the record then calls absorb. */
void stg_finds_offer(struct stg_catalog *catalog, struct stg_record *record);
void stg_finds_absorb(struct stg_catalog *catalog, const struct stg_record *record);

/* How much of what the version's first entries need is there already. */
uint64_t stg_finds_credit(struct stg_catalog *catalog, int64_t version, int64_t entries,
                          int copies);

/* Has all finds dropped, and returns their bytes. */
uint64_t stg_finds_prune(struct stg_catalog *catalog);
/* Adds the node's next orders to drop finds, up to max in all. */
void stg_finds_order_drops(struct stg_catalog *catalog, const struct stg_node *node, size_t max,
                           json_t *orders);
void stg_finds_resend(struct stg_catalog *catalog, const struct stg_node *node);
