/* cluster.h - the cache nodes and their drives, as plain values.
 *
 * Enums here and elsewhere in policy/ are stored in the catalog by number: add only at the end. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum stg_health {
    STG_DOWN, /* silent, and expected back with its data */
    STG_UP,
    STG_LOST, /* silent for so long that others take its place */
};

/* Whether a node that has come into service has had its part of the data. */
enum stg_node_share { STG_PART_GIVEN, STG_PART_DUE, STG_PART_MOVING };

/* What its node last said of outputs on a drive. The catalog keeps the first two, or a restarted
 * orchestrator would give that room to datasets before the node had called. */
struct stg_drive_outputs {
    uint64_t dirty_bytes;
    uint64_t reserve_bytes; /* kept from datasets, though fewer be dirty */
    uint64_t share_bytes;   /* the most that may be dirty */
    uint64_t wanted_bytes;  /* by writers who wait */
};

/* As the node last told it; not in the catalog. */
struct stg_scrubbing {
    bool running;
    int64_t checked_bytes;
    int64_t finished_ms;
    int64_t damaged_stripes;
};

struct stg_drive {
    int64_t id;
    char *label; /* the id that the drive carries */
    char *path;
    char *error; /* NULL while it works */
    uint64_t capacity_bytes;
    uint64_t used_bytes;
    uint64_t reserved_bytes; /* all that it is to keep, with what is on its way out */
    uint64_t wanted_bytes;   /* what will be left when every move has ended */
    uint64_t unknown_bytes;  /* objects that the catalog does not know */
    struct stg_drive_outputs outputs;
    struct stg_scrubbing scrub;
};

enum stg_inventory { STG_INVENTORY_DUE, STG_INVENTORY_OPEN, STG_INVENTORY_DONE };

/* The same as a stg_contact, for a node's calls about outputs. */
struct stg_blob_contact {
    int64_t boot;
    int64_t session;
    enum stg_inventory inventory;
    int64_t listing; /* the stamp at which its inventory began, until what it left out is gone */
    int64_t reported_ms;     /* wall time of its last call after which all its blobs were known */
    uint64_t reserved_bytes; /* as it was last told */
    bool holding;            /* it has blobs, or writers who wait */
    bool has_orders;
    bool put_off; /* the care of some of its copies waits for it to be up */
    struct stg_sending {
        int64_t order; /* 0 for none */
        int64_t bytes;
    } sending[4]; /* how far its large uploads have come */
};

/* What is known from a node's calls since this process started. */
struct stg_contact {
    int64_t clock_ahead_s; /* of its clock from ours, at its last call */
    int64_t heard_ms;
    int64_t listed_ms; /* when it last sent a part of an inventory, but not the last */
    int64_t boot;
    int64_t session;
    enum stg_inventory inventory;
    bool has_orders; /* false only when it is certain that none waits */
    struct stg_blob_contact blobs;
};

struct stg_node {
    int64_t id;
    char *name;
    char *address;
    char *host;
    char *rack; /* NULL if it names none */
    char *io;
    enum stg_health health;
    bool draining;
    int64_t removed; /* 0, or the boot of the process that was running then and may not rejoin */
    enum stg_node_share share;
    int64_t unsettled; /* its objects after this one are due to be placed again; -1 if none */
    struct stg_drive *drives;
    size_t drive_count;
    struct stg_contact contact;
    bool dirty; /* differs from the catalog */

    double turn; /* grows with what it is given; the lowest is next */
    double shed; /* the part of its data that it gives away in a rebalancing */
    double owed_bytes;
};

struct stg_cluster {
    struct stg_node **nodes; /* by rising id */
    size_t count;
};

struct stg_usage {
    uint64_t capacity_bytes; /* of working drives, less what is unknown */
    uint64_t used_bytes;
    uint64_t reserved_bytes;
    uint64_t wanted_bytes;
    uint64_t room_bytes;
    uint64_t dirty_bytes; /* of outputs */
    uint64_t unknown_bytes;
};

static inline bool stg_node_takes_data(const struct stg_node *node)
{
    return node->health == STG_UP && !node->draining;
}

struct stg_node *stg_cluster_node(const struct stg_cluster *cluster, int64_t id);
struct stg_drive *stg_node_drive(const struct stg_node *node, int64_t id);
uint64_t stg_drive_room(const struct stg_drive *drive);
struct stg_usage stg_node_usage(const struct stg_node *node);

/* Over the nodes that take data, whose number goes to *count unless that is NULL. */
struct stg_usage stg_cluster_usage(const struct stg_cluster *cluster, size_t *count);

/* How far the data that is to stay lies above a percentage of the capacity, or 0. */
uint64_t stg_cluster_excess(const struct stg_cluster *cluster, int64_t percent);

/* What a node's silence means. */
enum stg_health stg_health_after(enum stg_health health, int64_t silent_ms, int64_t timeout_ms,
                                 int64_t rebuild_delay_ms);
