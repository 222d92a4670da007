#include "outputs/orders/agenda.h"

#include "base/crew.h"
#include "base/metrics.h"
#include "base/threads.h"
#include "base/tree.h"
#include "outputs/orders/deeds.h"
#include "shardstage/api.h"
#include "shardstage/log.h"
#include "shardstage/system.h"
#include "shardstage/text.h"

#include <errno.h>
#include <inttypes.h>

#define LARGE_BYTES (8 * STG_MIB)
#define SUCCESSES_KEPT (2 * STG_AGENDA_MAX)
#define RETRY_MS 200
#define LINGER_MS 5000
#define FIRST_SWEEP_MS 3000  /* time enough for orders to be sent again after a restart */
#define LATER_SWEEP_MS 60000 /* and for one that failed to be tried again */

enum lane { LARGE, SMALL, PEERS, RESTORES, LOCAL, LANES };
static const size_t lane_width[LANES] = { 4, 16, 4, 4, 1 };

enum stage { QUEUED, RUNNING, ENDED };

struct item {
    struct stg_errand errand; /* it begins with the number */
    TAILQ_ENTRY(item) link;
    enum stage stage;
    enum lane lane;
    int64_t not_before_ms;
    _Atomic bool cancelled;
    _Atomic uint64_t sent_bytes;
    bool succeeded;
    json_t *result;
};

TAILQ_HEAD(item_list, item);

struct stg_agenda {
    struct stg_workshop workshop;
    struct stg_stager *stager;
    pthread_mutex_t lock;
    struct stg_crew crew;
    void *items; /* a tree by number; the node's own have negative ones */
    size_t count;
    size_t unended;
    struct item_list lists[ENDED + 1];
    size_t running[LANES];
    int64_t successes[SUCCESSES_KEPT]; /* a ring of those delivered */
    size_t success_count;
    int64_t own_count;
    int64_t deadline_ms;
    int64_t sweep_ms; /* 0 until the first call for one */
    bool stopping;
    struct stg_log_limit log;
};

static int compare_numbers(const void *a, const void *b)
{
    int64_t left = *(const int64_t *)a;
    int64_t right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

static struct item *find(struct stg_agenda *agenda, int64_t number)
{
    return stg_tree_find(&agenda->items, &number, compare_numbers);
}

static void free_item(void *pointer)
{
    struct item *item = pointer;
    stg_errand_clear(&item->errand);
    json_decref(item->result);
    free(item);
}

static void add(struct stg_agenda *agenda, struct item *item)
{
    stg_tree_add(&agenda->items, item, compare_numbers);
    TAILQ_INSERT_TAIL(&agenda->lists[QUEUED], item, link);
    agenda->count++;
    agenda->unended++;
}

static void move(struct stg_agenda *agenda, struct item *item, enum stage stage)
{
    agenda->running[item->lane] += (stage == RUNNING) - (item->stage == RUNNING);
    TAILQ_REMOVE(&agenda->lists[item->stage], item, link);
    TAILQ_INSERT_TAIL(&agenda->lists[stage], item, link);
    item->stage = stage;
}

static void discard(struct stg_agenda *agenda, struct item *item)
{
    TAILQ_REMOVE(&agenda->lists[ENDED], item, link);
    tdelete(item, &agenda->items, compare_numbers);
    agenda->count--;
    free_item(item);
}

static void end(struct stg_agenda *agenda, struct item *item,
                const struct stg_upload_result *result, const struct stg_error *error)
{
    move(agenda, item, ENDED);
    agenda->unended--;
    if (item->errand.number < 0) {
        discard(agenda, item);
        return;
    }
    item->succeeded = !error;
    item->result = json_pack("{s:I, s:o, s:o, s:I, s:I}", "order", (json_int_t)item->errand.number,
                             "error", stg_json_from_error(error), "etag",
                             stg_json_from_text(result && !error ? result->etag : NULL), "size",
                             (json_int_t)(result ? result->size : 0), "generation",
                             (json_int_t)item->errand.generation);
    stg_errand_clear(&item->errand);
    stg_vault_nudge(agenda->workshop.vault);
}

static void call_off(struct stg_agenda *agenda, struct item *item, const char *reason)
{
    struct stg_error error;
    stg_error_set(&error, ECANCELED, NULL, "%s", reason);
    end(agenda, item, NULL, &error);
}

static bool has_succeeded(struct stg_agenda *agenda, int64_t number)
{
    const struct item *item = find(agenda, number);
    for (size_t i = 0; !item && i < STG_MIN(agenda->success_count, SUCCESSES_KEPT); i++) {
        if (agenda->successes[i] == number)
            return true;
    }
    return item && item->succeeded;
}

static bool key_is_busy(struct stg_agenda *agenda, const char *url)
{
    const struct item *item;
    TAILQ_FOREACH (item, &agenda->lists[RUNNING], link) {
        if (item->errand.url && strcmp(item->errand.url, url) == 0)
            return true;
    }
    return false;
}

static bool may_start(struct stg_agenda *agenda, const struct item *item, bool readers,
                      int64_t now_ms)
{
    size_t width = item->lane == LARGE && readers ? 1 : lane_width[item->lane];
    return agenda->running[item->lane] < width && now_ms >= item->not_before_ms &&
           !(item->errand.url && key_is_busy(agenda, item->errand.url));
}

/* Ends, on the way, those that were to follow an errand that failed. */
static struct item *pick(struct stg_agenda *agenda)
{
    bool readers = stg_stager_has_readers(agenda->stager);
    int64_t now_ms = stg_now_ms();
    for (struct item *item = TAILQ_FIRST(&agenda->lists[QUEUED]), *next; item; item = next) {
        next = TAILQ_NEXT(item, link);
        const struct item *before = item->errand.after ? find(agenda, item->errand.after) : NULL;
        if (before && before != item && before->stage != ENDED)
            continue;
        if (item->errand.after && !has_succeeded(agenda, item->errand.after)) {
            call_off(agenda, item, "the order that it follows is not known to have succeeded");
            continue;
        }
        item->errand.after = 0;
        if (may_start(agenda, item, readers, now_ms))
            return item;
    }
    return NULL;
}

static void run(struct stg_agenda *agenda, struct stg_bench *bench, struct item *item)
{
    struct stg_upload_result result;
    struct stg_error error;
    move(agenda, item, RUNNING);
    if (!TAILQ_EMPTY(&agenda->lists[QUEUED]))
        stg_crew_call(&agenda->crew);
    pthread_mutex_unlock(&agenda->lock);
    int rc =
        stg_errand_run(bench, &item->errand, &item->cancelled, &item->sent_bytes, &result, &error);
    pthread_mutex_lock(&agenda->lock);
    bool lapsed = rc == -ECANCELED && !item->cancelled;
    if (result.unfinished) /* one that lapsed is ordered again, as after a restart */
        agenda->sweep_ms = lapsed ? 0 : STG_MIN(agenda->sweep_ms, stg_now_ms() + LATER_SWEEP_MS);
    if (rc < 0 && item->errand.url && rc != -EAGAIN && (rc != -ECANCELED || lapsed)) {
        stg_count(&stg_node_metrics.upload_errors, 1);
        stg_log_limited(&agenda->log, "cannot change %s: %s", item->errand.url, error.cause);
    }
    if (rc == -EBUSY && item->errand.deed == STG_DO_DROP && !item->cancelled) {
        item->not_before_ms = stg_now_ms() + RETRY_MS;
        move(agenda, item, QUEUED);
    } else {
        end(agenda, item, &result, rc < 0 ? &error : NULL);
    }
}

static void *run_worker(void *argument)
{
    struct stg_agenda *agenda = argument;
    STG_AUTO(stg_bench_clear) struct stg_bench bench = { .workshop = &agenda->workshop };
    stg_thread_yield_disk();
    STG_LOCKED(&agenda->lock);
    for (int64_t worked_ms = 0; !agenda->stopping;) {
        struct item *item = pick(agenda);
        if (item) {
            run(agenda, &bench, item);
            worked_ms = stg_now_ms();
            continue;
        }
        if (stg_now_ms() - worked_ms >= LINGER_MS)
            stg_bench_clear(&bench);
        bool polls = !TAILQ_EMPTY(&agenda->lists[QUEUED]);
        stg_crew_rest(&agenda->crew, &agenda->lock, stg_now_ms() + (polls ? RETRY_MS : LINGER_MS));
    }
    return NULL;
}

struct stg_agenda *stg_agenda_start(const struct stg_config *config, const struct stg_key *key,
                                    struct stg_vault *vault, struct stg_stager *stager)
{
    struct stg_agenda *agenda = stg_alloc(1, sizeof *agenda);
    agenda->workshop =
        (struct stg_workshop){ .vault = vault, .key = key, .name = stg_copy(config->name) };
    agenda->stager = stager;
    agenda->deadline_ms = INT64_MAX;
    agenda->crew = (struct stg_crew){ .name = "errands", .run = run_worker, .argument = agenda };
    for (int lane = 0; lane < LANES; lane++)
        agenda->crew.limit += lane_width[lane];
    pthread_mutex_init(&agenda->lock, NULL);
    for (int stage = QUEUED; stage <= ENDED; stage++)
        TAILQ_INIT(&agenda->lists[stage]);
    stg_agenda_reload(agenda, config);
    return agenda;
}

void stg_agenda_reload(struct stg_agenda *agenda, const struct stg_config *config)
{
    if (atomic_exchange(&agenda->workshop.rate, config->cache.upload_rate) !=
        config->cache.upload_rate)
        agenda->workshop.paid_until_us = 0;
}

static void announce_stop(struct stg_agenda *agenda)
{
    STG_LOCKED(&agenda->lock);
    struct item *item;
    agenda->stopping = true;
    agenda->workshop.closing = true;
    TAILQ_FOREACH (item, &agenda->lists[RUNNING], link)
        item->cancelled = true;
    stg_crew_dismiss(&agenda->crew);
}

void stg_agenda_stop(struct stg_agenda *agenda)
{
    if (!agenda)
        return;
    announce_stop(agenda);
    stg_crew_join(&agenda->crew);
    tdestroy(agenda->items, free_item);
    free((char *)agenda->workshop.name);
    free(agenda);
}

static enum lane lane_of(struct stg_vault *vault, const struct stg_errand *errand)
{
    switch (errand->deed) {
    case STG_DO_PUT:
        return stg_vault_size(vault, &errand->blob) >= LARGE_BYTES ? LARGE : SMALL;
    case STG_DO_REPLICATE:
        return PEERS;
    case STG_DO_RESTORE:
        return RESTORES;
    case STG_DO_CLEAN:
    case STG_DO_DROP:
        return LOCAL;
    default:
        return SMALL;
    }
}

static void cancel(struct stg_agenda *agenda, int64_t number)
{
    struct item *target = find(agenda, number);
    if (target && target->stage == QUEUED)
        call_off(agenda, target, "the order was cancelled");
    else if (target)
        target->cancelled = true;
    if (agenda->sweep_ms) /* it may have begun before a restart */
        agenda->sweep_ms = STG_MIN(agenda->sweep_ms, stg_now_ms() + FIRST_SWEEP_MS);
}

static void take_order(struct stg_agenda *agenda, const json_t *order)
{
    int64_t number = stg_json_int(order, "order");
    STG_LOCKED(&agenda->lock);
    if (number <= 0 || find(agenda, number))
        return;
    struct item *item = stg_alloc(1, sizeof *item);
    struct stg_errand *errand = &item->errand;
    struct stg_error error;
    int rc = stg_errand_parse(order, errand, &error);
    errand->deadline_ms = agenda->deadline_ms;
    bool cancels = rc == 0 && errand->deed == STG_DO_CANCEL;
    if (rc == 0 && !cancels && agenda->unended >= STG_AGENDA_MAX)
        rc = stg_fail(&error, EBUSY, NULL, "the node has %d orders in hand", STG_AGENDA_MAX);
    if (cancels)
        cancel(agenda, errand->target);
    add(agenda, item);
    if (rc < 0 || cancels) {
        end(agenda, item, NULL, rc < 0 ? &error : NULL);
        return;
    }
    if (errand->label && errand->label->path[0]) /* a name that it once had is better than none */
        stg_vault_relabel(agenda->workshop.vault, &errand->blob, errand->label);
    if (errand->deed != STG_DO_RESTORE)
        free(STG_TAKE(errand->label));
    item->lane = lane_of(agenda->workshop.vault, errand);
}

void stg_agenda_take_orders(struct stg_agenda *agenda, const json_t *orders)
{
    for (size_t i = 0; i < json_array_size(orders); i++)
        take_order(agenda, json_array_get(orders, i));
    STG_LOCKED(&agenda->lock);
    if (json_array_size(orders) > 0)
        stg_crew_call(&agenda->crew);
}

void stg_agenda_renew(struct stg_agenda *agenda, int64_t deadline_ms)
{
    STG_LOCKED(&agenda->lock);
    int64_t now_ms = stg_now_ms();
    struct item *item;
    agenda->deadline_ms = deadline_ms;
    for (int stage = QUEUED; stage <= RUNNING; stage++) {
        TAILQ_FOREACH (item, &agenda->lists[stage], link) {
            if (now_ms < item->errand.deadline_ms)
                item->errand.deadline_ms = deadline_ms;
        }
    }
}

json_t *stg_agenda_results(struct stg_agenda *agenda, size_t max)
{
    STG_LOCKED(&agenda->lock);
    json_t *results = json_array();
    for (const struct item *item = TAILQ_FIRST(&agenda->lists[ENDED]); item && max > 0;
         item = TAILQ_NEXT(item, link), max--)
        json_array_append(results, item->result);
    return results;
}

json_t *stg_agenda_progress(struct stg_agenda *agenda)
{
    STG_LOCKED(&agenda->lock);
    json_t *progress = json_array();
    const struct item *item;
    TAILQ_FOREACH (item, &agenda->lists[RUNNING], link)
        if (item->lane == LARGE)
            json_array_append_new(progress,
                                  json_pack("{s:I, s:I}", "order", (json_int_t)item->errand.number,
                                            "bytes", (json_int_t)item->sent_bytes));
    return progress;
}

void stg_agenda_delivered(struct stg_agenda *agenda, size_t count)
{
    STG_LOCKED(&agenda->lock);
    for (; count > 0; count--) {
        struct item *item = TAILQ_FIRST(&agenda->lists[ENDED]);
        if (item->succeeded)
            agenda->successes[agenda->success_count++ % SUCCESSES_KEPT] = item->errand.number;
        discard(agenda, item);
    }
    if (!TAILQ_EMPTY(&agenda->lists[ENDED]))
        stg_vault_nudge(agenda->workshop.vault);
}

size_t stg_agenda_count(struct stg_agenda *agenda)
{
    STG_LOCKED(&agenda->lock);
    return agenda->count;
}

static void abort_unless_wanted(void *context, const struct stg_upload_record *upload)
{
    struct stg_agenda *agenda = context;
    struct item *item;
    agenda->sweep_ms = stg_now_ms() + LATER_SWEEP_MS; /* in case its order never starts */
    for (int stage = QUEUED; stage <= RUNNING; stage++) {
        TAILQ_FOREACH (item, &agenda->lists[stage], link) {
            if (item->errand.url && strcmp(item->errand.url, upload->url) == 0 &&
                strcmp(item->errand.token, upload->token) == 0)
                return;
        }
    }
    item = stg_alloc(1, sizeof *item);
    item->lane = SMALL;
    item->errand = (struct stg_errand){ .number = -++agenda->own_count,
                                        .deed = STG_DO_ABORT,
                                        .store = stg_copy(upload->store),
                                        .url = stg_copy(upload->url),
                                        .token = stg_copy(upload->token) };
    add(agenda, item);
    stg_crew_call(&agenda->crew);
}

void stg_agenda_sweep(struct stg_agenda *agenda, int64_t now_ms)
{
    STG_LOCKED(&agenda->lock);
    if (!agenda->sweep_ms)
        agenda->sweep_ms = now_ms + FIRST_SWEEP_MS;
    if (now_ms < agenda->sweep_ms)
        return;
    agenda->sweep_ms = INT64_MAX;
    stg_vault_scan_uploads(agenda->workshop.vault, abort_unless_wanted, agenda);
}
