/* turns.h - whose order a node is sent next, when several users are staging. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct stg_load {
    int64_t orders;
    int64_t bytes;
};

struct stg_sender {
    int64_t user;
    struct stg_load load; /* what the node has taken for this user and not yet fetched */
    int64_t object;       /* of the user's most urgent order to send; 0 if there is none */
    int64_t priority;
};

/* The user with the lightest load among those who have an order to send, or NULL. When the node has
 * no room left, one whose load is small goes on, since others have filled it: one object can be a
 * terabyte. */
struct stg_sender *stg_sender_pick(struct stg_sender *senders, size_t count, struct stg_load room);
