/* content.h - giving an open file its bytes. All but the first need the file's turn.
 *
 * A node id keeps its backing file while it is open. So content that is open by passthrough can
 * only be changed in place, and any other change gets ESTALE and a new node id. */
#pragma once

#include "outputs/call.h"

/* A read-only descriptor of that content on this host's node, or an error. */
int stg_content_open_local(struct stg_call *call, const struct stg_content *content);

/* For a file that is not open. reply is the orchestrator's answer to `open`. */
int stg_content_attach_reader(struct stg_call *call, const struct stg_attr *attr,
                              const json_t *reply);

/* For a file that is not leased, after the orchestrator has given the lease. Bytes past keep_bytes
 * are about to be cut off, and need not be fetched. The file is leased even if this fails. */
int stg_content_attach_writer(struct stg_call *call, const struct stg_attr *attr,
                              const json_t *reply, uint64_t keep_bytes);

/* Deletes a draft that has been closed and will never be published. */
void stg_content_discard(struct stg_call *call, enum stg_home home, const struct stg_id *blob);
void stg_content_detach(struct stg_call *call);
