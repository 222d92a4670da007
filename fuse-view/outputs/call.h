/* call.h - one request of the kernel on an output, or one piece of background work.
 *
 * A function that takes a call returns the errno that the program should get, negated. It may leave
 * a cause in call->err, which is logged when the call ends with that error. */
#pragma once

#include "outputs/state.h"
#include "shardstage/api.h"

#define STG_ANSWERED 1

struct stg_call;

/* Returns STG_ANSWERED, or 0 or an error to be answered with. */
typedef int stg_serve(struct stg_call *call);

struct stg_call {
    struct stg_task task;
    stg_serve *serve;
    struct stg_outputs *outputs;
    fuse_req_t request; /* NULL in the background */
    uint64_t number;    /* the kernel's, made different if an earlier worker had the request */
    uint64_t flight;    /* the kernel's as it is, for what must happen once among all workers */
    bool resent;
    struct fuse_ctx caller;
    int64_t deadline_ms; /* of the current wait */
    int64_t checked_ms;  /* when the caller was last looked at */
    int64_t asked_ms;    /* when the orchestrator was last asked */
    int64_t started_ms;
    bool killed; /* its caller */
    struct stg_error err;

    uint64_t output;
    uint64_t ino;
    struct stg_inode *inode; /* the kernel keeps it until the answer, and a file for longer */
    struct stg_file *file;   /* held until the call ends, if set */
    struct stg_local *local;

    /* The request's arguments. The call owns what they point to. */
    fuse_ino_t other_id;
    char *name;
    char *other_name;
    char *data;
    uint64_t offset;
    uint64_t size;
    uint32_t mode;
    uint32_t flags;
    struct stat values;
    struct fuse_file_info info;
};

/* For the thread that received the request. NULL means that it has been answered: with EROFS if id
 * is not an output's. info may be NULL. */
struct stg_call *stg_call_new(fuse_req_t request, fuse_ino_t id, const struct fuse_file_info *info);
/* The same for a request that changes nothing in a dataset, and so is granted there. */
struct stg_call *stg_call_new_or_grant(fuse_req_t request, fuse_ino_t id,
                                       const struct fuse_file_info *info);
struct stg_call *stg_call_new_background(struct stg_outputs *outputs, uint64_t output,
                                         uint64_t ino);

/* The flight that a call's number was made from. */
uint64_t stg_call_origin(uint64_t number);

/* These two answer and free the call. submit accepts NULL. */
void stg_call_submit(struct stg_call *call, enum stg_duty duty, stg_serve *serve);
void stg_call_end(struct stg_call *call, int rc);

/* For after a successful fuse_reply_*, or one that failed. Returns STG_ANSWERED. */
int stg_call_answered(struct stg_call *call);

/* Whether to stop waiting: the caller was killed, or the view is stopping. Cheap to repeat. */
bool stg_call_abandoned(struct stg_call *call);
/* Sleeps before another attempt. False at the deadline, or if the call is abandoned. */
bool stg_call_pause(struct stg_call *call);
/* A wait has ended well, so the next one gets the full time. */
void stg_call_progress(struct stg_call *call);

/* Turns a failure in call->err that is none of the program's business into EIO. */
int stg_call_eio(struct stg_call *call);

/* EACCES unless the output's readers, or writers, include the caller. ESTALE if it was removed. */
int stg_call_check_access(struct stg_call *call, bool writes);
