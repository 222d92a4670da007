/* state.h - what the files of this folder share. */
#pragma once

#include "outputs/ledger.h"
#include "outputs/outputs.h"
#include "outputs/pool.h"
#include "shardstage/store.h"
#include "shardstage/threads.h"

#define STG_EXPIRIES 64

/* Each duty has threads of its own, so that no kind of wait holds up another kind of work. */
enum stg_duty {
    STG_DUTY_NAMES, /* waits for the orchestrator */
    STG_DUTY_FILES, /* goes on without it */
    STG_DUTY_ROOM,  /* waits for uploads */
    STG_DUTY_READS,
    STG_DUTY_AHEAD,
    STG_DUTY_CHORES,
    STG_DUTIES,
};

/* What this process keeps for an open file beside the ledger. The descriptors follow from the
 * file's home and blob, and remote from the orchestrator's answer to `open`. */
struct stg_local {
    unsigned users; /* calls that hold the file */
    bool busy;      /* one of them has its turn */
    bool claiming;  /* and is opening it for writing */
    bool writing_back;
    uint64_t fresh_bytes; /* written since writeback last started */
    int read_fd;          /* stays the same until the last handle is closed */
    int write_fd;         /* the same, until the last writer's is */
    struct stg_remote *remote;
};

struct stg_outputs {
    struct stg_view *view;
    const struct stg_config *config;
    const struct stg_key *key;
    char *node_socket; /* NULL if view.node is none */
    char *spool;
    char *boot; /* changes when the page cache may have been lost */
    struct stg_stores *stores;
    struct stg_spares *spares;
    struct stg_pool *pools[STG_DUTIES];
    struct stg_log_limit complaints;
    pthread_t keeper;
    bool keeping;
    _Atomic bool stopping;
    _Atomic bool spool_in_use;
    _Atomic bool sweeping;
    _Atomic bool lease_left;    /* to lapse, which only a heartbeat makes it do soon */
    _Atomic int64_t silent_ms;  /* when the orchestrator last left a call unanswered, or 0 */
    _Atomic int64_t removed_ms; /* when this host last removed or replaced a name */
    _Atomic pid_t exiting;      /* the last process that stopped waiting on its way out */
    _Atomic uint64_t ahead_bytes;

    pthread_mutex_t lock; /* guards the rest, and the ledger's records. Never held across a wait */
    pthread_cond_t turn_ended;
    pthread_cond_t keeper_wake;
    struct stg_ledger *ledger;
    size_t file_count;        /* in the ledger */
    struct stg_local *locals; /* by a file's index */
    json_t *listings;         /* the page that each open folder is at, by handle */
    struct {
        uint64_t id;
        int64_t at_ms;
    } expiries[STG_EXPIRIES]; /* node ids on which a call has just run out of time */
};

/* keeper.c: the thread that renews leases, and sends what could not be sent at the time. */
void *stg_keeper_run(void *outputs);
