/* admission.h - reserving space for a version, evicting what nothing claims if need be. */
#pragma once

#include "catalog/datasets.h"
#include "service.h"

/* How far behind a mount's report of open files may be. A request that evicts waits this long. */
#define STG_OPEN_REPORT_MS 150

struct stg_admission {
    int64_t version;
    uid_t user;   /* whose share of the bandwidth stages it */
    bool partial; /* as many of the first files as fit are enough */
    int64_t rank; /* of the Slurm job that it is for, or 0 */
    /* In place of a call. Runs in a transaction; error is NULL on success. */
    void (*ended)(struct stg_service *service, const struct stg_admission *request,
                  const struct stg_error *error);
    bool counted;  /* against the quotas of user */
    bool follows;  /* for a pin that takes the place of theirs on an older version */
    bool for_pins; /* that are waiting to move to it */
};

/* Hands the call over, if there is one. `then` runs once the space is reserved, with the version's
 * id in call->mark, and before anything can evict it. A refusal leaves the version as it was. */
int stg_admit(struct stg_service *service, struct stg_call *call,
              const struct stg_admission *request, stg_handler *then);

/* Refuses with the numbers unless what the version has reserved fits with its layout and copies. */
int stg_admission_check(struct stg_catalog *catalog, const struct stg_version *version,
                        struct stg_error *err);

/* For a restart: what an interrupted admission had reserved stays, unclaimed. */
void stg_admissions_abandon(struct stg_catalog *catalog);
