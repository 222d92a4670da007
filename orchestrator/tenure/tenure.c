#include "tenure/tenure.h"

#include "catalog/terms.h"
#include "shardstage/daemon.h"
#include "shardstage/system.h"
#include "tenure/inquiry.h"
#include "timer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#define REPLACED_FILE "replaced"
#define TICK_MS 1000
#define INQUIRY_INTERVAL_MS 3000
#define STALL_MS 5000
#define PEOPLE_WAIT_MS 3000
#define GATHER_MIN_MS 1000 /* twice the longest pause of a node that the catalog does not know */

struct stg_tenure {
    struct stg_service *service;
    struct stg_term term;
    bool replaced;
    bool gathering;
    int64_t started_ms;

    struct event *timer; /* NULL on a single machine, where no other host can take over */
    int64_t ticked_ms;
    struct stg_inquiry inquiry;
    bool inquiring;
    bool doubted; /* until an inquiry has ended */
    int64_t inquired_ms;
};

static int fail_replaced(const struct stg_service *service, int code, struct stg_error *err)
{
    stg_error_set(err, code, NULL, "the orchestrator on %s has been replaced by another",
                  service->config->name);
    return stg_error_advise(err,
                            "point cluster.orchestrator at the new one; or, to put this one back, "
                            "run `shardstage catalog restore %s` on its host",
                            service->catalog->path);
}

static char *marker_path(const struct stg_service *service)
{
    return stg_format("%s/" REPLACED_FILE, service->state_dir);
}

static void hear_of(struct stg_tenure *tenure, int64_t number)
{
    if (number <= tenure->term.number || tenure->replaced)
        return;
    tenure->replaced = true;
    STG_AUTO_FREE char *path = marker_path(tenure->service);
    STG_AUTO_FREE char *text = stg_format("{\"term\": %" PRId64 "}\n", number);
    struct stg_error error;
    if (stg_write_file(path, text, strlen(text), 0600, &error) < 0)
        stg_log_error(STG_LOG_ERROR, &error);
    fail_replaced(tenure->service, EINVAL, &error);
    stg_log_error(STG_LOG_ERROR, &error);
    stg_daemon_quit(stg_exit_status(error.code));
}

static void on_inquired(struct stg_service *service, struct stg_thread *thread,
                        const struct stg_error *error)
{
    (void)thread, (void)error;
    struct stg_tenure *tenure = service->tenure;
    tenure->inquiring = tenure->doubted = false;
    tenure->inquired_ms = stg_now_ms();
    hear_of(tenure, tenure->inquiry.latest);
    stg_server_wake(service->server, STG_TOPIC_THREADS, NULL);
}

static bool all_nodes_call(const struct stg_cluster *cluster)
{
    for (size_t i = 0; i < cluster->count; i++)
        if (!cluster->nodes[i]->removed && cluster->nodes[i]->health != STG_UP)
            return false;
    return cluster->count > 0;
}

static void consider_inquiry(struct stg_tenure *tenure)
{
    int64_t now_ms = stg_now_ms();
    tenure->doubted |= now_ms - tenure->ticked_ms > STALL_MS;
    tenure->ticked_ms = now_ms;
    bool due = tenure->doubted || (now_ms - tenure->inquired_ms > INQUIRY_INTERVAL_MS &&
                                   !all_nodes_call(&tenure->service->catalog->cluster));
    if (due && !tenure->inquiring)
        tenure->inquiring = stg_inquiry_start(tenure->service, &tenure->inquiry);
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct stg_tenure *tenure = context;
    consider_inquiry(tenure);
    stg_timer_set(tenure->timer, TICK_MS);
}

static void take_testimony(struct stg_tenure *tenure, const struct stg_call *call)
{
    struct stg_term known = { stg_call_query(call, "term"), stg_call_query(call, "last_version") };
    hear_of(tenure, known.number);
    bool knows_more =
        known.number < tenure->term.number || known.last_version > tenure->term.last_version;
    if (knows_more && known.last_version > 0 && !tenure->replaced)
        stg_term_raise_floor(tenure->service->catalog->db, known.last_version);
}

int stg_tenure_admit(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    struct stg_tenure *tenure = service->tenure;
    if (call->caller.daemon)
        take_testimony(tenure, call);
    if (tenure->replaced)
        return fail_replaced(service, EHOSTUNREACH, err);
    if (call->caller.daemon || !tenure->timer || call->handler != call->route->handler)
        return 0;
    if (stg_now_ms() - tenure->ticked_ms > STALL_MS)
        consider_inquiry(tenure);
    int64_t deadline_ms = call->arrived_ms + PEOPLE_WAIT_MS;
    return tenure->doubted && stg_now_ms() < deadline_ms
               ? stg_call_wait(call, STG_TOPIC_THREADS, deadline_ms, call->handler)
               : 0;
}

void stg_tenure_publish(struct stg_tenure *tenure)
{
    struct stg_db *db = tenure->service->catalog->db;
    tenure->term.last_version = STG_MAX(tenure->term.last_version, stg_term_load(db).last_version);
    stg_db_rollback(db); /* forgets a failure to read, which the next transaction will meet */
    stg_server_set_term(tenure->service->server, tenure->term);
}

bool stg_tenure_gathering(struct stg_tenure *tenure)
{
    if (!tenure->gathering)
        return false;
    const struct stg_cluster *cluster = &tenure->service->catalog->cluster;
    int64_t timeout_ms = tenure->service->config->orchestrator.node_timeout_ms;
    tenure->gathering = stg_now_ms() - tenure->started_ms < GATHER_MIN_MS;
    for (size_t i = 0; i < cluster->count; i++) {
        const struct stg_node *node = cluster->nodes[i];
        tenure->gathering |= !node->removed && node->contact.inventory != STG_INVENTORY_DONE &&
                             stg_now_ms() - node->contact.heard_ms < timeout_ms;
    }
    return tenure->gathering;
}

int stg_route_term(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    (void)err;
    call->reply = json_pack("{s:I}", "term", (json_int_t)service->tenure->term.number);
    return 0;
}

/* No copy of a file has both its inode and its time of birth. */
static char *identify_file(const char *path, struct stg_error *err)
{
    struct statx status = { 0 };
    if (statx(AT_FDCWD, path, 0, STATX_INO | STATX_BTIME, &status) < 0) {
        stg_error_set(err, errno, "check orchestrator.state_dir", "cannot examine %s: %m", path);
        return NULL;
    }
    if (!(status.stx_mask & STATX_BTIME))
        status.stx_btime = (struct statx_timestamp){ 0 };
    return stg_format("%llu %lld.%09u", status.stx_ino, status.stx_btime.tv_sec,
                      status.stx_btime.tv_nsec);
}

static int settle(struct stg_tenure *tenure, struct stg_error *err)
{
    struct stg_catalog *catalog = tenure->service->catalog;
    STG_AUTO_FREE char *marker = marker_path(tenure->service);
    STG_AUTO_JSON json_t *successor = json_load_file(marker, 0, NULL);
    STG_AUTO_FREE char *home = identify_file(catalog->path, err);
    if (!home)
        return -err->code;
    stg_db_begin(catalog->db, true);
    tenure->gathering =
        stg_term_settle(catalog->db, home, stg_json_int(successor, "term"), stg_wall_ms());
    tenure->term = stg_term_load(catalog->db);
    if (tenure->gathering)
        catalog->gap =
            (struct stg_gap){ stg_db_number(catalog->db, "SELECT last / 1000 FROM stamps"),
                              stg_wall_ms() };
    if (stg_db_commit(catalog->db, err) < 0)
        return -err->code;
    if (stg_json_int(successor, "term") > tenure->term.number)
        return fail_replaced(tenure->service, EINVAL, err);
    if (successor)
        unlink(marker);
    if (tenure->gathering)
        stg_log(STG_LOG_INFO, "the catalog was restored or moved, and begins term %" PRId64,
                tenure->term.number);
    return 0;
}

int stg_tenure_open(struct stg_service *service, struct stg_tenure **out, struct stg_error *err)
{
    STG_AUTO_FREE struct stg_tenure *tenure = stg_alloc(1, sizeof *tenure);
    tenure->service = service;
    tenure->inquiry.thread.done = on_inquired;
    if (settle(tenure, err) < 0)
        return -err->code;
    tenure->started_ms = tenure->ticked_ms = stg_now_ms();
    if (service->config->cluster.orchestrator) {
        tenure->doubted = true;
        tenure->timer = stg_timer_new(service->base, on_tick, tenure);
        stg_timer_set(tenure->timer, 0);
    }
    *out = STG_TAKE(tenure);
    return 0;
}

void stg_tenure_free(struct stg_tenure *tenure)
{
    if (!tenure)
        return;
    if (tenure->timer)
        event_free(tenure->timer);
    stg_inquiry_clear(&tenure->inquiry);
    free(tenure);
}
