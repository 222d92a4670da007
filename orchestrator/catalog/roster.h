/* roster.h - the nodes and drives of the catalog. Change one in memory and mark its node dirty. */
#pragma once

#include "catalog/catalog.h"

/* Replaces the cluster with the catalog's, keeping each node's contact. A failure sticks in the
 * database, and so fails the next transaction, whose rollback tries again. */
void stg_roster_load(struct stg_catalog *catalog);
void stg_roster_save(struct stg_catalog *catalog);
void stg_roster_clear(struct stg_cluster *cluster);

struct stg_node *stg_roster_find(const struct stg_catalog *catalog, const char *name);
struct stg_node *stg_roster_add(struct stg_catalog *catalog, const char *name);

struct stg_drive *stg_roster_find_drive(const struct stg_node *node, const char *label);
/* These two move the node's other drives in memory. */
struct stg_drive *stg_roster_add_drive(struct stg_catalog *catalog, struct stg_node *node,
                                       const char *label);
void stg_roster_remove_drive(struct stg_catalog *catalog, struct stg_node *node, size_t index);

/* Has all that the node holds looked at again, and tells mounts of the change. */
void stg_roster_unsettle(struct stg_catalog *catalog, struct stg_node *node);
