#include "work/tasks.h"

#include "shardstage/system.h"
#include "timer.h"

struct lane {
    struct stg_service *service;
    struct event *timer;
    STAILQ_HEAD(, stg_task) queue;
};

struct stg_tasks {
    struct lane lanes[STG_LANES];
};

static void end_task(struct stg_service *service, struct stg_task *task,
                     const struct stg_error *error)
{
    struct stg_error logged;
    stg_catalog_begin(service->catalog, false);
    if (error && task->undo && task->steps > 0)
        task->undo(service, task);
    if (task->ended)
        task->ended(service, task, error);
    stg_service_finish(service, 0, &logged);
    if (task->call && error)
        stg_call_fail(task->call, error);
    else if (task->call)
        stg_call_resume(task->call, task->then);
    free(task);
}

static void on_turn(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct lane *lane = context;
    struct stg_service *service = lane->service;
    struct stg_task *task = STAILQ_FIRST(&lane->queue);
    struct stg_error error;
    stg_catalog_begin(service->catalog, false);
    int rc = stg_service_finish(service, task->step(service, task, &error), &error);
    if (rc == STG_TASK_GOES_ON) {
        task->steps++;
    } else {
        STAILQ_REMOVE_HEAD(&lane->queue, link);
        end_task(service, task, rc < 0 ? &error : NULL);
    }
    if (!STAILQ_EMPTY(&lane->queue))
        stg_timer_set(lane->timer, STAILQ_FIRST(&lane->queue)->not_before_ms - stg_now_ms());
}

struct stg_tasks *stg_tasks_new(struct stg_service *service)
{
    struct stg_tasks *tasks = stg_alloc(1, sizeof *tasks);
    for (struct lane *lane = tasks->lanes; lane < tasks->lanes + STG_LANES; lane++) {
        lane->service = service;
        lane->timer = stg_timer_new(service->base, on_turn, lane);
        STAILQ_INIT(&lane->queue);
    }
    return tasks;
}

void stg_tasks_free(struct stg_tasks *tasks)
{
    for (size_t i = 0; tasks && i < STG_LANES; i++) {
        for (struct stg_task *task = STAILQ_FIRST(&tasks->lanes[i].queue), *next; task;
             task = next) {
            next = STAILQ_NEXT(task, link);
            free(task);
        }
        event_free(tasks->lanes[i].timer);
    }
    free(tasks);
}

int stg_tasks_add(struct stg_tasks *tasks, enum stg_lane lane, struct stg_task *task)
{
    if (STAILQ_EMPTY(&tasks->lanes[lane].queue))
        stg_timer_set(tasks->lanes[lane].timer, 0);
    STAILQ_INSERT_TAIL(&tasks->lanes[lane].queue, task, link);
    return stg_call_hand_over();
}
