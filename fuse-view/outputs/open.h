/* open.h - becoming a writer of a file without a handle, for truncate(2). */
#pragma once

#include "outputs/call.h"

/* Checks access, and counts one more writer of call->inode, whose file the call then holds. A size
 * other than STG_KEEP_SIZE is given to the file. stg_close_bare undoes it. */
int stg_open_writer(struct stg_call *call, uint64_t size);

#define STG_KEEP_SIZE UINT64_MAX
