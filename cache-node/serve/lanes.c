#include "serve/lanes.h"

#include "base/threads.h"
#include "shardstage/system.h"

#define LANES_MAX 32
#define LOST_MS 1000 /* with none back for this long, a drive that hangs has them all */

struct stg_lanes {
    pthread_mutex_t lock;
    pthread_cond_t returned;
    bool uring;
    size_t made;
    int64_t returned_ms;
    struct stg_lane *spare; /* a stack, so that the one in the CPU's cache is used again */
};

struct stg_lanes *stg_lanes_new(bool uring)
{
    struct stg_lanes *lanes = stg_alloc(1, sizeof *lanes);
    pthread_mutex_init(&lanes->lock, NULL);
    pthread_cond_init(&lanes->returned, NULL);
    lanes->uring = uring;
    return lanes;
}

void stg_lanes_free(struct stg_lanes *lanes)
{
    for (struct stg_lane *lane; (lane = lanes->spare);) {
        lanes->spare = lane->next;
        stg_io_free(lane->io);
        free(lane);
    }
    free(lanes);
}

struct stg_lane *stg_lane_take(struct stg_lanes *lanes)
{
    STG_LOCKED(&lanes->lock);
    while (!lanes->spare && lanes->made >= LANES_MAX && stg_now_ms() < lanes->returned_ms + LOST_MS)
        stg_wait_until(&lanes->returned, &lanes->lock, lanes->returned_ms + LOST_MS);
    struct stg_lane *lane = lanes->spare;
    if (lane) {
        lanes->spare = lane->next;
        return lane;
    }
    lanes->made++;
    lanes->returned_ms = stg_now_ms();
    lane = stg_alloc(1, sizeof *lane);
    lane->io = stg_io_new(lanes->uring);
    return lane;
}

void stg_lane_give_back(struct stg_lanes *lanes, struct stg_lane *lane)
{
    STG_LOCKED(&lanes->lock);
    lane->next = lanes->spare;
    lanes->spare = lane;
    lanes->returned_ms = stg_now_ms();
    pthread_cond_signal(&lanes->returned);
}
