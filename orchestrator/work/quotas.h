/* quotas.h - applies the quotas to the catalog's pins and leases. Refusals are EDQUOT.
 *
 * A pin that follows its dataset counts as the newest version from the moment that is published,
 * unless it is held: then that version is over its quota, and the pin stays where it is. */
#pragma once

#include "policy/quota.h"
#include "work/admission.h"

/* The caller frees the items, which last as long as service->people. */
struct stg_claims stg_claims_gather(struct stg_service *service);
void stg_claims_clear(struct stg_claims *claims);
#define STG_AUTO_CLAIMS STG_AUTO(stg_claims_clear) struct stg_claims

char *stg_quota_name(struct stg_service *service, struct stg_principal who); /* to be freed */

/* Refuses a pin of *for_ms if that is too long. In place of 0, puts the longest if there is one. */
int stg_quota_check_pin(struct stg_service *service, uid_t user, int64_t *for_ms,
                        struct stg_error *err);

/* Sets *entries to how many of the version's first entries the admission may reserve. */
int stg_quota_check_admission(struct stg_service *service, const struct stg_admission *request,
                              const struct stg_version *version, int64_t *entries,
                              struct stg_error *err);
/* Counts those until stg_quota_settle, since the claim itself comes only after the last batch. */
void stg_quota_promise(struct stg_catalog *catalog, const struct stg_admission *request,
                       int64_t entries);
void stg_quota_settle(struct stg_catalog *catalog);

/* After the dataset was saved with more copies. */
int stg_quota_check_copies(struct stg_service *service, const struct stg_dataset *dataset,
                           int old_copies, struct stg_error *err);

/* Lets go the held pins whose quotas allow the newest version. */
void stg_quota_release_pins(struct stg_service *service);
/* Says why, if this user's pin on the dataset is held. */
int stg_quota_explain_hold(struct stg_service *service, int64_t dataset, uid_t user,
                           struct stg_error *err);
