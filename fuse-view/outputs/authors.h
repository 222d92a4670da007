/* authors.h - the processes that have opened a handle or changed its file through it.
 *
 * Children inherit descriptors and close them at exec or exit. Only an author's close publishes.
 * Processes are named by their ids, with 0 for one that is unknown. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define STG_AUTHORS_MAX 32

/* Start it zeroed. */
struct stg_authors {
    int32_t last_thread;                /* that was added, so that most writes need no look-up */
    int32_t processes[STG_AUTHORS_MAX]; /* the opener first; 0 in free places */
    bool anyone;                        /* one was unknown, or there were too many */
};

void stg_authors_add(struct stg_authors *authors, pid_t thread);
bool stg_authors_include(const struct stg_authors *authors, pid_t process);

/* For a close of a handle through which the file may be mapped. Such stores are not seen, so once
 * the opener has left, whoever still has the handle may be making them. */
void stg_authors_note_close(struct stg_authors *authors, pid_t process);
