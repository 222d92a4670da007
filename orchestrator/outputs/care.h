/* care.h - looks after blobs' copies: makes second ones, frees what is uploaded, drops the dead. */
#pragma once

#include "outputs/blobs.h"

#define STG_TOMBSTONE_MS (INT64_C(7) * 24 * 3600 * 1000)

/* With evicting, it drops the copies that the store makes needless. */
void stg_care_review(struct stg_outputs *outputs, int64_t id, bool evicting);
bool stg_care_run(struct stg_outputs *outputs); /* one batch; whether more is due */

/* Once the node is up, brings forward what was put off while it was not. */
void stg_care_resume(struct stg_outputs *outputs, struct stg_node *node);

/* Whether the node has data that is neither in the store nor on another node that is up and
 * staying. */
bool stg_node_has_only_copies(struct stg_db *db, int64_t node);
