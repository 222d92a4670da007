/* gate.h - turns at sending, which share a busy node fairly among its clients.
 *
 * While the network keeps up, a turn ends as soon as the kernel has the bytes and nobody waits.
 * When it does not, or cache.serve_rate is reached, the next turn goes to a reader before a peer,
 * and to the client that has had least, however many connections each has. Thread-safe. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct stg_gate;
struct stg_gate_client;

struct stg_gate *stg_gate_new(void);
void stg_gate_free(struct stg_gate *gate); /* after its clients have left */
void stg_gate_set_rate(struct stg_gate *gate, uint64_t bytes_per_second); /* 0 is no limit */

/* Connections that give the same name are one client. */
struct stg_gate_client *stg_gate_join(struct stg_gate *gate, const char *name);
void stg_gate_leave(struct stg_gate *gate, struct stg_gate_client *client);

/* The most that one turn should send, so that the others' waits stay short. */
uint32_t stg_gate_portion(struct stg_gate *gate);

/* Waits for a turn to send that many bytes, and returns it for stg_gate_exit. */
uint64_t stg_gate_enter(struct stg_gate *gate, struct stg_gate_client *client, uint32_t bytes,
                        bool background);
void stg_gate_exit(struct stg_gate *gate, uint64_t turn);

struct stg_claim {
    bool background;
    int64_t waited_ms;
    uint64_t served_bytes; /* to its client */
};

/* Whether a gets its turn before b, which came first. Pure. */
bool stg_claim_precedes(const struct stg_claim *a, const struct stg_claim *b);
