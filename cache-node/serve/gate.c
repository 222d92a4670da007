#include "serve/gate.h"

#include "base/pace.h"
#include "base/threads.h"
#include "base/tree.h"
#include "shardstage/link.h"
#include "shardstage/system.h"

#include <stdio.h>
#include <sys/queue.h>

#define TURNS_MAX 64
/* A turn that lasts longer, because its client is slow or stalled, stops holding up the rest. */
#define TURN_MS 20
/* Background work still moves now and then, so that its peer does not time out. */
#define BACKGROUND_PATIENCE_MS 1000
#define SHARED_PORTION_BYTES (1 << 20)
/* What a client that was idle may catch up on. */
#define CATCH_UP_BYTES (UINT64_C(2) * SHARED_PORTION_BYTES)

struct stg_gate_client {
    char name[STG_NAME_MAX + 1];
    unsigned connections;
    uint64_t served_bytes;
};

struct waiter {
    struct stg_gate_client *client;
    uint32_t bytes;
    bool background;
    int64_t since_ms;
    uint64_t turn; /* 0 until it is granted */
    pthread_cond_t granted;
    TAILQ_ENTRY(waiter) link;
};

struct turn {
    uint64_t number;
    int64_t lapses_ms;
};

struct stg_gate {
    pthread_mutex_t lock;
    void *clients; /* by name */
    size_t client_count;
    TAILQ_HEAD(, waiter) waiters; /* in order of arrival */
    struct stg_pace pace;
    uint64_t level_bytes; /* what the clients that get turns have had */
    uint64_t turns_given;
    size_t turn_count;
    struct turn turns[TURNS_MAX];
};

static int compare_names(const void *a, const void *b)
{
    return strcmp(a, b);
}

struct stg_gate *stg_gate_new(void)
{
    struct stg_gate *gate = stg_alloc(1, sizeof *gate);
    pthread_mutex_init(&gate->lock, NULL);
    TAILQ_INIT(&gate->waiters);
    long cpus = sysconf(_SC_NPROCESSORS_ONLN);
    gate->turn_count = STG_MIN(STG_MAX(cpus, 2), TURNS_MAX);
    return gate;
}

void stg_gate_free(struct stg_gate *gate)
{
    free(gate);
}

void stg_gate_set_rate(struct stg_gate *gate, uint64_t bytes_per_second)
{
    STG_LOCKED(&gate->lock);
    gate->pace.rate = bytes_per_second;
}

struct stg_gate_client *stg_gate_join(struct stg_gate *gate, const char *name)
{
    STG_LOCKED(&gate->lock);
    struct stg_gate_client *client = stg_tree_find(&gate->clients, name, compare_names);
    if (!client) {
        client = stg_alloc(1, sizeof *client);
        snprintf(client->name, sizeof client->name, "%s", name);
        stg_tree_add(&gate->clients, client, compare_names);
        gate->client_count++;
    }
    client->connections++;
    return client;
}

void stg_gate_leave(struct stg_gate *gate, struct stg_gate_client *client)
{
    STG_LOCKED(&gate->lock);
    if (--client->connections > 0)
        return;
    tdelete(client, &gate->clients, compare_names);
    gate->client_count--;
    free(client);
}

uint32_t stg_gate_portion(struct stg_gate *gate)
{
    STG_LOCKED(&gate->lock);
    if (gate->pace.rate == 0)
        return gate->client_count > 1 ? SHARED_PORTION_BYTES : STG_LINK_READ_MAX;
    uint64_t blocks = gate->pace.rate / 100 / STG_BLOCK_BYTES; /* in 10 ms */
    return STG_MIN(STG_MAX(blocks, 1) * STG_BLOCK_BYTES, SHARED_PORTION_BYTES);
}

bool stg_claim_precedes(const struct stg_claim *a, const struct stg_claim *b)
{
    bool a_yields = a->background && a->waited_ms < BACKGROUND_PATIENCE_MS;
    bool b_yields = b->background && b->waited_ms < BACKGROUND_PATIENCE_MS;
    return a_yields != b_yields ? b_yields : a->served_bytes < b->served_bytes;
}

static struct stg_claim claim_of(const struct waiter *waiter, int64_t now_ms)
{
    return (struct stg_claim){ waiter->background, now_ms - waiter->since_ms,
                               waiter->client->served_bytes };
}

static struct waiter *next_waiter(struct stg_gate *gate, int64_t now_ms)
{
    struct waiter *best = TAILQ_FIRST(&gate->waiters);
    struct waiter *waiter;
    TAILQ_FOREACH(waiter, &gate->waiters, link)
    {
        struct stg_claim claim = claim_of(waiter, now_ms);
        struct stg_claim best_claim = claim_of(best, now_ms);
        if (stg_claim_precedes(&claim, &best_claim))
            best = waiter;
    }
    return best;
}

static struct turn *first_to_lapse(struct stg_gate *gate)
{
    struct turn *first = gate->turns;
    for (size_t i = 1; i < gate->turn_count; i++) {
        if (gate->turns[i].lapses_ms < first->lapses_ms)
            first = &gate->turns[i];
    }
    return first;
}

static void grant(struct stg_gate *gate, struct waiter *waiter, struct turn *turn, int64_t now_ms)
{
    stg_pace_spend(&gate->pace, waiter->bytes);
    gate->level_bytes = STG_MAX(gate->level_bytes, waiter->client->served_bytes);
    waiter->client->served_bytes += waiter->bytes;
    *turn = (struct turn){ ++gate->turns_given, now_ms + TURN_MS };
    waiter->turn = turn->number;
    TAILQ_REMOVE(&gate->waiters, waiter, link);
    pthread_cond_signal(&waiter->granted);
}

/* Gives out what turns it can, and returns when that is next worth trying. */
static int64_t grant_turns(struct stg_gate *gate)
{
    int64_t now_ms = stg_now_ms();
    while (!TAILQ_EMPTY(&gate->waiters)) {
        struct turn *turn = first_to_lapse(gate);
        if (turn->lapses_ms > now_ms)
            return turn->lapses_ms;
        struct waiter *waiter = next_waiter(gate, now_ms);
        int64_t delay_ms = stg_pace_delay_ms(&gate->pace, waiter->bytes, now_ms);
        if (delay_ms > 0)
            return now_ms + delay_ms;
        grant(gate, waiter, turn, now_ms);
    }
    return now_ms;
}

uint64_t stg_gate_enter(struct stg_gate *gate, struct stg_gate_client *client, uint32_t bytes,
                        bool background)
{
    STG_LOCKED(&gate->lock);
    if (gate->pace.rate == 0 && gate->client_count == 1 && TAILQ_EMPTY(&gate->waiters))
        return 0;
    uint64_t floor = gate->level_bytes - STG_MIN(gate->level_bytes, CATCH_UP_BYTES);
    client->served_bytes = STG_MAX(client->served_bytes, floor);
    struct waiter self = {
        .client = client,
        .bytes = bytes,
        .background = background,
        .since_ms = stg_now_ms(),
        .granted = PTHREAD_COND_INITIALIZER,
    };
    TAILQ_INSERT_TAIL(&gate->waiters, &self, link);
    for (int64_t alarm_ms = grant_turns(gate); !self.turn; alarm_ms = grant_turns(gate))
        stg_wait_until(&self.granted, &gate->lock, alarm_ms);
    pthread_cond_destroy(&self.granted);
    return self.turn;
}

void stg_gate_exit(struct stg_gate *gate, uint64_t turn)
{
    if (turn == 0)
        return;
    STG_LOCKED(&gate->lock);
    for (size_t i = 0; i < gate->turn_count; i++) {
        if (gate->turns[i].number == turn)
            gate->turns[i].lapses_ms = 0;
    }
    grant_turns(gate);
}
