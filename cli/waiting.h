/* waiting.h - following staging or a check to its end, with progress on stderr. */
#pragma once

#include "cli.h"

struct cli_wait {
    bool verifying; /* follow a check, not staging */
    bool repairs;   /* also for the rebuild of a dataset of which one full copy is cached */
    bool hurried;   /* not for a node that is down; staging is then left undone */
    bool limited;   /* give up after timeout_ms */
    int64_t timeout_ms;
};

/* Replaces *progress until it is done. Rides out a restart of the orchestrator. Fails with
 * ECANCELED on Ctrl-C, and with ETIMEDOUT at the limit or when the work is stuck. */
int cli_wait(struct cli *cli, const struct cli_wait *wait, json_t **progress,
             struct stg_error *err);

/* Judges staging that is done: ENOSPC, EBADMSG for a damaged dataset, or EIO. expected says that
 * space had been reserved. Pure. */
int cli_staging_verdict(const json_t *progress, bool expected, struct stg_error *err);

/* Waits for staging, and gives the verdict. */
int cli_wait_staged(struct cli *cli, const struct cli_wait *wait, json_t **progress,
                    struct stg_error *err);

/* How pin, stage and wait end: waits unless --no-wait was given, and prints the result with
 * remark after it. */
int cli_finish_staging(struct cli *cli, const struct cli_wait *wait, json_t **progress,
                       const char *remark, struct stg_error *err);

/* Asks for staging through path, which is "/pin" or "/stage", adding --partial to body. */
int cli_request_staging(struct cli *cli, const struct stg_ref *ref, const char *path, json_t *body,
                        json_t **progress, struct stg_error *err);

#define CLI_OPTION_NO_WAIT                                                                         \
    {                                                                                              \
        "no-wait", NULL, "return once the work has started", false                                 \
    }
#define CLI_OPTION_PARTIAL                                                                         \
    {                                                                                              \
        "partial", NULL, "if it does not fit, keep a fixed part and read the rest from the store", \
            false                                                                                  \
    }
