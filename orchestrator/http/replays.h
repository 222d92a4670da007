/* replays.h - the nonces of recent proofs, so that a request which was overheard works only once.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct stg_replays;

struct stg_replays *stg_replays_new(int64_t remember_ms);
void stg_replays_free(struct stg_replays *replays); /* accepts NULL */

/* Remembers a random number for at least remember_ms. False if it is already known. */
bool stg_replays_admit(struct stg_replays *replays, uint64_t nonce, int64_t now_ms);
