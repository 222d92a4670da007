/* reports.h - the objects that the orchestrator has yet to hear about.
 *
 * A report only names its object: what the node holds of it is looked up when it is sent, so it
 * is never stale. Reports on one object merge. Thread-safe, and calls nothing under its lock. */
#pragma once

#include "shardstage/error.h"
#include "shardstage/object.h"

#include <jansson.h>
#include <sys/queue.h>

struct stg_report {
    struct stg_id id;
    int64_t order; /* the order that this ends, or 0 */
    uint64_t damaged_stripes;
    struct stg_error *error; /* why that order failed, or NULL */
    json_t *verdict;         /* or NULL */
    size_t verdict_bytes;    /* as text */
    TAILQ_ENTRY(stg_report) link;
};

TAILQ_HEAD(stg_report_list, stg_report);

struct stg_reports;

struct stg_reports *stg_reports_new(void);
void stg_reports_free(struct stg_reports *reports);

/* Says that what is held has changed. Past a limit, it calls for an inventory instead. */
void stg_reports_add(struct stg_reports *reports, const struct stg_id *id,
                     uint64_t damaged_stripes);
/* Ends an order. error and verdict are borrowed, and may be NULL. */
void stg_reports_end_order(struct stg_reports *reports, const struct stg_id *id, int64_t order,
                           const struct stg_error *error, json_t *verdict);
size_t stg_reports_count(struct stg_reports *reports);

void stg_reports_want_inventory(struct stg_reports *reports);
bool stg_reports_take_inventory_wish(struct stg_reports *reports);

/* Returns once there is something to send, or at the deadline. */
void stg_reports_wait(struct stg_reports *reports, int64_t deadline_ms);

/* Moves up to max of the oldest to out, or fewer if their verdicts would not fit in one call, and
 * returns how many. Hand them back to settle, which frees them if they were delivered and queues
 * them again if not. */
size_t stg_reports_take(struct stg_reports *reports, size_t max, struct stg_report_list *out);
void stg_reports_settle(struct stg_reports *reports, struct stg_report_list *taken, bool delivered);
