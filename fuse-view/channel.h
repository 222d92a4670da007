/* channel.h - the bytes between libfuse and the kernel, for what libfuse does not show.
 *
 * A process has one session, so this keeps its state to itself. */
#pragma once

#include "libfuse.h"

/* CREATE gets this name for O_TMPFILE, which libfuse 3.14 does not know. No file can have it. */
#define STG_TMPFILE_NAME "/"

/* Call it after mounting and before the first request. */
int stg_channel_attach(struct fuse_session *session);

/* The kernel's number for the request that this thread is handling. Resending keeps it. */
uint64_t stg_channel_request_number(void);
