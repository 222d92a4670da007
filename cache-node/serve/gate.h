/* gate.h - where connections wait for the turns at sending that share.h gives out. Thread-safe. */
#pragma once

#include "serve/share.h"

struct stg_gate;

struct stg_gate *stg_gate_new(void);
void stg_gate_free(struct stg_gate *gate); /* after its clients have left */
void stg_gate_set_rate(struct stg_gate *gate, uint64_t bytes_per_second); /* 0 is no limit */

/* Connections that give the same name are one client. */
struct stg_share_client *stg_gate_join(struct stg_gate *gate, const char *name);
void stg_gate_leave(struct stg_gate *gate, struct stg_share_client *client);

/* Waits until the claim begins. Send no more than its limit, then exit. */
void stg_gate_enter(struct stg_gate *gate, struct stg_claim *claim);
void stg_gate_exit(struct stg_gate *gate, const struct stg_claim *claim);
