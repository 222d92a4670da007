/* service.h - the running orchestrator. One event thread owns everything here.
 *
 * Requests and background work take turns in short transactions. Listing a store and writing out
 * a manifest happen on other threads, which touch nothing of this but the stores. */
#pragma once

#include "catalog/catalog.h"
#include "http/server.h"
#include "people.h"
#include "shardstage/log.h"

#include <pthread.h>
#include <semaphore.h>

struct stg_service {
    struct stg_config *config;
    char *state_dir; /* as at the start */
    const struct stg_key *key;
    struct stg_catalog *catalog;
    struct stg_directory *directory;
    struct stg_people *people;
    struct stg_stores *stores;
    struct event_base *base;
    struct stg_server *server;
    struct stg_tasks *tasks;
    struct stg_threads *threads;
    struct stg_upkeep *upkeep;
    struct stg_clock *clock;
    struct stg_queue *queue;
    struct stg_lookahead *lookahead;
    struct stg_names *names;
    struct stg_exports *exports;
    struct stg_listings *listings;
    struct stg_output_driver *output_driver;
    struct stg_tenure *tenure;
    struct stg_monitor *monitor;
    struct stg_history *history;
    struct stg_census *census;
    struct stg_dashboard *dashboard;
    bool restoring;
    struct stg_log_limit catalog_log;

    int lock_fd;
    pthread_t thread;
    bool running;
    struct event *summons;
    const struct stg_config *next_config; /* NULL summons the thread to stop */
    sem_t answered;
};

/* These three are for the daemon's main thread. */
int stg_service_start(const struct stg_config *config, const struct stg_key *key,
                      struct stg_service **out, struct stg_error *err);
void stg_service_reload(struct stg_service *service, const struct stg_config *config);
void stg_service_stop(struct stg_service *service);

/* Ends the transaction that stg_catalog_begin opened: rolls back if rc is negative, and otherwise
 * commits and wakes what waits for its changes. Returns rc, or the catalog's failure. */
int stg_service_finish(struct stg_service *service, int rc, struct stg_error *err);

/* Adds the caller's groups as the directory last gave them, and sets admin and slurm. */
void stg_service_recognise(struct stg_service *service, struct stg_caller *caller);
