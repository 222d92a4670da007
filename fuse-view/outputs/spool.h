/* spool.h - files being written on a host with no cache node.
 *
 * The spool holds each as BLOB, with a note in BLOB.json. close and fsync return only once a node
 * has the bytes, so the spool is not synced, and is not believed after a reboot. What a failed
 * close or a dead view leaves in it is handed over later, and synced if that has to wait. Whoever
 * writes or hands over a file holds its flock. */
#pragma once

#include "outputs/copies.h"

/* These return a writable descriptor. reopen fails unless the spool still has that content, which
 * it updates; *unsent says whether the file has bytes that no node has. */
int stg_spool_create(struct stg_call *call, const struct stg_id *blob,
                     const struct stg_blob_label *label);
int stg_spool_reopen(struct stg_call *call, struct stg_content *content, bool *unsent);

/* Gives one node a new generation. If that fails, it is owed. */
int stg_spool_send(struct stg_call *call, const struct stg_shipment *shipment, bool patient);

/* For a file that has been sent and closed. A small one stays a while, for the next append. */
void stg_spool_let_go(struct stg_outputs *outputs, const struct stg_content *content);
void stg_spool_remove(struct stg_outputs *outputs, const struct stg_id *blob);

/* Hands over what is owed and deletes what has stayed long enough. Returns whether any is left. */
bool stg_spool_sweep(struct stg_outputs *outputs);
