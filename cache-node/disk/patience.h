/* patience.h - deadlines for the few disk calls that are made under a lock that all drives share.
 *
 * Other calls block only a thread that serves their own drive or one connection. Thread-safe. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* For the whole process, before any index is opened. Until then there are no deadlines. */
void stg_patience_set(int64_t timeout_ms);

/* While on, SQLite's reads on this thread fail with EIO at the deadline. One that the page cache
 * can answer costs no more than before. */
void stg_patience_bound_reads(bool on);
bool stg_patience_ran_out(void); /* on this thread, since reads were last bounded */

/* unlinkat, or -ETIMEDOUT. */
int stg_patience_unlink(int dir_fd, const char *name);
