/* rig_node.h - a cache node for one object, on loopback, that fails in any way it is told to. */
#pragma once

#include "shardstage/key.h"

#include <pthread.h>

#define RIG_CONNECTIONS_MAX 512

enum rig_fault {
    RIG_WELL,
    RIG_DEAD,    /* closes every connection */
    RIG_FROZEN,  /* takes connections and says nothing */
    RIG_SLOW,    /* greets at once, then sends a block every 50 ms */
    RIG_CORRUPT, /* its bytes do not match its checksums */
    RIG_EMPTY,   /* has nothing, and cannot fetch */
    RIG_LATE,    /* cannot fetch, and has nothing at the first time of asking */
    RIG_LAGGING, /* sends a block every 5 ms, which no deadline catches */
};

struct rig_connection {
    struct rig_node *node;
    pthread_t thread;
    int fd;
};

/* Set key, data and slots, and leave the rest zeroed. */
struct rig_node {
    const struct stg_key *key;
    const uint8_t *data;
    uint64_t slots;
    _Atomic int fault;
    _Atomic uint64_t served_bytes;  /* of its own slots */
    _Atomic uint64_t fetched_bytes; /* of others */
    _Atomic unsigned suspicions;
    _Atomic unsigned late_reads;

    int port;
    int listener;
    pthread_t acceptor;
    _Atomic bool stopping;
    struct rig_connection connections[RIG_CONNECTIONS_MAX];
    size_t connection_count;
};

void rig_node_start(struct rig_node *node);
void rig_node_stop(struct rig_node *node);
