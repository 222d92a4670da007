/* call.h - one request of the control API, from its arrival to its answer.
 *
 * A handler runs inside a transaction, and may run several times for one call. It returns a
 * negative errno, which rolls back and refuses; 0, which commits and answers; or what
 * stg_call_wait or stg_call_hand_over returned. An error of work/directory.h that it passes on
 * rolls back, drops any state that this run made, and has it run again. */
#pragma once

#include "policy/access.h"
#include "shardstage/api.h"
#include "shardstage/proof.h"

#include <sys/queue.h>

struct stg_service;
struct stg_call;

typedef int stg_handler(struct stg_service *service, struct stg_call *call, struct stg_error *err);

enum { STG_CALL_WAITS = 1, STG_CALL_HANDED_OVER };

enum stg_role { STG_ROLE_USER, STG_ROLE_SLURM, STG_ROLE_ADMIN, STG_ROLE_DAEMON };

struct stg_route {
    const char *method;
    const char *pattern; /* each "*" matches one part of the path */
    enum stg_role role;
    stg_handler *handler;
    bool durable; /* synced to disk before it is answered */
};

enum stg_topic {
    STG_TOPIC_TIME,
    STG_TOPIC_ORDERS,
    STG_TOPIC_NAMES,
    STG_TOPIC_PROGRESS,
    STG_TOPIC_THREADS,
    STG_TOPIC_BLOB_ORDERS,
    STG_TOPIC_UPLOADS,
    STG_TOPIC_DIRECTORY,
    STG_TOPICS,
};

struct stg_caller {
    struct stg_person person;
    pid_t pid;             /* 0 unless it is on this host */
    int64_t clock_ahead_s; /* of a daemon's clock, from ours */
    bool daemon;
    bool admin;
    bool slurm; /* may act for a job's owner */
};

struct stg_call {
    const struct stg_route *route;
    struct stg_caller caller;
    char *parts[2]; /* what the pattern's stars matched, decoded */
    json_t *body;   /* an object */
    int64_t arrived_ms;
    bool recognised; /* the caller has its groups, and the role that the route asks for */
    int64_t lookup_deadline_ms; /* 0 unless it waits for the directory */

    json_t *reply; /* {} if it is left NULL */
    int64_t mark;  /* for the handlers, from one run to the next */
    void *state;
    void (*free_state)(struct stg_service *service, void *state);

    struct stg_server *server;
    struct evhttp_request *request;
    stg_handler *handler;
    struct event *timer;
    LIST_ENTRY(stg_call) link;
    bool woken;
    bool raw;
    struct stg_digest digest;
};

/* A number in the query, or 0. */
int64_t stg_call_query(const struct stg_call *call, const char *name);

/* Commits, and runs handler when the topic is woken or at the deadline. */
int stg_call_wait(struct stg_call *call, enum stg_topic topic, int64_t deadline_ms,
                  stg_handler *handler);

/* For a handler that has given the call to a task or thread, which ends it with one of the next
 * two. What the handler wrote may be lost. */
static inline int stg_call_hand_over(void)
{
    return STG_CALL_HANDED_OVER;
}

/* Outside any transaction. */
void stg_call_resume(struct stg_call *call, stg_handler *handler);
void stg_call_fail(struct stg_call *call, const struct stg_error *error);

/* In place of call->reply: the buffer for a body that has this digest. */
struct evbuffer *stg_call_raw_reply(struct stg_call *call, const char *type,
                                    const struct stg_digest *digest);
