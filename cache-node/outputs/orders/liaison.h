/* liaison.h - the thread that tells the orchestrator of blobs, and brings back its orders. */
#pragma once

#include "outputs/orders/agenda.h"

struct stg_liaison;

/* All that it is given must outlive it, but for config. */
struct stg_liaison *stg_liaison_start(const struct stg_config *config, const struct stg_key *key,
                                      struct stg_vault *vault, struct stg_agenda *agenda);
/* Both accept NULL. The first only has it begin to stop; the second waits, and frees it. */
void stg_liaison_interrupt(struct stg_liaison *liaison);
void stg_liaison_stop(struct stg_liaison *liaison);
