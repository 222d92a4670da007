/* The routes that only read datasets. */
#include "routes/routes.h"

#include "catalog/claims.h"
#include "routes/contents.h"
#include "routes/describe.h"
#include "work/exports.h"

int stg_route_list(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    stg_pins_follow(service->catalog);
    call->reply = json_array();
    STG_EACH_ROW (service->catalog->db,
                  "SELECT (SELECT id FROM newest WHERE dataset = d.id), o.id, d.id FROM datasets d"
                  " LEFT JOIN outputs o ON o.dataset = d.id ORDER BY name") {
        STG_AUTO_TARGET target = { .output = stg_row_int(&row, 1) };
        if (target.output)
            stg_dataset_load(service->catalog, stg_row_int(&row, 2), &target.dataset);
        else if (stg_target_reload(service, stg_row_int(&row, 0), &target, err) < 0)
            return -err->code;
        if (stg_may_see(service, &call->caller, &target.dataset))
            json_array_append_new(call->reply, stg_describe_dataset(service, &target));
    }
    return 0;
}

int stg_route_show(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    STG_AUTO_TARGET target = { 0 };
    if (stg_target_find(service, call, STG_TO_SEE, &target, err) < 0)
        return -err->code;
    stg_pins_follow(service->catalog);
    call->reply = stg_describe_dataset(service, &target);
    int64_t readers = stg_call_query(call, "readers");
    if (readers > 0)
        stg_describe_contents(service->catalog, target.version.id, readers, call->reply);
    return 0;
}

static int serve(struct stg_service *service, struct stg_call *call, enum stg_export_kind kind,
                 struct stg_error *err)
{
    STG_AUTO_TARGET target = { 0 };
    if (stg_target_find(service, call, STG_TO_READ, &target, err) < 0)
        return -err->code;
    return stg_export_serve(service, call, kind, &target.version, err);
}

int stg_route_manifest(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    return serve(service, call, STG_EXPORT_MANIFEST, err);
}

int stg_route_placement(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    return serve(service, call, STG_EXPORT_HINTS, err);
}
