#include "routes/routes.h"

#include "catalog/space.h"
#include "catalog/tallies.h"
#include "routes/describe.h"
#include "work/tasks.h"

static void order_check(struct stg_catalog *catalog, struct stg_record *record)
{
    for (size_t i = 0; record && i < record->placement.count; i++) {
        struct stg_holding *holding = &record->placement.holdings[i];
        if (holding->verify || !stg_holding_sure(holding))
            continue;
        stg_holding_finish(holding, 0, 0); /* the order to verify replaces any other */
        holding->verify = true;
    }
    stg_ledger_settle(catalog, record);
}

static int step(struct stg_service *service, struct stg_task *task, struct stg_error *err)
{
    struct stg_catalog *catalog = service->catalog;
    STG_AUTO_TARGET target = { 0 };
    if (stg_target_reload(service, task->call->mark, &target, err) < 0)
        return -err->code;
    int64_t version = target.version.id;
    int64_t first = task->steps * STG_BATCH;
    if (first == 0)
        stg_db_run(catalog->db,
                   "UPDATE versions SET verify_bytes = ?, damaged_stripes = 0 WHERE id = ?",
                   stg_tallies_sum(catalog, version).cached_bytes, version);
    STG_AUTO_NUMBERS objects =
        stg_db_numbers(catalog->db,
                       "SELECT object FROM files f CROSS JOIN objects o ON o.id = f.object"
                       " WHERE version = ? AND entry >= ? AND entry < ? AND cached > 0",
                       version, first, first + STG_BATCH);
    for (size_t i = 0; i < objects.count; i++)
        order_check(catalog, stg_ledger_load(catalog, objects.items[i]));
    return first + STG_BATCH < target.version.entries ? STG_TASK_GOES_ON : 0;
}

int stg_route_verify(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    STG_AUTO_TARGET target = { 0 };
    if (stg_target_find(service, call, STG_TO_READ, &target, err) < 0)
        return -err->code;
    struct stg_task *task = stg_alloc(1, sizeof *task);
    *task = (struct stg_task){ .step = step, .call = call, .then = stg_answer_progress };
    call->mark = target.version.id;
    return stg_tasks_add(service->tasks, STG_LANE_OTHER, task);
}
