/* job.h - one change to a store, and what a kind of store must do to make it.
 *
 * A job runs on its caller's thread, which turns the uploader's loop while it waits. */
#pragma once

#include "backend.h"
#include "upload/policy.h"
#include "upload/source.h"

#define STG_UP_CHECK_MS 50 /* how soon a wait notices that it is cancelled */

struct stg_up_job {
    const struct stg_upload *upload;
    struct stg_stores *stores;
    struct stg_gw_loop *loop;
    struct stg_gw_store *store;
    struct stg_up_source source;
    struct stg_up_mark mark;
    struct stg_upload_result result;
    size_t chunk;                   /* see stg_up_next_chunk */
    LIST_HEAD(, stg_up_call) calls; /* the S3 requests that run */
    bool tidying;                   /* cancelling no longer stops it */

    bool unfinished; /* the store may hold something under upload_id, which may be empty */
    char upload_id[STG_UPLOAD_ID_MAX + 1];
};

struct stg_up_backend {
    /* Makes the source the object, and clears job->unfinished if that used the upload up. */
    int (*put)(struct stg_up_job *job, struct stg_error *err);
    int (*delete)(struct stg_up_job *job, struct stg_error *err);
    int (*abort)(struct stg_up_job *job, struct stg_error *err);
    /* Whether the source's object, which is short enough, is marked as a link. */
    int (*is_link)(struct stg_up_job *job, bool *link, struct stg_error *err);
};

extern const struct stg_up_backend stg_up_s3, stg_up_directory;

/* Each of these fails with the error that upload.h promises. */
int stg_up_check_in_time(const struct stg_upload *upload, struct stg_error *err);
int stg_up_check_wanted(const struct stg_upload *upload, struct stg_error *err); /* and in time */
int stg_up_check_unchanged(const struct stg_upload *upload, struct stg_error *err);
int stg_up_fail_changed(const struct stg_upload *upload, struct stg_error *err);
int stg_up_fail_conflict(const struct stg_upload *upload, struct stg_error *err);

/* Lets the loop's work move. Fails once the job is no longer wanted. */
int stg_up_turn(struct stg_up_job *job, struct stg_error *err);
/* Takes note of something unfinished in the store, and has the caller journal it. */
int stg_up_begin(struct stg_up_job *job, const char *upload_id, struct stg_error *err);
/* Reads the next bytes to send, and then waits for as long as the rate limit demands. */
int stg_up_take(struct stg_up_job *job, void *data, size_t size, uint64_t offset,
                struct stg_error *err);
void stg_up_succeed(struct stg_up_job *job, const char *etag);
