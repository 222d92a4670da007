/* tasks.h - requests whose work takes many transactions. Each lane runs one task at a time. */
#pragma once

#include "service.h"

enum stg_lane { STG_LANE_ADMISSION, STG_LANE_OTHER, STG_LANES };

#define STG_TASK_GOES_ON 1

/* The first member of an allocation that the lane frees. */
struct stg_task {
    /* One transaction. Returns STG_TASK_GOES_ON, 0 when all is done, or a negative errno. */
    int (*step)(struct stg_service *service, struct stg_task *task, struct stg_error *err);
    /* Optional. Runs in a transaction of its own if a step fails after others were committed. */
    void (*undo)(struct stg_service *service, struct stg_task *task);
    /* Optional. Runs last, in a transaction of its own; error is NULL on success. */
    void (*ended)(struct stg_service *service, struct stg_task *task,
                  const struct stg_error *error);
    struct stg_call *call; /* NULL for background work */
    stg_handler *then;     /* runs straight after the last step, before any other transaction */
    int64_t not_before_ms;

    int64_t steps;
    STAILQ_ENTRY(stg_task) link;
};

struct stg_tasks *stg_tasks_new(struct stg_service *service);
void stg_tasks_free(struct stg_tasks *tasks); /* drops what is unfinished; accepts NULL */

/* Returns what a handler should. */
int stg_tasks_add(struct stg_tasks *tasks, enum stg_lane lane, struct stg_task *task);
