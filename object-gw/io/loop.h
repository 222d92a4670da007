/* loop.h - one thread's timers, HTTP transfers and blocking calls.
 *
 * Callbacks run only from stg_gw_loop_turn. All but stg_gw_loop_wake belong to the owning thread.
 */
#pragma once

#include "io/pool.h"
#include "shardstage/error.h"
#include "shardstage/scope.h"

#include <curl/curl.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

/* The structure that pointer is a member of. */
#define STG_GW_OWNER(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

struct stg_gw_loop;

int stg_gw_loop_new(struct stg_gw_loop **out, struct stg_error *err);
void stg_gw_loop_free(struct stg_gw_loop *loop); /* once no transfer or work is left on it */
STG_DEFINE_AUTO(struct stg_gw_loop *, stg_gw_loop_free)

/* Waits for at most timeout_ms (if negative, for an event), or until watch_fd is readable. */
void stg_gw_loop_turn(struct stg_gw_loop *loop, int watch_fd, int timeout_ms);
void stg_gw_loop_wake(struct stg_gw_loop *loop);

struct stg_gw_pool *stg_gw_loop_pool(struct stg_gw_loop *loop);

/* Start it zeroed but for fire. */
struct stg_gw_timer {
    void (*fire)(struct stg_gw_timer *timer);
    int64_t due_ms;
    bool pending;
    TAILQ_ENTRY(stg_gw_timer) link;
};

/* Fires once, replacing an earlier setting. Without delay it fires in this turn or the next. */
void stg_gw_timer_set(struct stg_gw_loop *loop, struct stg_gw_timer *timer, int64_t delay_ms);
void stg_gw_timer_clear(struct stg_gw_loop *loop, struct stg_gw_timer *timer);

struct stg_gw_transfer {
    CURL *easy;
    void (*ended)(struct stg_gw_transfer *transfer, CURLcode result);
};

/* The owner removes a transfer, ended or not, and never from inside one of libcurl's callbacks. */
bool stg_gw_transfer_add(struct stg_gw_loop *loop, struct stg_gw_transfer *transfer);
void stg_gw_transfer_remove(struct stg_gw_loop *loop, struct stg_gw_transfer *transfer);
