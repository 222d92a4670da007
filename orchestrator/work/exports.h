/* exports.h - manifests and placement hints, written from the catalog on other threads.
 *
 * The latest few are kept as unlinked files, so that 500 mounts asking at once cost one scan. */
#pragma once

#include "catalog/datasets.h"
#include "service.h"

enum stg_export_kind { STG_EXPORT_MANIFEST, STG_EXPORT_HINTS };

struct stg_exports *stg_exports_new(void);
void stg_exports_free(struct stg_exports *exports); /* accepts NULL */

/* Answers the call with a file that is at least as new as it was at the call's first run, or has
 * the call wait and run again. Returns what a handler should. */
int stg_export_serve(struct stg_service *service, struct stg_call *call, enum stg_export_kind kind,
                     const struct stg_version *version, struct stg_error *err);
