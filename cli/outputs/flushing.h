/* flushing.h - waiting until the store has what an output holds, with progress on stderr. */
#pragma once

#include "cli.h"

struct cli_flush {
    const char *name;
    const char *under; /* a folder of the output, or NULL for all */
    bool overwrite;
    bool quiet;
    bool hurried; /* give up at the first trouble */
    /* Give up after timeout_ms. Without it, once a trouble has lasted and nothing moves. */
    bool limited;
    int64_t timeout_ms;
    json_t *reply; /* the last; the mark of one that is given is kept, so later files don't count */
};

void cli_flush_clear(struct cli_flush *flush);

/* Rides out a restart of the orchestrator. Fails with ECANCELED on Ctrl-C, with ETIMEDOUT at the
 * limit or in an outage, and with EIO where uploading needs a person. */
int cli_flush_wait(struct cli *cli, struct cli_flush *flush, struct stg_error *err);
