/* ask.h - a call's questions to the orchestrator and to cache nodes. */
#pragma once

#include "outputs/call.h"

enum {
    STG_ASK_CHANGE = 1, /* carries a token, so that repeating it is harmless */
    STG_ASK_BRIEF =
        2,            /* one short attempt, and none while the orchestrator is known to be silent */
    STG_ASK_OWED = 4, /* about bytes that are written already, so it waits out a full catalog */
};

/* POST /v1/outputs/ID/OP. Takes body over; reply may be NULL. Returns the orchestrator's refusal,
 * or EIO if it could not be asked, which leaves open whether a change was made. */
int stg_ask(struct stg_call *call, const char *op, json_t *body, unsigned flags, json_t **reply);

/* The same, for a reply that is an attr or holds one. */
int stg_ask_attr(struct stg_call *call, const char *op, json_t *body, unsigned flags,
                 struct stg_attr *attr, json_t **reply);

/* Asks to open call->ino, waiting a little for another host's writer to finish closing it. */
int stg_ask_open(struct stg_call *call, bool write, bool truncate, unsigned flags,
                 struct stg_attr *attr, json_t **reply);

json_t *stg_ask_encode(const char *name);
json_t *stg_ask_own_node(const struct stg_outputs *outputs); /* its name, or null */

/* Repeats a call to a node for as long as that may help:
 *
 *     for (struct stg_line line = { call, address, timeout_ms }; stg_line_next(&line, &rc);)
 *         rc = stg_blob_stat(line.link, ..., &call->err);
 *
 * The loop must run to its end. A patient line waits for a node that is restarting. */
struct stg_line {
    struct stg_call *call;
    const char *address;
    int timeout_ms;
    bool patient;
    bool brief; /* ends with EAGAIN if the node has no room yet */
    struct stg_link *link;
    bool reused;
};

bool stg_line_next(struct stg_line *line, int *rc);

/* To this host's node; it fails with ENODEV if there is none. */
struct stg_line stg_line_home(struct stg_call *call, bool patient);

#define STG_SYNC_TIMEOUT_MS 300000 /* for a node to sync a large file */
