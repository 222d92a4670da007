/* inquiry.h - asking a few nodes, and whoever has the cluster's address, which term they know.
 *
 * It tells them nothing, so an orchestrator that was started by mistake deposes no other. */
#pragma once

#include "work/threads.h"

/* Start it zeroed, with thread.done set. */
struct stg_inquiry {
    struct stg_thread thread;
    int64_t latest; /* the answer, once it is done; 0 if nobody gave one */

    struct stg_config *config;
    const struct stg_key *key;
    struct stg_strings addresses;
    size_t next_node; /* so that each inquiry asks others */
};

/* False if it could not be started. */
bool stg_inquiry_start(struct stg_service *service, struct stg_inquiry *inquiry);
void stg_inquiry_clear(struct stg_inquiry *inquiry);
