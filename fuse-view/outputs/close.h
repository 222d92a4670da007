/* close.h - the end of a handle, and of a file's last one. The call holds the file. */
#pragma once

#include "outputs/call.h"

/* Ends the lease if no writer is left, and lets go of the content if no handle is. It needs the
 * file's turn, does not wait for the orchestrator, and is harmless to repeat. */
void stg_wind_down(struct stg_call *call);

/* These take the turn. The first closes call->info.fh, the second an open that has no handle. */
void stg_close_handle(struct stg_call *call);
void stg_close_bare(struct stg_call *call, bool writes);

/* Makes what has been written survive as fsync promises. Takes the turn. */
int stg_sync(struct stg_call *call);

/* Publishes what has been written, and waits until every host can open it. Takes the turn. */
int stg_share(struct stg_call *call);
