#include "routes/source.h"

#include "routes/lists.h"
#include "shardstage/system.h"

#include <errno.h>
#include <string.h>

#define RECHECK_MS 60000

int stg_source_await(struct stg_service *service, struct stg_call *call, const char *name,
                     const char *list)
{
    if (!stg_listings_busy(service->listings, name, stg_list_size(service->catalog->db, list)))
        return 0;
    return stg_call_wait(call, STG_TOPIC_THREADS, stg_now_ms() + RECHECK_MS, call->handler);
}

int stg_source_prepare(struct stg_service *service, struct stg_dataset_listing *listing,
                       struct stg_error *err)
{
    struct stg_dataset *dataset = &listing->dataset;
    if (dataset->list)
        listing->list_text = stg_list_text(service->catalog->db, dataset->list);
    listing->list_bytes = dataset->list ? strlen(listing->list_text) : 0;
    int rc = dataset->list ? stg_source_parse_list(dataset->source + 1, listing->list_text,
                                                   listing->list_bytes, &listing->source, err)
                           : stg_source_parse(dataset->source, &listing->source, err);
    if (rc < 0)
        return rc;
    free(dataset->scope);
    dataset->sharing.scope = dataset->scope = stg_copy(stg_source_scope(listing->source));
    return 0;
}

int stg_source_confine(struct stg_service *service, struct stg_dataset_listing *listing,
                       const struct stg_person *person, struct stg_error *err)
{
    const struct stg_dataset *dataset = &listing->dataset;
    const struct stg_rules *rules = stg_people_rules(service->people);
    if (stg_principals_include(&rules->admins, person))
        return 0;
    const struct stg_grant *grant = stg_grant_find(rules, dataset->store, dataset->scope, person);
    if (!grant)
        return stg_fail(err, EACCES, "ask the administrator for an allow rule",
                        "no rule lets %s use %s", stg_people_name(service->people, person->uid),
                        dataset->scope);
    listing->confine = stg_copy(grant->prefix);
    return 0;
}
