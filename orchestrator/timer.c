#include "timer.h"

#include "shardstage/scope.h"

struct event *stg_timer_new(struct event_base *base, event_callback_fn callback, void *context)
{
    struct event *timer = evtimer_new(base, callback, context);
    if (!timer)
        abort();
    return timer;
}

void stg_timer_set(struct event *timer, int64_t delay_ms)
{
    delay_ms = STG_MAX(delay_ms, 0);
    struct timeval delay = { .tv_sec = delay_ms / 1000, .tv_usec = delay_ms % 1000 * 1000 };
    evtimer_add(timer, &delay);
}
