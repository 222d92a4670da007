/* lanes.h - the rings and buffers that connections borrow to read from the disk.
 *
 * A lane is never held while waiting for the network, so a few serve any number of connections.
 * Thread-safe. */
#pragma once

#include "disk/io.h"
#include "shardstage/object.h"

#define STG_LANE_BLOCKS 16

struct stg_lane {
    struct stg_io *io;
    struct stg_lane *next;
    uint8_t blocks[STG_LANE_BLOCKS][STG_BLOCK_BYTES];
};

struct stg_lanes;

struct stg_lanes *stg_lanes_new(bool uring);
void stg_lanes_free(struct stg_lanes *lanes); /* once all are back */

struct stg_lane *stg_lane_take(struct stg_lanes *lanes);
void stg_lane_give_back(struct stg_lanes *lanes, struct stg_lane *lane);
