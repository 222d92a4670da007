#include "control/reports.h"

#include "base/threads.h"
#include "base/tree.h"
#include "shardstage/api.h"

#define UNASKED_MAX 65536
#define VERDICT_BYTES_MAX (STG_API_BODY_MAX / 4) /* in a call, before the last one */

struct stg_reports {
    pthread_mutex_t lock;
    pthread_cond_t added;
    void *by_id;
    struct stg_report_list queue;
    size_t count;
    bool inventory_wanted;
};

static void free_report(void *item)
{
    struct stg_report *report = item;
    free(report->error);
    json_decref(report->verdict);
    free(report);
}

struct stg_reports *stg_reports_new(void)
{
    struct stg_reports *reports = stg_alloc(1, sizeof *reports);
    pthread_mutex_init(&reports->lock, NULL);
    pthread_cond_init(&reports->added, NULL);
    TAILQ_INIT(&reports->queue);
    return reports;
}

void stg_reports_free(struct stg_reports *reports)
{
    tdestroy(reports->by_id, free_report);
    free(reports);
}

static struct stg_report *find_or_add(struct stg_reports *reports, const struct stg_id *id)
{
    struct stg_report *report = stg_tree_find(&reports->by_id, id, stg_compare_ids);
    if (report)
        return report;
    report = stg_alloc(1, sizeof *report);
    report->id = *id;
    stg_tree_add(&reports->by_id, report, stg_compare_ids);
    TAILQ_INSERT_TAIL(&reports->queue, report, link);
    reports->count++;
    return report;
}

static void set_outcome(struct stg_report *report, int64_t order, const struct stg_error *error)
{
    free(report->error);
    report->order = order;
    report->error = error ? memcpy(stg_alloc(1, sizeof *error), error, sizeof *error) : NULL;
}

/* A copy, since the thread that sends reports holds no lock. */
static void set_verdict(struct stg_report *report, json_t *verdict)
{
    if (!verdict || report->verdict)
        return;
    report->verdict = json_deep_copy(verdict);
    report->verdict_bytes = json_dumpb(verdict, NULL, 0, JSON_COMPACT);
}

void stg_reports_end_order(struct stg_reports *reports, const struct stg_id *id, int64_t order,
                           const struct stg_error *error, json_t *verdict)
{
    STG_LOCKED(&reports->lock);
    pthread_cond_signal(&reports->added);
    struct stg_report *report = find_or_add(reports, id);
    set_outcome(report, order, error);
    set_verdict(report, verdict);
}

void stg_reports_add(struct stg_reports *reports, const struct stg_id *id, uint64_t damaged_stripes)
{
    STG_LOCKED(&reports->lock);
    pthread_cond_signal(&reports->added);
    if (reports->count >= UNASKED_MAX) {
        reports->inventory_wanted = true;
        return;
    }
    find_or_add(reports, id)->damaged_stripes += damaged_stripes;
}

size_t stg_reports_count(struct stg_reports *reports)
{
    STG_LOCKED(&reports->lock);
    return reports->count;
}

void stg_reports_want_inventory(struct stg_reports *reports)
{
    STG_LOCKED(&reports->lock);
    reports->inventory_wanted = true;
    pthread_cond_signal(&reports->added);
}

bool stg_reports_take_inventory_wish(struct stg_reports *reports)
{
    STG_LOCKED(&reports->lock);
    bool wanted = reports->inventory_wanted;
    reports->inventory_wanted = false;
    return wanted;
}

void stg_reports_wait(struct stg_reports *reports, int64_t deadline_ms)
{
    STG_LOCKED(&reports->lock);
    if (reports->count == 0 && !reports->inventory_wanted)
        stg_wait_until(&reports->added, &reports->lock, deadline_ms);
}

size_t stg_reports_take(struct stg_reports *reports, size_t max, struct stg_report_list *out)
{
    STG_LOCKED(&reports->lock);
    TAILQ_INIT(out);
    size_t count = 0;
    for (size_t bytes = 0; count < STG_MIN(max, reports->count) && bytes < VERDICT_BYTES_MAX;
         count++) {
        struct stg_report *report = TAILQ_FIRST(&reports->queue);
        bytes += report->verdict_bytes;
        TAILQ_REMOVE(&reports->queue, report, link);
        tdelete(report, &reports->by_id, stg_compare_ids);
        TAILQ_INSERT_TAIL(out, report, link);
    }
    reports->count -= count;
    return count;
}

void stg_reports_settle(struct stg_reports *reports, struct stg_report_list *taken, bool delivered)
{
    STG_LOCKED(&reports->lock);
    for (struct stg_report *old = TAILQ_FIRST(taken), *next; old; old = next) {
        next = TAILQ_NEXT(old, link);
        struct stg_report *report = delivered ? NULL : find_or_add(reports, &old->id);
        if (report) {
            report->damaged_stripes += old->damaged_stripes;
            set_verdict(report, old->verdict);
        }
        if (report && !report->order)
            set_outcome(report, old->order, old->error);
        free_report(old);
    }
    TAILQ_INIT(taken);
}
