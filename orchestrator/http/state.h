/* state.h - what the files of the server share. */
#pragma once

#include "http/server.h"

struct stg_server {
    struct stg_server_setup setup;
    struct stg_config *config; /* as at the start */
    struct evhttp *http;
    struct stg_guard *guard;
    struct stg_replays *replays;
    char *socket_path;
    char term[48]; /* the value of STG_TERM_HEADER */
    LIST_HEAD(stg_calls, stg_call) waiting[STG_TOPICS], running;
};

struct stg_call *stg_call_new(struct stg_server *server, struct evhttp_request *request);
void stg_call_free(struct stg_call *call);

/* Fills call->caller, but for groups from the directory and admin. Fails with EACCES. */
int stg_identify(struct stg_call *call, const char *method, const void *body, size_t size,
                 struct stg_error *err);
