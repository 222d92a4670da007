#include "work/renewal.h"

#include "dashboard/dashboard.h"
#include "jobs/book.h"
#include "shardstage/system.h"
#include "work/directory.h"
#include "work/names.h"
#include "work/threads.h"

#define RENEWAL_MS 60000

struct stg_renewal {
    struct stg_thread thread; /* first, so that it converts */
    struct stg_service *service;
    int64_t started_ms;
    bool rules_due;
    void (*adopt)(struct stg_service *service); /* of a reload that waits */

    struct stg_config *config; /* NULL unless the thread runs, which owns the rest */
    bool reloading;
    struct stg_people *people;
};

struct stg_renewal *stg_renewal_new(struct stg_service *service)
{
    struct stg_renewal *renewal = stg_alloc(1, sizeof *renewal);
    renewal->service = service;
    renewal->started_ms = stg_now_ms();
    return renewal;
}

static void clear(struct stg_renewal *renewal)
{
    stg_people_free(STG_TAKE(renewal->people));
    if (renewal->config)
        stg_config_release(STG_TAKE(renewal->config));
}

void stg_renewal_free(struct stg_renewal *renewal)
{
    clear(renewal);
    free(renewal);
}

static int look_up(struct stg_thread *thread, const _Atomic bool *cancelled, struct stg_error *err)
{
    (void)cancelled, (void)err;
    struct stg_renewal *renewal = (struct stg_renewal *)thread;
    renewal->people =
        stg_people_new(renewal->config, renewal->service->directory, renewal->reloading);
    return 0;
}

static void finish(struct stg_service *service, struct stg_thread *thread,
                   const struct stg_error *error)
{
    (void)error;
    struct stg_renewal *renewal = (struct stg_renewal *)thread;
    stg_people_free(service->people);
    service->people = STG_TAKE(renewal->people);
    clear(renewal);
    stg_names_changed(service, true);
    if (renewal->reloading)
        STG_TAKE(renewal->adopt)(service);
}

static void keep_users(struct stg_directory *directory, const struct stg_principals *list)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].kind == STG_USER)
            stg_directory_keep(directory, false, list->items[i].id);
}

/* Administrators and Slurm are among them, so that their calls go on while the directory hangs. */
static void renew_people(struct stg_service *service)
{
    struct stg_directory *directory = service->directory;
    keep_users(directory, &stg_people_rules(service->people)->admins);
    keep_users(directory, &stg_people_rules(service->people)->slurm);
    stg_directory_keep(directory, false, STG_NOBODY);
    stg_dashboard_keep_users(service->dashboard);
    struct stg_error logged;
    stg_catalog_begin(service->catalog, false);
    STG_EACH_ROW (service->catalog->db,
                  "SELECT 0, user FROM s3_keys UNION SELECT 0, owner FROM datasets"
                  " UNION SELECT 0, user FROM pins UNION SELECT 0, user FROM leases"
                  " UNION SELECT 0, user FROM jobs"
                  " UNION SELECT 1, share_gid FROM datasets WHERE share = ?",
                  STG_SHARE_GROUP)
        stg_directory_keep(directory, stg_row_int(&row, 0), (uint32_t)stg_row_int(&row, 1));
    stg_service_finish(service, 0, &logged);
    stg_directory_renew(directory);
}

void stg_renewal_prime(struct stg_service *service)
{
    renew_people(service);
    stg_directory_fill(service->directory);
}

static void renew_rules(struct stg_renewal *renewal)
{
    struct stg_service *service = renewal->service;
    renewal->reloading = renewal->adopt != NULL;
    renewal->config = stg_config_hold(renewal->reloading ? service->next_config : service->config);
    renewal->thread = (struct stg_thread){ .run = look_up, .done = finish };
    struct stg_error ignored; /* the next tick tries again */
    renewal->rules_due = stg_thread_start(service->threads, &renewal->thread, &ignored) < 0;
    if (renewal->rules_due)
        clear(renewal);
}

static void begin(struct stg_renewal *renewal)
{
    renewal->started_ms = stg_now_ms();
    renewal->rules_due = true;
    renew_people(renewal->service);
}

void stg_renewal_tick(struct stg_renewal *renewal)
{
    if (stg_now_ms() >= renewal->started_ms + RENEWAL_MS)
        begin(renewal);
    stg_directory_tick(renewal->service->directory);
    if (renewal->rules_due && !renewal->config)
        renew_rules(renewal);
}

void stg_renewal_reload(struct stg_renewal *renewal, void (*adopt)(struct stg_service *service))
{
    renewal->adopt = adopt;
    begin(renewal);
    stg_renewal_tick(renewal);
}
