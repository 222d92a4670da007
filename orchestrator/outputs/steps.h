/* steps.h - one row of the planner's queue: the facts about its key, and the order that follows. */
#pragma once

#include "outputs/changes.h"
#include "policy/uploads.h"

struct stg_change_row {
    char *path;
    int64_t ino; /* 0 if nothing is there */
    bool ordered;
    bool force;
    bool open;
    bool altered; /* since its order was made */
    enum stg_change_status status;
    int64_t seq;
    int64_t sub;
    int64_t first;
    int64_t touched_ms;
    int64_t retry_ms;
    int64_t job; /* the order under way, with its node and the order that it follows */
    int64_t node;
    int64_t follows;
};

enum stg_progress {
    STG_PROGRESS_DONE,    /* the row is gone */
    STG_PROGRESS_STARTED, /* job, node and follows are set */
    STG_PROGRESS_WAITS,
    STG_PROGRESS_STUCK,
};

/* Does what the row needs next. With a line that has a node, it starts only what can follow there.
 */
enum stg_progress stg_change_step(struct stg_outputs *outputs, const struct stg_output *output,
                                  struct stg_change_row *change, const struct stg_line *line);

void stg_change_end(struct stg_outputs *outputs, int64_t output, const char *path);
/* Has it tried again after a pause. error may be NULL, which leaves any earlier one. */
void stg_change_defer(struct stg_outputs *outputs, int64_t output, const char *path,
                      enum stg_change_status status, int64_t pause_ms,
                      const struct stg_error *error);
void stg_change_error_lost(struct stg_error *error);
