/* uploads.h - how a bucket is made to follow an output's tree: what is done to a key, and when.
 * docs/architecture.md gives the rules. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* `close` returns before the kernel tells the view that the file was released. So for this long a
 * file that seems open may well have been closed. */
#define STG_RELEASE_LAG_MS 2000
#define STG_OVERDUE_MS 60000 /* after which changes are given no more time to settle */

/* Whether a file waits for all that was closed before it: small ones, and what may be a marker. */
bool stg_upload_is_ordered(const char *name, int64_t size);
bool stg_name_suggests_marker(const char *name);

/* The pause after this many failures in a row. */
int64_t stg_upload_backoff_ms(int64_t failures);
/* Whether an error needs a person, so that waiting for a flush is in vain. */
bool stg_upload_error_lasts(int code);

/* Whether a file whose content a key holds is still to get a key of its own. */
enum stg_heir {
    STG_HEIR_NONE,
    STG_HEIR_EARLIER, /* it comes before this change */
    STG_HEIR_LATER,
    STG_HEIR_OPEN, /* it is being written */
};

struct stg_key_facts {
    /* What the tree has at this path. */
    bool wanted;
    bool textual;   /* an empty file, a link or an empty folder */
    bool in_store;  /* another key has its content */
    bool on_node;   /* a node that is up has it */
    bool elsewhere; /* only nodes that are down have it */
    /* What the bucket has. */
    bool recorded;
    bool matches;
    bool foreign; /* someone else has changed it */
    bool force;
    bool in_the_way;  /* a directory store needs the name for a file or a folder */
    bool sole_source; /* no other key has those bytes, and some file still does */
    bool kept;        /* a node that is up has them too, and may not evict them */
    enum stg_heir heir;
};

enum stg_key_step {
    STG_STEP_DONE,
    STG_STEP_LEAVE, /* someone else's object, under a name that the tree no longer has */
    STG_STEP_PUT,
    STG_STEP_PUT_TEXT,
    STG_STEP_COPY,
    STG_STEP_DELETE,
    STG_STEP_RESCUE, /* have a node keep what the key holds, so that it can be overwritten */
    STG_STEP_AWAIT_HEIR,
    STG_STEP_AWAIT_NODE,
    STG_STEP_CONFLICT,
    STG_STEP_LOST,
};

enum stg_key_step stg_key_step_of(const struct stg_key_facts *facts);

#define STG_LINE_STUCK_MAX 32

/* Follows an output's pending uploads from the earliest on. Start it as { 0 }. */
struct stg_line {
    bool closed;  /* no later one may start */
    int64_t node; /* all earlier ones are running there, one after the other; or 0 */
    int64_t last; /* the order of the last of them */
    char *stuck[STG_LINE_STUCK_MAX];
    size_t stuck_count;
};

void stg_line_clear(struct stg_line *line);

/* A stuck upload holds up ordered ones in its own folder and in those above. */
void stg_line_pass_stuck(struct stg_line *line, const char *path);
bool stg_line_holds(const struct stg_line *line, const char *path);
/* An order that is running, and that was made to follow `after`, or 0. */
void stg_line_pass_running(struct stg_line *line, int64_t node, int64_t order, int64_t after);
