/* fetcher.c - hands fetches to their backends, and calls back from a place where it is safe. */
#include "backend.h"

#include <errno.h>

/* Each running fetch may hold a socket. The rest wait their turn. */
#define RUNNING_MAX 256

enum stage { WAITING, RUNNING, ENDED, STAGES };

struct entry {
    struct stg_gw_job job;
    struct stg_fetcher *fetcher;
    const struct stg_gw_backend *backend;
    enum stage stage;
    TAILQ_ENTRY(entry) link;
    struct stg_gw_timer report;
    size_t received;
    struct stg_error *error;
};

struct stg_fetcher {
    struct stg_stores *stores;
    struct stg_gw_loop *loop;
    TAILQ_HEAD(, entry) entries[STAGES];
    size_t counts[STAGES];
    struct stg_gw_timer admit;
};

static void enter(struct entry *entry, enum stage stage)
{
    entry->stage = stage;
    TAILQ_INSERT_TAIL(&entry->fetcher->entries[stage], entry, link);
    entry->fetcher->counts[stage]++;
}

static void leave(struct entry *entry)
{
    TAILQ_REMOVE(&entry->fetcher->entries[entry->stage], entry, link);
    entry->fetcher->counts[entry->stage]--;
}

static void schedule_admission(struct stg_fetcher *fetcher)
{
    if (fetcher->counts[WAITING] > 0)
        stg_gw_timer_set(fetcher->loop, &fetcher->admit, 0);
}

void stg_gw_job_progress(struct stg_gw_job *job, size_t received)
{
    struct entry *entry = STG_GW_OWNER(job, struct entry, job);
    entry->received = received;
    if (job->fetch->progress)
        stg_gw_timer_set(job->loop, &entry->report, 0);
}

void stg_gw_job_end(struct stg_gw_job *job, const struct stg_error *error)
{
    struct entry *entry = STG_GW_OWNER(job, struct entry, job);
    if (error) {
        entry->error = stg_alloc(1, sizeof *error);
        *entry->error = *error;
    }
    leave(entry);
    enter(entry, ENDED);
    stg_gw_timer_set(job->loop, &entry->report, 0);
    schedule_admission(entry->fetcher);
}

static void deliver(struct entry *entry)
{
    struct stg_fetch *fetch = entry->job.fetch;
    STG_AUTO_FREE struct stg_error *error = entry->error;
    stg_gw_timer_clear(entry->job.loop, &entry->report);
    leave(entry);
    free(entry);
    fetch->done(fetch, error);
}

static void report(struct stg_gw_timer *timer)
{
    struct entry *entry = STG_GW_OWNER(timer, struct entry, report);
    if (entry->stage == ENDED)
        deliver(entry);
    else
        entry->job.fetch->progress(entry->job.fetch, entry->received);
}

static int launch(struct entry *entry, struct stg_error *err)
{
    const struct stg_fetch *fetch = entry->job.fetch;
    const struct stg_object *object = fetch->object;
    if (fetch->length == 0 || fetch->offset > object->size ||
        fetch->length > object->size - fetch->offset)
        return stg_fail(err, EIO, NULL, "the range to fetch is not within %s", object->url);
    STG_AUTO(stg_gw_store_releasep) struct stg_gw_store *store = NULL;
    int rc = stg_gw_store_acquire(entry->job.stores, object->store, object->url, &store, err);
    if (rc < 0)
        return rc;
    entry->backend = store->backend;
    entry->backend->fetch(&entry->job, store);
    return 0;
}

static void admit(struct stg_gw_timer *timer)
{
    struct stg_fetcher *fetcher = STG_GW_OWNER(timer, struct stg_fetcher, admit);
    while (fetcher->counts[WAITING] > 0 && fetcher->counts[RUNNING] < RUNNING_MAX) {
        struct entry *entry = TAILQ_FIRST(&fetcher->entries[WAITING]);
        struct stg_error err;
        leave(entry);
        enter(entry, RUNNING);
        if (launch(entry, &err) < 0)
            stg_gw_job_end(&entry->job, &err);
    }
}

int stg_fetcher_new(struct stg_stores *stores, struct stg_fetcher **out, struct stg_error *err)
{
    struct stg_gw_loop *loop;
    int rc = stg_gw_loop_new(&loop, err);
    if (rc < 0)
        return rc;
    struct stg_fetcher *fetcher = stg_alloc(1, sizeof *fetcher);
    *fetcher = (struct stg_fetcher){ .stores = stores, .loop = loop, .admit.fire = admit };
    for (int stage = 0; stage < STAGES; stage++)
        TAILQ_INIT(&fetcher->entries[stage]);
    *out = fetcher;
    return 0;
}

void stg_fetcher_start(struct stg_fetcher *fetcher, struct stg_fetch *fetch)
{
    struct entry *entry = stg_alloc(1, sizeof *entry);
    entry->job =
        (struct stg_gw_job){ .fetch = fetch, .stores = fetcher->stores, .loop = fetcher->loop };
    entry->fetcher = fetcher;
    entry->report.fire = report;
    enter(entry, WAITING);
    schedule_admission(fetcher);
}

static void cancel(struct entry *entry)
{
    struct stg_error err;
    if (entry->stage == RUNNING)
        entry->backend->abandon(&entry->job);
    stg_error_set(&err, ECANCELED, NULL, "the fetch was cancelled");
    stg_gw_job_end(&entry->job, &err);
}

void stg_fetcher_cancel(struct stg_fetcher *fetcher, struct stg_fetch *fetch)
{
    for (int stage = RUNNING; stage >= WAITING; stage--) {
        struct entry *entry = TAILQ_FIRST(&fetcher->entries[stage]);
        while (entry && entry->job.fetch != fetch)
            entry = TAILQ_NEXT(entry, link);
        if (entry) {
            cancel(entry);
            return;
        }
    }
}

void stg_fetcher_free(struct stg_fetcher *fetcher)
{
    if (!fetcher)
        return;
    /* A callback may start another fetch, which is cancelled in the next round. */
    while (fetcher->counts[WAITING] + fetcher->counts[RUNNING] + fetcher->counts[ENDED] > 0) {
        for (int stage = WAITING; stage <= RUNNING; stage++)
            while (fetcher->counts[stage] > 0)
                cancel(TAILQ_FIRST(&fetcher->entries[stage]));
        stg_gw_timer_clear(fetcher->loop, &fetcher->admit);
        stg_gw_loop_turn(fetcher->loop, -1, 0);
    }
    stg_gw_loop_free(fetcher->loop);
    free(fetcher);
}

void stg_fetcher_poll(struct stg_fetcher *fetcher, int watch_fd, int timeout_ms)
{
    stg_gw_loop_turn(fetcher->loop, watch_fd, timeout_ms);
}

void stg_fetcher_wake(struct stg_fetcher *fetcher)
{
    stg_gw_loop_wake(fetcher->loop);
}
