/* board.h - the memory that a supervisor shares with its worker.
 *
 * It outlives each worker, and a worker may be a later release than its supervisor: any change to
 * these structs, or to the messages of keep.c, needs a new STG_BOARD_FORMAT. Nothing here takes a
 * lock, since either side may be killed or frozen at any moment. */
#pragma once

#include "shared.h"

#include <stdbool.h>
#include <sys/types.h>

#define STG_BOARD_FORMAT 2
#define STG_FLIGHTS 8192
/* For allowed_ms, from the end of one worker until the next reads it. */
#define STG_FLIGHT_PARKED (-1)
#define STG_DESKS 2048                  /* more than view.threads can be */
#define STG_BACKLOG (UINT32_C(1) << 23) /* more than can be open */
#define STG_SETTINGS_MAX (4 << 20)      /* as the configuration file */
#define STG_KEPT_MAX (UINT32_C(1) << 20)

/* A request that a worker has read and not answered. */
struct stg_flight {
    _Atomic uint64_t number;     /* the kernel's; 0 while the place is free */
    _Atomic int64_t active_ms;   /* its last sign of life; 0 while no worker has it */
    _Atomic int64_t allowed_ms;  /* the end of a wait that gives no signs */
    _Atomic int64_t received_ms; /* by the first worker */
    _Atomic uint32_t opcode;
    _Atomic int32_t caller;
    _Atomic uint32_t strikes; /* workers that failed while they had it */
    _Atomic bool replying;    /* so only the kernel knows whether it has been answered */
};

/* A short request, as the kernel sent it. */
struct stg_message {
    uint32_t size;
    uint64_t words[32];
};

/* The start of a request, as the kernel sent it. That is all of a release. */
struct stg_head {
    _Alignas(64) uint64_t words[8];
};

struct stg_board {
    uint32_t format;

    /* The supervisor sets these before it starts a worker, who inherits the descriptors. */
    uint32_t generation; /* counts workers from 1 */
    int32_t device_fd;
    int32_t keep_fd;
    uint64_t device; /* of the mount */
    int64_t mounted_ms;
    int64_t timeout_ms;    /* view.request_timeout */
    _Atomic bool draining; /* the worker must read no more requests */
    bool falls_back;       /* it must start with `settings` instead of the file */

    /* The worker's. */
    struct stg_message init;
    /* The mount is, until an output is first used. The kernel then refuses every change itself,
     * and a read does not make it ask for the file's atime again. */
    _Atomic bool read_only;
    _Atomic bool stopping; /* it was asked to, so it gets no successor */
    _Atomic int64_t beat_ms;
    _Atomic uint64_t received;
    _Atomic uint64_t answered;
    _Atomic uint32_t transfers; /* threads that are reading a request or writing a reply */
    struct stg_flight flights[STG_FLIGHTS];
    /* The kernel itself puts each thread's request here, so no kill comes between the two. */
    struct stg_head desks[STG_DESKS];
    /* The text of the configuration that a worker last started or reloaded with, and a spare. */
    _Atomic uint32_t settings_index;
    char settings[2][STG_SETTINGS_MAX + 1];

    /* Releases that the kernel will not send again. A ring, for the next worker to replay. */
    _Atomic uint64_t backlog_added;
    _Atomic uint64_t backlog_taken;
    _Atomic uint32_t backlog_tries; /* at the next one to be taken */
    struct stg_head backlog[STG_BACKLOG];

    /* See keep.h. Each is a descriptor, or 0. */
    _Atomic uint32_t kept_end;
    _Atomic int32_t kept[STG_KEPT_MAX];
};

/* As stg_shared_map. out->memory is the board. */
int stg_board_map(int fd, struct stg_shared *out, struct stg_error *err);

/* Notes a request as read, or as read again. NULL if too many are in flight to follow this one;
 * those that crowd it out are older, and will be overdue first. */
struct stg_flight *stg_flight_begin(struct stg_board *board, uint64_t number, uint32_t opcode,
                                    pid_t caller);
/* Call these before and after the reply is written. */
void stg_flight_reply(struct stg_board *board, uint64_t number);
void stg_flight_end(struct stg_board *board, uint64_t number);

/* The opcode of a request that has had no answer from a worker, or 0. */
uint32_t stg_flight_opcode(struct stg_board *board, uint64_t number);

/* The request is in a wait that has its own deadline, and that ends if the caller is killed. */
void stg_flight_touch(struct stg_board *board, uint64_t number);
/* The request may block for that long from now, unless its caller is killed. */
void stg_flight_allow(struct stg_board *board, uint64_t number, int64_t duration_ms);
