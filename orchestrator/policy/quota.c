#include "policy/quota.h"

static bool covers(struct stg_principal who, const struct stg_person *person)
{
    return stg_principals_include(&(struct stg_principals){ &who, 1 }, person);
}

static void overlay(const struct stg_quotas *quotas, struct stg_principal who,
                    struct stg_limits *limits)
{
    for (size_t i = 0; i < quotas->count; i++) {
        const struct stg_quota_rule *rule = &quotas->items[i];
        if (rule->who.kind != who.kind || rule->who.id != who.id)
            continue;
        if (rule->limits.bytes != STG_LIMIT_UNSET)
            limits->bytes = rule->limits.bytes;
        if (rule->limits.max_pin_ms != STG_LIMIT_UNSET)
            limits->max_pin_ms = rule->limits.max_pin_ms;
    }
}

struct stg_limits stg_quota_limits(const struct stg_quotas *quotas, struct stg_principal who)
{
    struct stg_limits limits = { STG_UNLIMITED, STG_UNLIMITED };
    if (who.kind == STG_USER)
        overlay(quotas, (struct stg_principal){ .kind = STG_EVERYONE }, &limits);
    overlay(quotas, who, &limits);
    return limits;
}

/* Walks the quotas that bind person: their own, and then their groups'. */
static bool next_account(const struct stg_person *person, size_t *index, struct stg_principal *who)
{
    if (*index > person->gid_count)
        return false;
    *who = *index == 0 ? (struct stg_principal){ STG_USER, person->uid }
                       : (struct stg_principal){ STG_GROUP, person->gids[*index - 1] };
    ++*index;
    return true;
}

struct filter {
    const struct stg_claim *without; /* leaves out its version, and the pin that it replaces */
    int64_t dataset;                 /* counts this one with so many copies */
    int copies;
};

static bool is_replaced(const struct stg_claim *claim, const struct stg_claim *wish)
{
    return claim->version == wish->version ||
           (wish->follows && claim->follows && claim->dataset == wish->dataset &&
            claim->person->uid == wish->person->uid);
}

static uint64_t sum(const struct stg_claims *claims, struct stg_principal who, struct filter filter)
{
    uint64_t total_bytes = 0;
    uint64_t version_bytes = 0;
    for (size_t i = 0; i < claims->count; i++) {
        const struct stg_claim *claim = &claims->items[i];
        int copies = claim->dataset == filter.dataset ? filter.copies : claim->copies;
        if (covers(who, claim->person) && !(filter.without && is_replaced(claim, filter.without)))
            version_bytes = STG_MAX(version_bytes, claim->bytes * copies);
        if (i + 1 == claims->count || claims->items[i + 1].version != claim->version) {
            total_bytes += version_bytes;
            version_bytes = 0;
        }
    }
    return total_bytes;
}

uint64_t stg_quota_used(const struct stg_claims *claims, struct stg_principal who)
{
    return sum(claims, who, (struct filter){ 0 });
}

int64_t stg_quota_max_pin(const struct stg_quotas *quotas, const struct stg_person *person,
                          struct stg_principal *who)
{
    int64_t shortest_ms = STG_UNLIMITED;
    struct stg_principal account;
    for (size_t i = 0; next_account(person, &i, &account);) {
        int64_t max_pin_ms = stg_quota_limits(quotas, account).max_pin_ms;
        if (max_pin_ms < shortest_ms) {
            shortest_ms = max_pin_ms;
            *who = account;
        }
    }
    return shortest_ms;
}

struct stg_allowance stg_quota_allowance(const struct stg_quotas *quotas,
                                         const struct stg_claims *claims,
                                         const struct stg_claim *wish)
{
    struct stg_allowance tightest = { .room_bytes = UINT64_MAX };
    struct stg_principal who;
    for (size_t i = 0; next_account(wish->person, &i, &who);) {
        uint64_t limit_bytes = (uint64_t)stg_quota_limits(quotas, who).bytes;
        if (limit_bytes == STG_UNLIMITED)
            continue;
        uint64_t used_bytes = stg_quota_used(claims, who);
        uint64_t other_bytes = sum(claims, who, (struct filter){ .without = wish });
        uint64_t room_bytes = STG_MAX(limit_bytes, used_bytes) - other_bytes;
        if (room_bytes < tightest.room_bytes)
            tightest = (struct stg_allowance){ who, limit_bytes, other_bytes, room_bytes };
    }
    return tightest;
}

uint64_t stg_quota_overdrawn(const struct stg_quotas *quotas, const struct stg_claims *claims,
                             int64_t dataset, int old_copies, struct stg_allowance *out)
{
    for (size_t i = 0; i < claims->count; i++) {
        const struct stg_claim *claim = &claims->items[i];
        if (claim->dataset != dataset || claim->copies <= old_copies || claim->bytes == 0)
            continue;
        struct stg_principal who;
        for (size_t j = 0; next_account(claim->person, &j, &who);) {
            uint64_t limit_bytes = (uint64_t)stg_quota_limits(quotas, who).bytes;
            uint64_t used_bytes = limit_bytes == STG_UNLIMITED ? 0 : stg_quota_used(claims, who);
            if (used_bytes <= limit_bytes)
                continue;
            uint64_t other_bytes = sum(claims, who, (struct filter){ .dataset = dataset });
            *out = (struct stg_allowance){ who, limit_bytes, other_bytes,
                                           limit_bytes - STG_MIN(other_bytes, limit_bytes) };
            return used_bytes - other_bytes;
        }
    }
    return 0;
}
