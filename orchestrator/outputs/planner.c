#include "outputs/planner.h"

#include "outputs/leases.h"
#include "outputs/orders.h"
#include "outputs/steps.h"
#include "shardstage/text.h"

#define LINE_MAX_ROWS 4096 /* that are stuck, held up or open, and that others may pass */
#define CHAIN_MAX 256      /* ordered uploads that are sent at once */
#define PARALLEL_MAX 1024  /* orders on keys, for one output */
#define OPEN_RECHECK_MS 1000

/* clang-format off */
#define ROWS \
    "SELECT c.path, c.ino, ordered, force, put AND " STG_BEING_WRITTEN("c.ino") ", next > 0," \
    " status, seq, sub, first, touched, retry, job," \
    " (SELECT node FROM blob_orders WHERE id = job), follows FROM changes c "
/* clang-format on */

struct plan {
    struct stg_outputs *outputs;
    struct stg_output output;
    int64_t settled_ms; /* what was last touched by then is due */
    int64_t hurried;    /* and so is what has waited since this stamp */
    int64_t room;
};

struct rows {
    struct stg_change_row *items;
    size_t count;
};

static void clear_rows(struct rows *rows)
{
    for (size_t i = 0; i < rows->count; i++)
        free(rows->items[i].path);
    free(rows->items);
}

/* They are read before any is acted on, since that changes the table. */
static struct rows collect(struct stg_row query)
{
    STG_AUTO(stg_row_end) struct stg_row row = query;
    struct rows rows = { 0 };
    for (size_t room = 0; stg_row_next(&row);) {
        if (rows.count == room) {
            room = 2 * room + 16;
            rows.items = stg_resize(rows.items, room, sizeof *rows.items);
        }
        rows.items[rows.count++] = (struct stg_change_row){
            .path = stg_row_copy(&row, 0),
            .ino = stg_row_int(&row, 1),
            .ordered = stg_row_int(&row, 2),
            .force = stg_row_int(&row, 3),
            .open = stg_row_int(&row, 4),
            .altered = stg_row_int(&row, 5),
            .status = stg_row_int(&row, 6),
            .seq = stg_row_int(&row, 7),
            .sub = stg_row_int(&row, 8),
            .first = stg_row_int(&row, 9),
            .touched_ms = stg_row_int(&row, 10),
            .retry_ms = stg_row_int(&row, 11),
            .job = stg_row_int(&row, 12),
            .node = stg_row_int(&row, 13),
            .follows = stg_row_int(&row, 14),
        };
    }
    return rows;
}

static bool is_due(const struct plan *plan, const struct stg_change_row *change)
{
    return change->retry_ms <= plan->outputs->now_ms &&
           (change->touched_ms <= plan->settled_ms || change->first <= plan->hurried);
}

/* Returns whether the row has an order that later ones may follow. An upload that is under way is
 * waited for though its file has been opened again. */
static bool pass(struct plan *plan, struct stg_change_row *change, struct stg_line *line)
{
    struct stg_outputs *outputs = plan->outputs;
    if (change->open && !change->job) {
        if (outputs->now_ms - change->seq / 1000 < STG_RELEASE_LAG_MS)
            line->closed = true;
        else if (!stg_lease_stays_open(outputs, change->ino, change->seq / 1000))
            stg_line_pass_stuck(line, change->path);
        return false;
    }
    bool stuck = change->status != STG_CHANGE_FINE;
    if (!change->job && change->ordered) {
        if (stg_line_holds(line, change->path))
            return false;
        enum stg_progress progress = is_due(plan, change)
                                         ? stg_change_step(outputs, &plan->output, change, line)
                                         : STG_PROGRESS_WAITS;
        if (progress == STG_PROGRESS_DONE)
            return false;
        change->altered = false;
        stuck |= progress == STG_PROGRESS_STUCK;
    }
    const struct stg_node *node = stg_cluster_node(&outputs->catalog->cluster, change->node);
    if (stuck || (node && node->health != STG_UP))
        stg_line_pass_stuck(line, change->path);
    else if (!change->job || change->altered)
        line->closed = true;
    else
        stg_line_pass_running(line, change->node, change->job, change->follows);
    return change->job;
}

/* A page at a time, since the line mostly ends within a few rows. */
static void plan_line(struct plan *plan)
{
    STG_AUTO(stg_line_clear) struct stg_line line = { 0 };
    STG_AUTO_FREE char *path = stg_copy("");
    int64_t seq = 0;
    int64_t sub = 0;
    size_t running = 0;
    for (size_t page = 16; page <= LINE_MAX_ROWS / 2 && !line.closed; page *= 2) {
        STG_AUTO(clear_rows)
        struct rows rows = collect(
            STG_DB_QUERY(plan->outputs->db,
                         ROWS "INDEXED BY changes_in_order WHERE output = ? AND put = 1"
                              " AND (seq, sub, path) > (?, ?, ?) ORDER BY seq, sub, path LIMIT ?",
                         plan->output.id, seq, sub, path, page));
        for (size_t i = 0; i < rows.count && !line.closed; i++) {
            running += pass(plan, &rows.items[i], &line);
            line.closed |= running == CHAIN_MAX;
        }
        if (rows.count < page)
            return;
        free(path);
        path = STG_TAKE(rows.items[page - 1].path);
        seq = rows.items[page - 1].seq;
        sub = rows.items[page - 1].sub;
    }
}

static void start_all(struct plan *plan, struct stg_row query)
{
    STG_AUTO(clear_rows) struct rows rows = collect(query);
    const struct stg_line none = { 0 };
    for (size_t i = 0; i < rows.count; i++) {
        struct stg_change_row *change = &rows.items[i];
        if (change->open)
            stg_change_defer(plan->outputs, plan->output.id, change->path, change->status,
                             OPEN_RECHECK_MS, NULL);
        else
            plan->room -= stg_change_step(plan->outputs, &plan->output, change, &none) ==
                          STG_PROGRESS_STARTED;
    }
}

static void plan_parallel(struct plan *plan)
{
    start_all(plan,
              STG_DB_QUERY(plan->outputs->db,
                           ROWS "INDEXED BY parallel_changes WHERE output = ? AND NOT ordered"
                                " AND job IS NULL AND retry <= ? AND (touched <= ? OR first <= ?)"
                                " ORDER BY retry, seq LIMIT ?",
                           plan->output.id, plan->outputs->now_ms, plan->settled_ms, plan->hurried,
                           STG_MAX(plan->room, 0)));
}

/* The stamp before which every upload has ended, but for those of files that are still open. */
static int64_t find_horizon(struct plan *plan)
{
    struct stg_outputs *outputs = plan->outputs;
    int64_t lag_ms = outputs->now_ms - STG_RELEASE_LAG_MS;
    int64_t horizon = INT64_MAX;
    int seen = 0;
    STG_EACH_ROW (
        outputs->db,
        "SELECT first, touched, job IS NULL AND " STG_BEING_WRITTEN(
            "c.ino") ", ino, seq FROM changes c WHERE output = ? AND put = 1 ORDER BY first",
        plan->output.id) {
        int64_t first = stg_row_int(&row, 0);
        if (!stg_row_int(&row, 2) || ++seen == LINE_MAX_ROWS) {
            horizon = STG_MIN(horizon, first);
            break;
        }
        if (stg_row_int(&row, 1) > lag_ms)
            horizon = STG_MIN(horizon, STG_MAX(first, lag_ms * 1000));
        int64_t seq = stg_row_int(&row, 4);
        if (seq < horizon && !stg_lease_stays_open(outputs, stg_row_int(&row, 3), seq / 1000))
            horizon = seq;
    }
    return stg_hold_start(outputs, plan->output.id, horizon);
}

static void plan_deletes(struct plan *plan)
{
    struct stg_db *db = plan->outputs->db;
    if (!stg_db_number(db, "SELECT 1 FROM changes WHERE output = ? AND put = 0", plan->output.id))
        return;
    int64_t horizon = find_horizon(plan);
    start_all(plan, STG_DB_QUERY(db,
                                 ROWS "INDEXED BY changes_in_order WHERE output = ? AND put = 0"
                                      " AND seq < ? AND ordered AND job IS NULL AND retry <= ?"
                                      " AND (touched <= ? OR first <= ?) ORDER BY seq, sub LIMIT ?",
                                 plan->output.id, horizon, plan->outputs->now_ms, plan->settled_ms,
                                 plan->hurried, STG_MAX(plan->room, 0)));
}

/* An upload of what has since been replaced goes on, or a file that is rewritten faster than it can
 * be uploaded would never reach the store. One to a name that is gone is stopped. */
static void cancel_needless(struct plan *plan)
{
    struct stg_outputs *outputs = plan->outputs;
    STG_AUTO_NUMBERS jobs = stg_db_numbers(
        outputs->db,
        "UPDATE blob_orders AS o SET detail = 1 WHERE output = ? AND kind <= ? AND detail = 0"
        " AND size >= ? AND (SELECT NOT put FROM changes WHERE output = o.output AND path = o.path)"
        " RETURNING id",
        plan->output.id, STG_DO_COPY, STG_MIB);
    for (size_t i = 0; i < jobs.count; i++) {
        const struct stg_blob_order order = {
            .node = stg_db_number(outputs->db, "SELECT node FROM blob_orders WHERE id = ?",
                                  jobs.items[i]),
            .kind = STG_DO_CANCEL,
            .output = plan->output.id,
        };
        stg_blob_order_add(outputs, &order,
                           json_pack("{s:I}", "target", (json_int_t)jobs.items[i]));
    }
}

/* A file that is closed again and again always has fresh changes ahead of it, so once it is overdue
 * they get no time to settle either. */
static bool has_overdue(struct plan *plan, int64_t overdue)
{
    return stg_db_number(
        plan->outputs->db,
        "SELECT 1 FROM (SELECT * FROM changes WHERE output = ? AND put = 1"
        " AND first <= ? ORDER BY first LIMIT 64) c WHERE touched > ? AND status = 0"
        " AND NOT " STG_BEING_WRITTEN("c.ino"),
        plan->output.id, overdue, plan->settled_ms);
}

static void plan_output(struct plan *plan)
{
    struct stg_outputs *outputs = plan->outputs;
    int64_t overdue = (outputs->now_ms - STG_OVERDUE_MS) * 1000;
    plan->settled_ms = outputs->now_ms - outputs->settle_ms;
    plan->hurried = has_overdue(plan, overdue) ? INT64_MAX : STG_MAX(plan->output.flushed, overdue);
    cancel_needless(plan);
    plan_line(plan);
    plan->room = PARALLEL_MAX -
                 stg_db_number(outputs->db,
                               "SELECT count(*) FROM blob_orders WHERE output = ? AND kind <= ?",
                               plan->output.id, STG_DO_DELETE);
    plan_parallel(plan);
    plan_deletes(plan);
}

static void drop_holds(struct stg_outputs *outputs, int64_t output)
{
    stg_db_run(outputs->db,
               "DELETE FROM holds WHERE output = ?1 AND last IN (SELECT last FROM holds"
               " WHERE output = ?1 AND last < min("
               "  coalesce((SELECT min(first) FROM changes WHERE output = ?1 AND put = 1), ?2),"
               "  coalesce((SELECT min(first) FROM changes WHERE output = ?1 AND put = 0), ?2))"
               " LIMIT ?3)",
               output, INT64_MAX, STG_OUTPUT_BATCH);
}

/* Until a walk has ended, the queue does not say all that has moved. */
void stg_planner_run(struct stg_outputs *outputs)
{
    STG_AUTO_NUMBERS ids = stg_db_numbers(
        outputs->db,
        "SELECT id FROM outputs o WHERE state = ? AND (EXISTS (SELECT 1 FROM changes WHERE output ="
        " o.id) OR EXISTS (SELECT 1 FROM holds WHERE output = o.id))",
        STG_OUTPUT_LIVE);
    for (size_t i = 0; i < ids.count; i++) {
        struct plan plan = { .outputs = outputs };
        if (!stg_changes_walking(outputs, ids.items[i]) &&
            stg_output_load(outputs, ids.items[i], &plan.output)) {
            plan_output(&plan);
            drop_holds(outputs, plan.output.id);
        }
        stg_output_clear(&plan.output);
    }
}
