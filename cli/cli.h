/* cli.h - what every command works with: its arguments, the configuration and the orchestrator.
 *
 * A struct cli belongs to the main thread. */
#pragma once

#include "args.h"
#include "output.h"

#include "shardstage/api.h"
#include "shardstage/names.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define CLI_CALL_TIMEOUT_MS 15000
/* Placing millions of objects takes the orchestrator a while. */
#define CLI_PLACING_TIMEOUT_MS 600000

struct cli {
    struct cli_args args;
    bool json;
    struct stg_config *config; /* these two are set by cli_connect */
    struct stg_api *api;
    const char *activity; /* what a slow call is doing, while it does */
    int64_t activity_since_ms;
    int64_t activity_told_ms;
};

void cli_clear(struct cli *cli);

/* Loads the configuration, once. The calls below do so themselves. */
int cli_connect(struct cli *cli, struct stg_error *err);
/* Uses config from now on, in place of the one that would be found. */
void cli_use_config(struct cli *cli, const struct stg_config *config);

struct cli_request {
    const char *method;        /* NULL is GET */
    const struct stg_ref *ref; /* puts /v1/datasets/REF before path */
    const char *path;
    const json_t *body;
    int64_t timeout_ms;   /* 0 is CLI_CALL_TIMEOUT_MS */
    const char *activity; /* for a call that may take long: shown while it does */
};

/* reply may be NULL. */
int cli_call(struct cli *cli, const struct cli_request *request, json_t **reply,
             struct stg_error *err);
int cli_get(struct cli *cli, const char *path, json_t **reply, struct stg_error *err);
int cli_get_dataset(struct cli *cli, const struct stg_ref *ref, json_t **dataset,
                    struct stg_error *err);

/* Makes this signal end calls and waits with ECANCELED, where it would end the process. */
void cli_catch(int signal_number);
int cli_interrupted(void); /* the signal that was caught, or 0 */
/* A shell leaves its loop or script on Ctrl-C only if the command died of the signal. */
_Noreturn void cli_end_by_signal(int signal_number);

struct cli_ref_text {
    char text[STG_NAME_MAX + 24];
};

struct cli_ref_text cli_ref_text(const struct stg_ref *ref);
/* The version that a dataset or a progress report describes, and its NAME@N. An output has none. */
struct stg_ref cli_ref_of(const json_t *object);
struct cli_ref_text cli_title(const json_t *object);

/* Parses NAME or NAME@N. Inside a job, NAME means the job's version. */
int cli_ref_resolve(const char *text, struct stg_ref *out, struct stg_error *err);
/* Parses a NAME that stands for the whole dataset, and refuses NAME@N. */
int cli_name_parse(const char *text, struct stg_ref *out, struct stg_error *err);
/* Gets the dataset that the first operand names, as cli_ref_resolve reads it. */
int cli_get_operand(struct cli *cli, json_t **dataset, struct stg_error *err);
