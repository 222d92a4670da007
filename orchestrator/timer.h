/* timer.h - a callback that runs once after a delay, when the loop has served what is ready. */
#pragma once

#include <event2/event.h>
#include <stdint.h>

struct event *stg_timer_new(struct event_base *base, event_callback_fn callback, void *context);
void stg_timer_set(struct event *timer, int64_t delay_ms); /* replaces any earlier delay */
