#include "routes/routes.h"

#include "work/quotas.h"

static json_t *limit_or_null(int64_t limit)
{
    return limit == STG_UNLIMITED ? json_null() : json_integer(limit);
}

static void add_once(struct stg_principals *accounts, struct stg_principal who)
{
    for (size_t i = 0; i < accounts->count; i++)
        if (accounts->items[i].kind == who.kind && accounts->items[i].id == who.id)
            return;
    stg_principals_add(accounts, who);
}

/* The caller's own comes first. */
static struct stg_principals visible_accounts(struct stg_service *service,
                                              const struct stg_caller *caller,
                                              const struct stg_claims *claims)
{
    const struct stg_quotas *quotas = stg_people_quotas(service->people);
    const struct stg_person *person = stg_people_person(service->people, caller->person.uid);
    struct stg_principals accounts = { 0 };
    add_once(&accounts, (struct stg_principal){ STG_USER, person->uid });
    for (size_t i = 0; i < quotas->count; i++) {
        struct stg_principal who = quotas->items[i].who;
        if (caller->admin || (who.kind == STG_GROUP &&
                              stg_principals_include(&(struct stg_principals){ &who, 1 }, person)))
            add_once(&accounts, who);
    }
    for (size_t i = 0; caller->admin && i < claims->count; i++)
        add_once(&accounts, (struct stg_principal){ STG_USER, claims->items[i].person->uid });
    return accounts;
}

int stg_route_quota(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    (void)err;
    STG_AUTO_CLAIMS claims = stg_claims_gather(service);
    STG_AUTO(stg_principals_clear)
    struct stg_principals accounts = visible_accounts(service, &call->caller, &claims);
    call->reply = json_array();
    for (size_t i = 0; i < accounts.count; i++) {
        struct stg_principal who = accounts.items[i];
        struct stg_limits limits = stg_quota_limits(stg_people_quotas(service->people), who);
        STG_AUTO_FREE char *name = stg_quota_name(service, who);
        json_t *used = who.kind == STG_EVERYONE
                           ? json_null()
                           : json_integer((json_int_t)stg_quota_used(&claims, who));
        json_array_append_new(
            call->reply, json_pack("{s:o, s:o, s:o, s:o}", "name", stg_json_from_text(name),
                                   "used_bytes", used, "limit_bytes", limit_or_null(limits.bytes),
                                   "max_pin_ms", limit_or_null(limits.max_pin_ms)));
    }
    return 0;
}
