/* quota.h - what a user's and a group's claims may add up to. docs/configuration.md has the rules.
 *
 * A quota refuses only growth, so someone who is over one that was lowered can still renew. */
#pragma once

#include "policy/access.h"

/* In a rule, either may also be STG_LIMIT_UNSET. */
struct stg_limits {
    int64_t bytes;
    int64_t max_pin_ms;
};

/* A [quota] section with its name looked up. */
struct stg_quota_rule {
    struct stg_principal who;
    struct stg_limits limits;
};

struct stg_quotas {
    struct stg_quota_rule *items;
    size_t count;
};

/* A pin or a lease. */
struct stg_claim {
    const struct stg_person *person;
    int64_t dataset;
    int64_t version;
    bool follows;   /* a pin that moves; a person has one for each dataset */
    uint64_t bytes; /* of one copy */
    int copies;
};

struct stg_claims {
    struct stg_claim *items; /* those on one version are next to each other */
    size_t count;
};

/* What one quota leaves for a dataset. */
struct stg_allowance {
    struct stg_principal who;
    uint64_t limit_bytes;
    uint64_t other_bytes; /* claimed besides it */
    uint64_t room_bytes;  /* UINT64_MAX if no quota applies */
};

/* Of a user, with the defaults filled in; of a group; or the defaults themselves. */
struct stg_limits stg_quota_limits(const struct stg_quotas *quotas, struct stg_principal who);

uint64_t stg_quota_used(const struct stg_claims *claims, struct stg_principal who);

/* The longest pin that person may take, or STG_UNLIMITED. *who is whose quota says so. */
int64_t stg_quota_max_pin(const struct stg_quotas *quotas, const struct stg_person *person,
                          struct stg_principal *who);

/* By the tightest quota of wish->person, for all copies of wish->version. A wish that follows takes
 * the place of that person's pin. */
struct stg_allowance stg_quota_allowance(const struct stg_quotas *quotas,
                                         const struct stg_claims *claims,
                                         const struct stg_claim *wish);

/* For claims in which dataset has just gone up from old_copies. Returns the bytes that it now takes
 * of a quota that it exceeds, which *out describes; or 0. */
uint64_t stg_quota_overdrawn(const struct stg_quotas *quotas, const struct stg_claims *claims,
                             int64_t dataset, int old_copies, struct stg_allowance *out);
