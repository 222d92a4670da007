#include "service.h"

#include "catalog/restore.h"
#include "dashboard/census.h"
#include "dashboard/dashboard.h"
#include "dashboard/history.h"
#include "jobs/lookahead.h"
#include "jobs/queue.h"
#include "metrics/monitor.h"
#include "outputs/driver.h"
#include "outputs/routes.h"
#include "routes/routes.h"
#include "shardstage/snapshot.h"
#include "shardstage/store.h"
#include "shardstage/system.h"
#include "tenure/tenure.h"
#include "work/clock.h"
#include "work/directory.h"
#include "work/exports.h"
#include "work/listing.h"
#include "work/names.h"
#include "work/renewal.h"
#include "work/tasks.h"
#include "work/threads.h"
#include "work/upkeep.h"

#include <errno.h>
#include <event2/thread.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

STG_DEFINE_AUTO(struct stg_service *, stg_service_stop)

static bool node_has_orders(const struct stg_service *service, const struct stg_call *call)
{
    const struct stg_node *node = stg_cluster_node(&service->catalog->cluster, call->mark);
    return node && node->contact.has_orders;
}

static void announce(struct stg_service *service, unsigned changes)
{
    if (changes & (STG_CHANGED_NAMES | STG_CHANGED_PLACEMENT))
        stg_names_changed(service, changes & STG_CHANGED_NAMES);
    if (changes & STG_CHANGED_NAMES)
        stg_tenure_publish(service->tenure);
    if (changes & STG_CHANGED_ORDERS)
        stg_server_wake(service->server, STG_TOPIC_ORDERS, node_has_orders);
    if (changes & STG_CHANGED_PROGRESS)
        stg_server_wake(service->server, STG_TOPIC_PROGRESS, NULL);
    if (changes & STG_CHANGED_ROOM)
        stg_upkeep_room_changed(service->upkeep);
    if (changes & STG_CHANGED_OUTPUTS)
        stg_output_driver_notice(service->output_driver);
    stg_lookahead_notice(service->lookahead, changes);
    if (changes & STG_CHANGED_WORK)
        stg_upkeep_wake(service->upkeep);
}

int stg_service_finish(struct stg_service *service, int rc, struct stg_error *err)
{
    struct stg_catalog *catalog = service->catalog;
    /* After a failed statement, whatever the work made of finding no rows is not the cause. */
    int failure = stg_db_check(catalog->db, err);
    if (failure < 0 || rc < 0)
        stg_catalog_rollback(catalog);
    else
        failure = stg_catalog_commit(catalog, err);
    if (failure < 0) {
        stg_count(&service->monitor->catalog_errors, 1);
        stg_log_limited(&service->catalog_log, "%s; %s", err->cause, err->remedy);
    }
    unsigned changes = catalog->changes;
    catalog->changes = 0;
    announce(service, changes);
    return failure < 0 ? failure : rc;
}

static int check_role(const struct stg_call *call, struct stg_error *err)
{
    if (call->route->role == STG_ROLE_DAEMON && !call->caller.daemon)
        return stg_fail(err, EACCES, NULL, "only a daemon that proves the cluster key may do that");
    if (call->route->role == STG_ROLE_SLURM && !call->caller.slurm)
        return stg_fail(err, EACCES, "set slurm.user to Slurm's SlurmUser",
                        "only Slurm or an administrator may act for a job");
    if (call->route->role == STG_ROLE_ADMIN && !call->caller.admin)
        return stg_fail(err, EACCES, "ask root, or someone in cluster.admins",
                        "only an administrator may do that");
    return 0;
}

static int recognise(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    if (!call->caller.daemon &&
        stg_directory_need_user(service->directory, call->caller.person.uid, err) < 0)
        return -err->code;
    stg_service_recognise(service, &call->caller);
    call->recognised = true;
    return check_role(call, err);
}

static int run_handler(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    struct stg_histogram *latency = &service->monitor->handlers[call->caller.daemon];
    int64_t since_us = stg_metrics_now_us();
    stg_catalog_begin(service->catalog, call->route->durable);
    int rc = stg_tenure_admit(service, call, err);
    if (rc == 0) {
        call->handler = stg_output_handler(service, call);
        rc = call->handler(service, call, err);
    }
    int outcome = stg_service_finish(service, rc, err);
    stg_observe_since(latency, since_us);
    return rc == STG_CALL_HANDED_OVER ? rc : outcome;
}

static int await_directory(struct stg_call *call, stg_handler *handler, struct stg_error *err)
{
    if (!call->lookup_deadline_ms)
        call->lookup_deadline_ms = stg_now_ms() + STG_DIRECTORY_WAIT_MS;
    if (stg_now_ms() < call->lookup_deadline_ms)
        return stg_call_wait(call, STG_TOPIC_DIRECTORY, call->lookup_deadline_ms, handler);
    static struct stg_log_limit limit;
    stg_log_limited(&limit, "%s", err->cause);
    err->code = ETIMEDOUT;
    return -ETIMEDOUT;
}

static int run_call(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    stg_handler *handler = call->handler;
    bool had_state = call->state != NULL;
    int rc = call->recognised ? 0 : recognise(service, call, err);
    if (rc == 0)
        rc = run_handler(service, call, err);
    if (rc >= 0 || err->code != EINPROGRESS) {
        call->lookup_deadline_ms = 0;
        return rc;
    }
    if (call->state && !had_state)
        call->free_state(service, STG_TAKE(call->state));
    return await_directory(call, handler, err);
}

void stg_service_recognise(struct stg_service *service, struct stg_caller *caller)
{
    struct stg_person *person = &caller->person;
    if (!caller->daemon) {
        const struct stg_person *known = stg_people_person(service->people, person->uid);
        person->gids =
            stg_resize(person->gids, person->gid_count + known->gid_count, sizeof *person->gids);
        for (size_t i = 0; i < known->gid_count; i++)
            person->gids[person->gid_count++] = known->gids[i];
    }
    caller->admin = caller->daemon ||
                    stg_principals_include(&stg_people_rules(service->people)->admins, person);
    caller->slurm =
        caller->admin || stg_principals_include(&stg_people_rules(service->people)->slurm, person);
}

static void adopt_config(struct stg_service *service)
{
    stg_config_release(service->config);
    service->config = stg_config_hold(service->next_config);
    stg_stores_reload(service->stores, service->config);
    stg_queue_hurry(service->queue);
    stg_dashboard_reload(service->dashboard);
    announce(service, STG_CHANGED_ROOM | STG_CHANGED_WORK); /* a quota may have been raised */
    sem_post(&service->answered);
}

static void on_summons(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct stg_service *service = context;
    if (service->next_config)
        stg_renewal_reload(stg_clock_renewal(service->clock), adopt_config);
    else
        event_base_loopbreak(service->base);
}

void stg_service_reload(struct stg_service *service, const struct stg_config *config)
{
    service->next_config = config;
    event_active(service->summons, 0, 0);
    while (sem_wait(&service->answered) < 0 && errno == EINTR)
        continue;
}

static int open_state(struct stg_service *service, struct stg_error *err)
{
    const char *dir = service->state_dir;
    int rc = stg_make_dirs(dir, 0700, err);
    if (rc < 0)
        return stg_error_advise(err, "check orchestrator.state_dir");
    service->lock_fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (service->lock_fd < 0)
        return stg_fail(err, errno, "check orchestrator.state_dir", "cannot open %s: %m", dir);
    if (flock(service->lock_fd, LOCK_EX | LOCK_NB) < 0)
        return stg_fail(err, EBUSY, "stop it, or give this one another orchestrator.state_dir",
                        "another orchestrator is using %s", dir);
    if (stg_restore_take(dir, err) < 0)
        return -err->code;
    STG_AUTO_FREE char *path = stg_format("%s/" STG_CATALOG_FILE, dir);
    return stg_catalog_open(path, &service->catalog, err);
}

static void log_libevent(int severity, const char *message)
{
    static struct stg_log_limit limit;
    if (severity >= EVENT_LOG_WARN)
        stg_log_limited(&limit, "libevent: %s", message);
}

static int make_parts(struct stg_service *service, const struct stg_key *key, struct stg_error *err)
{
    event_set_log_callback(log_libevent);
    if (evthread_use_pthreads() < 0 || !(service->base = event_base_new()) ||
        !(service->summons = event_new(service->base, -1, 0, on_summons, service)))
        return stg_fail(err, EIO, NULL, "cannot start libevent");
    service->monitor = stg_monitor_new(service);
    if (stg_tenure_open(service, &service->tenure, err) < 0)
        return -err->code;
    service->directory = stg_directory_new(service);
    service->people = stg_people_new(service->config, service->directory, true);
    service->stores = stg_stores_new(service->config);
    service->tasks = stg_tasks_new(service);
    service->threads = stg_threads_new(service);
    service->upkeep = stg_upkeep_new(service);
    service->queue = stg_queue_new(service);
    service->lookahead = stg_lookahead_new(service);
    service->names = stg_names_new();
    service->exports = stg_exports_new();
    service->listings = stg_listings_new();
    service->output_driver = stg_output_driver_new(service);
    service->history = stg_history_new(stg_now_ms());
    service->census = stg_census_new(service);
    const struct stg_server_setup setup = {
        .base = service->base,
        .config = service->config,
        .key = key,
        .routes = stg_routes,
        .service = service,
        .run = run_call,
    };
    if (stg_server_start(&setup, &service->server, err) < 0 ||
        stg_monitor_serve(service->monitor, service->config, err) < 0)
        return -err->code;
    service->dashboard = stg_dashboard_new(service);
    stg_tenure_publish(service->tenure);
    return stg_clock_start(service, &service->clock, err);
}

static void *run(void *context)
{
    struct stg_service *service = context;
    stg_renewal_prime(service);
    event_base_dispatch(service->base);
    return NULL;
}

int stg_service_start(const struct stg_config *config, const struct stg_key *key,
                      struct stg_service **out, struct stg_error *err)
{
    STG_AUTO(stg_service_stopp) struct stg_service *service = stg_alloc(1, sizeof *service);
    service->config = stg_config_hold(config);
    service->state_dir = stg_copy(config->orchestrator.state_dir);
    service->key = key;
    service->lock_fd = -1;
    sem_init(&service->answered, 0, 0);
    if (open_state(service, err) < 0 || make_parts(service, key, err) < 0)
        return -err->code;
    int code = pthread_create(&service->thread, NULL, run, service);
    if (code != 0)
        return stg_fail(err, code, NULL, "cannot start a thread: %m");
    service->running = true;
    *out = STG_TAKE(service);
    return 0;
}

/* Threads and tasks refer to calls, and calls to the listings, so they go in that order. */
void stg_service_stop(struct stg_service *service)
{
    stg_monitor_stop(service->monitor);
    if (service->running) {
        service->next_config = NULL;
        event_active(service->summons, 0, 0);
        pthread_join(service->thread, NULL);
    }
    stg_threads_free(service->threads);
    stg_clock_stop(service->clock);
    stg_tenure_free(service->tenure);
    stg_tasks_free(service->tasks);
    stg_server_free(service->server);
    stg_dashboard_free(service->dashboard);
    stg_census_free(service->census);
    stg_history_free(service->history);
    stg_output_driver_free(service->output_driver);
    stg_upkeep_free(service->upkeep);
    stg_lookahead_free(service->lookahead);
    stg_queue_free(service->queue);
    free(service->listings);
    stg_exports_free(service->exports);
    stg_names_free(service->names);
    stg_stores_free(service->stores);
    stg_people_free(service->people);
    stg_directory_free(service->directory);
    stg_monitor_free(service->monitor);
    stg_catalog_close(service->catalog);
    if (service->summons)
        event_free(service->summons);
    if (service->base)
        event_base_free(service->base);
    stg_close_fdp(&service->lock_fd);
    sem_destroy(&service->answered);
    stg_config_release(service->config);
    free(service->state_dir);
    free(service);
}
