/* The routes that take data out of the cache. */
#include "routes/routes.h"

#include "catalog/tallies.h"
#include "routes/describe.h"
#include "shardstage/system.h"
#include "work/admission.h"
#include "work/orders.h"

#include <errno.h>

#define DROP_WAIT_MS 30000
#define NAMED "dataset = ?1 AND (?2 = 0 OR number = ?2)"

/* A file may have been opened or closed just before the command, so mounts get time to say. */
static int await_mounts(struct stg_call *call)
{
    int64_t informed_ms = call->arrived_ms + STG_OPEN_REPORT_MS;
    return stg_now_ms() < informed_ms
               ? stg_call_wait(call, STG_TOPIC_TIME, informed_ms, call->handler)
               : 0;
}

static int await_drops(struct stg_catalog *catalog, struct stg_call *call, stg_handler *then)
{
    int64_t deadline_ms = call->arrived_ms + DROP_WAIT_MS;
    bool busy = stg_db_number(catalog->db, "SELECT 1 FROM versions WHERE goal < kept") ||
                stg_orders_dropping(catalog);
    return busy && stg_now_ms() < deadline_ms
               ? stg_call_wait(call, STG_TOPIC_PROGRESS, deadline_ms, then)
               : 0;
}

static struct stg_numbers find_versions(struct stg_db *db, const struct stg_target *target)
{
    return stg_db_numbers(db, "SELECT id FROM versions WHERE " NAMED " ORDER BY number DESC",
                          target->dataset.id, target->ref.version);
}

static int64_t count_cached(struct stg_db *db, const struct stg_target *target)
{
    return stg_db_number(db,
                         "SELECT total(cached) FROM objects WHERE id IN (SELECT object FROM files"
                         " WHERE version IN (SELECT id FROM versions WHERE " NAMED "))",
                         target->dataset.id, target->ref.version);
}

/* call->mark is what was cached before. */
static int answer_eviction(struct stg_service *service, struct stg_call *call,
                           struct stg_error *err)
{
    STG_AUTO_TARGET target = { 0 };
    int rc = await_drops(service->catalog, call, answer_eviction);
    if (rc != 0 || (rc = stg_target_find(service, call, STG_TO_SEE, &target, err)) < 0)
        return rc;
    int64_t kept_bytes = count_cached(service->catalog->db, &target);
    json_object_set_new(call->reply, "freed_bytes",
                        json_integer(STG_MAX(call->mark - kept_bytes, 0)));
    json_object_set_new(call->reply, "kept_bytes", json_integer(kept_bytes));
    if (kept_bytes > 0 && json_is_null(json_object_get(call->reply, "kept_because")))
        json_object_set_new(call->reply, "kept_because",
                            json_string("another version or dataset has the same objects"));
    return 0;
}

int stg_route_evict(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    struct stg_catalog *catalog = service->catalog;
    STG_AUTO_TARGET target = { 0 };
    int rc = stg_target_find(service, call, STG_TO_MANAGE, &target, err);
    if (rc < 0 || (rc = await_mounts(call)) != 0)
        return rc;
    call->mark = count_cached(catalog->db, &target);
    STG_AUTO_NUMBERS versions = find_versions(catalog->db, &target);
    STG_AUTO_FREE char *reason = NULL;
    for (size_t i = 0; i < versions.count; i++) {
        STG_AUTO_FREE char *claim = stg_describe_claim(service, versions.items[i]);
        if (!claim)
            stg_version_evict(catalog, versions.items[i]);
        else if (!reason && stg_tallies_sum(catalog, versions.items[i]).reserved_bytes > 0)
            reason = STG_TAKE(claim);
    }
    call->reply = json_pack("{s:o}", "kept_because", stg_json_from_text(reason));
    return answer_eviction(service, call, err);
}

static int answer_removal(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    (void)err;
    return await_drops(service->catalog, call, answer_removal);
}

static int check_unclaimed(struct stg_service *service, const struct stg_target *target,
                           struct stg_error *err)
{
    STG_AUTO_NUMBERS versions = find_versions(service->catalog->db, target);
    for (size_t i = 0; i < versions.count; i++) {
        STG_AUTO_FREE char *claim = stg_describe_claim(service, versions.items[i]);
        struct stg_version version;
        if (claim && stg_version_load(service->catalog, versions.items[i], &version))
            return stg_fail(err, EBUSY, "unpin it, and let jobs and readers end",
                            "cannot remove %s: %s", stg_version_title(&version).text, claim);
    }
    return 0;
}

int stg_route_remove(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    struct stg_catalog *catalog = service->catalog;
    STG_AUTO_TARGET target = { 0 };
    int rc = stg_target_find(service, call, STG_TO_MANAGE, &target, err);
    if (rc < 0 || (rc = await_mounts(call)) != 0)
        return rc;
    if (target.ref.version && target.version.id == stg_version_find(catalog, target.dataset.id, 0))
        return stg_fail(err, EINVAL, "leave out the version to remove the whole dataset",
                        "%s is the newest version", stg_version_title(&target.version).text);
    if (check_unclaimed(service, &target, err) < 0)
        return -EBUSY;
    if (target.ref.version)
        stg_version_remove(catalog, target.version.id);
    else
        stg_dataset_remove(catalog, &target.dataset);
    return answer_removal(service, call, err);
}
