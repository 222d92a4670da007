/* room.h - metering: a file grows only as far as its node has room and its quota admits.
 *
 * A file counts with its full size, holes included, since a mapping can fill them unseen. */
#pragma once

#include "outputs/call.h"

/* Whether the file may reach that size with nobody asked. Under the lock. */
bool stg_room_suffices(const struct stg_file *file, uint64_t size);

/* Asks for what call->file lacks, waiting for uploads. ENOSPC, EDQUOT or EFBIG. */
int stg_room_make(struct stg_call *call, uint64_t size);
int stg_room_grant(struct stg_call *call, const struct stg_id *blob, uint64_t size,
                   uint64_t *granted_bytes);

/* From an answer to `open` or `allow`. */
uint64_t stg_room_allowance(const json_t *reply);

/* ftruncate, within those limits. */
int stg_room_resize(struct stg_call *call, uint64_t size);
