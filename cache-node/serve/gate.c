#include "serve/gate.h"

#include "base/threads.h"
#include "base/tree.h"
#include "shardstage/system.h"

#include <stddef.h>
#include <stdio.h>
#include <sys/queue.h>

struct member {
    char name[STG_NAME_MAX + 1];
    unsigned connections;
    struct stg_share_client client;
};

struct waiter {
    struct stg_claim *claim;
    pthread_cond_t woken;
    TAILQ_ENTRY(waiter) link;
};

/* Only the first waiter keeps the alarm, so that the others sleep until their turns. */
struct stg_gate {
    pthread_mutex_t lock;
    void *members;                /* by name */
    TAILQ_HEAD(, waiter) waiters; /* in order of arrival */
    int64_t alarm_ms;
    struct stg_share share;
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
    return gate;
}

void stg_gate_free(struct stg_gate *gate)
{
    free(gate);
}

struct stg_share_client *stg_gate_join(struct stg_gate *gate, const char *name)
{
    STG_LOCKED(&gate->lock);
    struct member *member = stg_tree_find(&gate->members, name, compare_names);
    if (!member) {
        member = stg_alloc(1, sizeof *member);
        snprintf(member->name, sizeof member->name, "%s", name);
        stg_tree_add(&gate->members, member, compare_names);
    }
    member->connections++;
    return &member->client;
}

void stg_gate_leave(struct stg_gate *gate, struct stg_share_client *client)
{
    struct member *member = (struct member *)((char *)client - offsetof(struct member, client));
    STG_LOCKED(&gate->lock);
    if (--member->connections > 0)
        return;
    stg_share_forget(&gate->share, client);
    tdelete(member, &gate->members, compare_names);
    free(member);
}

/* The waiter that goes next. If it has to wait, returns NULL and sets when to look again. */
static struct waiter *next_waiter(struct stg_gate *gate, int64_t now_ms)
{
    struct waiter *best = NULL;
    struct waiter *waiter;
    gate->alarm_ms = now_ms + STG_SHARE_PATIENCE_MS;
    TAILQ_FOREACH (waiter, &gate->waiters, link) {
        int64_t due_ms = stg_share_due_ms(&gate->share, waiter->claim);
        if (due_ms > now_ms)
            gate->alarm_ms = STG_MIN(gate->alarm_ms, due_ms);
        else if (!best || stg_claim_precedes(waiter->claim, best->claim))
            best = waiter;
    }
    int64_t delay_ms = best ? stg_share_delay_ms(&gate->share, best->claim, now_ms) : 0;
    if (delay_ms == 0)
        return best;
    gate->alarm_ms = STG_MIN(gate->alarm_ms, now_ms + delay_ms);
    return NULL;
}

static void give_turns(struct stg_gate *gate)
{
    const struct waiter *timekeeper = TAILQ_FIRST(&gate->waiters);
    int64_t old_alarm_ms = gate->alarm_ms;
    int64_t now_ms = stg_now_ms();
    for (struct waiter *waiter; (waiter = next_waiter(gate, now_ms));) {
        stg_share_begin(&gate->share, waiter->claim, now_ms);
        TAILQ_REMOVE(&gate->waiters, waiter, link);
        pthread_cond_signal(&waiter->woken);
    }
    struct waiter *first = TAILQ_FIRST(&gate->waiters);
    if (first && (first != timekeeper || gate->alarm_ms < old_alarm_ms))
        pthread_cond_signal(&first->woken);
}

void stg_gate_set_rate(struct stg_gate *gate, uint64_t bytes_per_second)
{
    STG_LOCKED(&gate->lock);
    gate->share.pace.rate = bytes_per_second;
    give_turns(gate);
}

void stg_gate_enter(struct stg_gate *gate, struct stg_claim *claim)
{
    struct waiter self = { .claim = claim, .woken = PTHREAD_COND_INITIALIZER };
    STG_LOCKED(&gate->lock);
    stg_share_arrive(&gate->share, claim, stg_now_ms());
    TAILQ_INSERT_TAIL(&gate->waiters, &self, link);
    give_turns(gate);
    while (!claim->turn) {
        if (TAILQ_FIRST(&gate->waiters) != &self)
            pthread_cond_wait(&self.woken, &gate->lock);
        else if (stg_now_ms() < gate->alarm_ms)
            stg_wait_until(&self.woken, &gate->lock, gate->alarm_ms);
        else
            give_turns(gate);
    }
    pthread_cond_destroy(&self.woken);
}

void stg_gate_exit(struct stg_gate *gate, const struct stg_claim *claim)
{
    STG_LOCKED(&gate->lock);
    stg_share_end(&gate->share, claim, stg_now_ms());
    give_turns(gate);
}
