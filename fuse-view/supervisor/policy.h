/* policy.h - when to give up on a worker, and on a request. Pure functions.
 *
 * timeout_ms is view.request_timeout. Together these answer any caller that has been killed within
 * twice that. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A worker that ends sooner than this has crashed on the heels of the last. */
#define STG_STEADY_MS 1000

/* Whether a worker whose heartbeat is that old counts as frozen. */
bool stg_is_frozen(int64_t silent_ms, int64_t timeout_ms);

enum stg_lateness { STG_IN_TIME, STG_OVERDUE_IF_KILLED, STG_OVERDUE };

/* Of a request with no sign of life for quiet_ms, which may block for allowed_ms more. */
enum stg_lateness stg_lateness(int64_t quiet_ms, int64_t allowed_ms, int64_t timeout_ms);

/* Whether a resent request gets EIO instead of another try. It may be what ends the workers, but
 * it may also have just been there, so it gets both a second worker and its full time. */
bool stg_is_hopeless(uint32_t strikes, int64_t age_ms, int64_t timeout_ms);

/* The pause before the next worker, after that many in a row that were not steady. */
int64_t stg_restart_delay_ms(unsigned failures);
