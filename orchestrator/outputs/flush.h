/* flush.h - whether all that was closed before some moment is in the store. */
#pragma once

#include "outputs/output.h"

struct stg_flush {
    int64_t output;
    const char *under; /* a folder's path */
    int64_t mark;      /* a stamp */
};

/* Sets the mark, and makes all before it due at once, failed uploads included. */
void stg_flush_begin(struct stg_outputs *outputs, struct stg_flush *flush);
/* Has the uploads that met someone else's change replace it. */
void stg_flush_overwrite(struct stg_outputs *outputs, const struct stg_flush *flush);

/* NULL if it is done; or for the caller to free, the path of something that it waits for. */
char *stg_flush_pending(struct stg_outputs *outputs, const struct stg_flush *flush);
/* Whether that file has for some time been closed, but still writable: through a mapping, or a
 * descriptor of a mount that has died. */
bool stg_flush_lingers(struct stg_outputs *outputs, const struct stg_flush *flush,
                       const char *path);
/* Fails with the error of an awaited change that is not being tried just now: one that needs a
 * person if lasting is set, and else one that may pass. */
int stg_flush_check(struct stg_outputs *outputs, const struct stg_flush *flush, bool lasting,
                    struct stg_error *err);
