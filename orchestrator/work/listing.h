/* listing.h - from a source to a version: listed on a thread, then imported in batches. */
#pragma once

#include "catalog/datasets.h"
#include "work/survey.h"
#include "work/threads.h"

struct stg_dataset_listing {
    struct stg_thread thread;
    /* Set by the caller, and owned by the listing. */
    struct stg_dataset dataset;
    struct stg_source *source;
    char *list_text;
    size_t list_bytes;
    char *confine;
    struct stg_id previous; /* the digest of the newest version, if any */
    /* For an output, which has no versions and may be empty. examine runs on the thread. */
    int (*examine)(struct stg_dataset_listing *listing, const _Atomic bool *cancelled,
                   struct stg_error *err);
    void (*import)(struct stg_service *service, struct stg_dataset_listing *listing);
    int64_t began;
    bool unwritten; /* so in a directory store its folder need not exist */

    int64_t version; /* imported but not published; 0 if nothing had changed */

    struct stg_call *call;
    stg_handler *then;
    struct stg_config *config;
    struct stg_service *service;
    struct stg_survey survey;
    char *imported_path;
    int64_t imported;
};

struct stg_listings *stg_listings_new(void); /* for free() */

/* Whether a listing of this name, with a list of this size, must wait on STG_TOPIC_THREADS. */
bool stg_listings_busy(const struct stg_listings *listings, const char *name, size_t list_bytes);
bool stg_listings_running(const struct stg_listings *listings);
bool stg_listings_import(const struct stg_listings *listings, int64_t version);

/* Becomes call->state, and keeps others off the name until the call or stg_listing_end ends it. */
struct stg_dataset_listing *stg_listing_new(struct stg_service *service, struct stg_call *call,
                                            const char *name);
/* Hands the call over. `then` should save the dataset and publish the version. */
int stg_listing_start(struct stg_dataset_listing *listing, stg_handler *then,
                      struct stg_error *err);
void stg_listing_end(struct stg_service *service, struct stg_call *call);
