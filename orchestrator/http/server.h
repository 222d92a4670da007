/* server.h - the HTTP side of the control API: who is calling, which route, and the answer. */
#pragma once

#include "http/call.h"
#include "shardstage/term.h"

#include <event2/event.h>

struct stg_server_setup {
    struct event_base *base;
    const struct stg_config *config;
    const struct stg_key *key;
    const struct stg_route *routes; /* ended by a row with no method */
    struct stg_service *service;
    /* Checks the caller's role, and runs call->handler in a transaction. */
    stg_handler *run;
};

int stg_server_start(const struct stg_server_setup *setup, struct stg_server **out,
                     struct stg_error *err);
void stg_server_free(struct stg_server *server); /* drops unanswered calls; accepts NULL */

void stg_server_set_term(struct stg_server *server, struct stg_term term); /* for daemons */

/* Has the calls that wait on the topic run again soon: all, or those that filter picks. */
void stg_server_wake(struct stg_server *server, enum stg_topic topic,
                     bool (*filter)(const struct stg_service *service,
                                    const struct stg_call *call));
