/* The routes behind `shardstage catalog`. */
#include "routes/routes.h"

#include "catalog/finds.h"
#include "catalog/restore.h"
#include "shardstage/daemon.h"
#include "shardstage/system.h"
#include "tenure/tenure.h"
#include "work/threads.h"

#include <errno.h>

#define PRUNE_WAIT_MS 30000
#define REPLY_GRACE_US 100000 /* for the answer to leave before the connections are closed */

struct restoration {
    struct stg_thread thread;
    struct stg_call *call;
    const char *state_dir;
};

static int check_backup(struct stg_thread *thread, const _Atomic bool *cancelled,
                        struct stg_error *err)
{
    (void)cancelled;
    return stg_restore_check(((struct restoration *)thread)->state_dir, err);
}

static void restart(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what, (void)context;
    stg_daemon_restart();
}

static void on_checked(struct stg_service *service, struct stg_thread *thread,
                       const struct stg_error *error)
{
    struct stg_call *call = ((struct restoration *)thread)->call;
    service->restoring = !error;
    if (error) {
        stg_call_fail(call, error);
        return;
    }
    event_base_once(service->base, -1, EV_TIMEOUT, restart, NULL,
                    &(struct timeval){ .tv_usec = REPLY_GRACE_US });
    stg_call_resume(call, stg_route_term);
}

static void free_restoration(struct stg_service *service, void *restoration)
{
    (void)service;
    free(restoration);
}

int stg_route_restore(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    if (service->restoring)
        return stg_fail(err, EBUSY, "wait for it to end", "another restore is under way");
    struct restoration *restoration = stg_alloc(1, sizeof *restoration);
    *restoration = (struct restoration){ { .run = check_backup, .done = on_checked },
                                         call,
                                         service->state_dir };
    call->state = restoration;
    call->free_state = free_restoration;
    if (stg_thread_start(service->threads, &restoration->thread, err) < 0)
        return -err->code;
    service->restoring = true;
    return stg_call_hand_over();
}

/* call->mark is what there was to free. */
static int answer_pruned(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    (void)err;
    const struct stg_cluster *cluster = &service->catalog->cluster;
    int64_t left_bytes = 0;
    bool under_way = false;
    for (size_t i = 0; i < cluster->count; i++) {
        uint64_t bytes = stg_node_usage(cluster->nodes[i]).unknown_bytes;
        left_bytes += (int64_t)bytes;
        under_way |= bytes > 0 && cluster->nodes[i]->health == STG_UP;
    }
    int64_t deadline_ms = call->arrived_ms + PRUNE_WAIT_MS;
    if (under_way && stg_now_ms() < deadline_ms)
        return stg_call_wait(call, STG_TOPIC_PROGRESS, deadline_ms, answer_pruned);
    call->reply =
        json_pack("{s:I, s:I}", "freed_bytes", (json_int_t)STG_MAX(call->mark - left_bytes, 0),
                  "left_bytes", (json_int_t)left_bytes);
    return 0;
}

int stg_route_prune(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    call->mark = (int64_t)stg_finds_prune(service->catalog);
    return answer_pruned(service, call, err);
}
