#include "jobs/lookahead.h"

#include "catalog/tallies.h"
#include "jobs/queue.h"
#include "jobs/reconcile.h"
#include "shardstage/system.h"
#include "timer.h"
#include "work/admission.h"

#define TICK_MS 1000
#define RETRIES_MAX 32       /* versions in one round; those behind them wait for their turn */
#define SMOOTHING_PERCENT 30 /* the weight of the last second in a rate */

#define LIVE "FROM jobs j CROSS JOIN wants w ON w.job = j.id WHERE j.state IN (0, 1)"
_Static_assert(STG_JOB_PENDING == 0 && STG_JOB_RUNNING == 1, "LIVE names the states by number");

struct stg_lookahead {
    struct stg_service *service;
    struct event *timer;
    int64_t ticked_ms;
    bool admitting; /* one at a time, so that a nearer job or a pin never queues behind many */
    bool retry_due;
    bool ranks_due;
};

static void on_admitted(struct stg_service *service, const struct stg_admission *request,
                        const struct stg_error *error)
{
    STG_AUTO_FREE char *text = stg_catalog_error_text(error);
    stg_db_run(
        service->catalog->db,
        "UPDATE wants SET state = ?, refusal = ? WHERE version = ? AND partial = ? AND state = ?",
        error ? STG_WANT_REFUSED : STG_WANT_ADMITTED, text, request->version, request->partial,
        STG_WANT_NEW);
    service->catalog->changes |= STG_CHANGED_PROGRESS;
    service->lookahead->admitting = false;
    stg_timer_set(service->lookahead->timer, 0);
}

static void admit_nearest(struct stg_lookahead *lookahead)
{
    STG_EACH_ROW (lookahead->service->catalog->db,
                  "SELECT version, partial, rank, user " LIVE
                  " AND w.state = ? ORDER BY rank LIMIT 1",
                  STG_WANT_NEW) {
        const struct stg_admission request = {
            .version = stg_row_int(&row, 0),
            .partial = stg_row_int(&row, 1),
            .rank = stg_row_int(&row, 2),
            .user = stg_row_int(&row, 3),
            .ended = on_admitted,
        };
        lookahead->admitting = true;
        stg_admit(lookahead->service, NULL, &request, NULL);
    }
}

/* Those that found no room, and those that a nearer job has displaced. */
static void retry_unreserved(struct stg_db *db)
{
    stg_db_run(
        db,
        "UPDATE wants SET state = ?1 WHERE job IN (SELECT id FROM jobs WHERE state IN (0, 1))"
        " AND version IN (SELECT version " LIVE " AND (w.state = ?2 OR EXISTS (SELECT 1 FROM"
        " versions WHERE id = w.version AND kept < iif(w.partial, 1, entries)))"
        " GROUP BY version ORDER BY min(rank) LIMIT ?3)",
        STG_WANT_NEW, STG_WANT_REFUSED, RETRIES_MAX);
}

static void follow_ranks(struct stg_catalog *catalog)
{
    STG_AUTO_NUMBERS versions = stg_db_numbers(
        catalog->db, "SELECT version FROM tallies WHERE reserved AND status = ? AND files > 0",
        STG_FILLING);
    for (size_t i = 0; i < versions.count; i++) {
        int64_t version = versions.items[i];
        int64_t rank =
            stg_db_number(catalog->db, "SELECT rank FROM awaited WHERE version = ?", version);
        if (rank)
            stg_version_prioritise(catalog, version, rank,
                                   !stg_db_number(catalog->db, "SELECT ? IN firm", version));
    }
}

static void measure_speeds(struct stg_catalog *catalog, int64_t elapsed_ms)
{
    struct stg_db *db = catalog->db;
    stg_tallies_flush(catalog);
    STG_AUTO_NUMBERS versions =
        stg_db_numbers(db, "SELECT version FROM tallies WHERE reserved GROUP BY version HAVING "
                           "sum(cached) < sum(bytes)");
    stg_db_run(db, "UPDATE speeds SET fresh = 0");
    for (size_t i = 0; i < versions.count; i++)
        stg_db_run(db,
                   "INSERT INTO speeds VALUES (?1, ?2, 0, 1) ON CONFLICT DO UPDATE SET fresh = 1,"
                   " staged = ?2, rate = rate + iif(rate < 1, 1, ?4 / 100.0) *"
                   " (max(?2 - staged, 0) * 1000.0 / ?3 - rate)",
                   versions.items[i], stg_tallies_sum(catalog, versions.items[i]).staged_bytes,
                   elapsed_ms, SMOOTHING_PERCENT);
    stg_db_run(db, "DELETE FROM speeds WHERE NOT fresh");
}

static void tick(struct stg_lookahead *lookahead, int64_t now_ms)
{
    struct stg_service *service = lookahead->service;
    if (lookahead->retry_due)
        retry_unreserved(service->catalog->db);
    if (lookahead->ranks_due)
        follow_ranks(service->catalog);
    lookahead->retry_due = lookahead->ranks_due = false;
    measure_speeds(service->catalog, now_ms - lookahead->ticked_ms);
    stg_jobs_expire(service->catalog, stg_queue_usable(service->queue), stg_wall_ms());
    lookahead->ticked_ms = now_ms;
}

static void on_turn(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct stg_lookahead *lookahead = context;
    int64_t now_ms = stg_now_ms();
    stg_catalog_begin(lookahead->service->catalog, false);
    if (now_ms - lookahead->ticked_ms >= TICK_MS)
        tick(lookahead, now_ms);
    if (!lookahead->admitting)
        admit_nearest(lookahead);
    stg_timer_set(lookahead->timer, lookahead->ticked_ms + TICK_MS + 1 - now_ms);
    struct stg_error logged;
    stg_service_finish(lookahead->service, 0, &logged);
}

struct stg_lookahead *stg_lookahead_new(struct stg_service *service)
{
    struct stg_lookahead *lookahead = stg_alloc(1, sizeof *lookahead);
    lookahead->service = service;
    lookahead->timer = stg_timer_new(service->base, on_turn, lookahead);
    stg_timer_set(lookahead->timer, 0);
    return lookahead;
}

void stg_lookahead_free(struct stg_lookahead *lookahead)
{
    if (lookahead)
        event_free(lookahead->timer);
    free(lookahead);
}

void stg_lookahead_notice(struct stg_lookahead *lookahead, unsigned changes)
{
    lookahead->retry_due |= changes & (STG_CHANGED_ROOM | STG_CHANGED_JOBS);
    lookahead->ranks_due |= changes & STG_CHANGED_JOBS;
    if (changes & STG_CHANGED_JOBS)
        stg_timer_set(lookahead->timer, 0);
}
