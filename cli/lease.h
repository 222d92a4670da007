/* lease.h - a running command's claim on some versions, renewed by a thread of its own. */
#pragma once

#include "cli.h"

#define CLI_LEASES_MAX 64

struct cli_leases;

struct cli_leases *cli_leases_new(struct cli *cli); /* cli is connected */

/* Takes a lease on the version that ref means now, which starts staging it. */
int cli_leases_take(struct cli_leases *leases, const struct stg_ref *ref, json_t **progress,
                    struct stg_error *err);

/* Stops renewing, and gives the leases back. One that can't be given back lapses by itself. */
void cli_leases_release(struct cli_leases *leases);
STG_DEFINE_AUTO(struct cli_leases *, cli_leases_release)
