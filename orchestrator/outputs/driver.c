#include "outputs/driver.h"

#include "outputs/chores.h"
#include "outputs/leases.h"
#include "outputs/routes.h"
#include "shardstage/system.h"
#include "timer.h"
#include "work/listing.h"

#define TICK_MS 100
#define GATHER_MS 2 /* so that a burst of changes is planned at once */
#define STALL_MS 1000

struct stg_output_driver {
    struct stg_service *service;
    struct stg_outputs outputs;
    struct event *timer;
    int64_t turned_ms; /* monotonic; of the last turn that was not rolled back */
    int64_t gather_ms; /* longer after a long turn, so that requests keep most of the thread */
    bool soon;
};

struct stg_outputs *stg_outputs_of(struct stg_service *service)
{
    struct stg_outputs *outputs = &service->output_driver->outputs;
    outputs->now_ms = stg_wall_ms();
    outputs->settle_ms = service->config->orchestrator.output_settle_ms;
    outputs->lease_ms = service->config->orchestrator.write_lease_ms;
    outputs->listing = stg_listings_running(service->listings);
    return outputs;
}

static void on_turn(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct stg_output_driver *driver = context;
    struct stg_outputs *outputs = stg_outputs_of(driver->service);
    driver->soon = false;
    stg_timer_set(driver->timer, TICK_MS);
    stg_catalog_begin(outputs->catalog, false);
    if (stg_now_ms() - driver->turned_ms > STALL_MS) /* nobody could be heard meanwhile */
        stg_leases_extend(outputs);
    int64_t began_ms = stg_now_ms();
    bool busy = stg_outputs_work(outputs);
    struct stg_error logged;
    driver->gather_ms = STG_MIN(GATHER_MS + 3 * (stg_now_ms() - began_ms), TICK_MS);
    if (stg_service_finish(driver->service, 0, &logged) < 0)
        return;
    driver->turned_ms = began_ms;
    if (busy) {
        driver->soon = true;
        stg_timer_set(driver->timer, 0);
    }
}

struct stg_output_driver *stg_output_driver_new(struct stg_service *service)
{
    struct stg_output_driver *driver = stg_alloc(1, sizeof *driver);
    driver->service = service;
    driver->outputs.catalog = service->catalog;
    driver->outputs.db = service->catalog->db;
    driver->outputs.started_ms = stg_wall_ms();
    driver->turned_ms = INT64_MIN / 2;
    driver->timer = stg_timer_new(service->base, on_turn, driver);
    stg_timer_set(driver->timer, 0);
    return driver;
}

void stg_output_driver_free(struct stg_output_driver *driver)
{
    if (driver)
        event_free(driver->timer);
    free(driver);
}

static bool node_has_orders(const struct stg_service *service, const struct stg_call *call)
{
    const struct stg_node *node = stg_cluster_node(&service->catalog->cluster, call->mark);
    return node && node->contact.blobs.has_orders;
}

void stg_output_driver_notice(struct stg_output_driver *driver)
{
    stg_server_wake(driver->service->server, STG_TOPIC_BLOB_ORDERS, node_has_orders);
    stg_server_wake(driver->service->server, STG_TOPIC_UPLOADS, NULL);
    if (!driver->soon)
        stg_timer_set(driver->timer, driver->gather_ms);
    driver->soon = true;
}
