/* What people do to an output through the routes of datasets. */
#include "outputs/routes.h"

#include "outputs/describe.h"
#include "routes/routes.h"
#include "routes/target.h"

#include <errno.h>

int stg_output_target(struct stg_service *service, const struct stg_call *call, unsigned rights,
                      struct stg_output *out, struct stg_error *err)
{
    STG_AUTO_TARGET target = { 0 };
    if (stg_target_find(service, call, rights | STG_OR_OUTPUT, &target, err) < 0)
        return -err->code;
    if (!stg_output_load(stg_outputs_of(service), target.output, out))
        return stg_fail(err, EINVAL, "add one with `shardstage add NAME FOLDER --output`",
                        "%s is not an output", target.ref.name);
    return 0;
}

int stg_route_output_show(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    STG_AUTO_OUTPUT output = { 0 };
    if (stg_output_target(service, call, STG_TO_SEE, &output, err) < 0)
        return -err->code;
    call->reply = stg_describe_output(service, output.id);
    return 0;
}

stg_handler *stg_output_handler(struct stg_service *service, const struct stg_call *call)
{
    static const struct {
        stg_handler *of_dataset;
        stg_handler *of_output;
    } pairs[] = {
        { stg_route_show, stg_route_output_show },
        { stg_route_refresh, stg_route_output_refresh },
    };
    if (call->handler == stg_route_add && stg_json_bool(call->body, "output"))
        return stg_route_output_add;
    for (size_t i = 0; i < STG_COUNT(pairs); i++)
        if (call->handler == pairs[i].of_dataset &&
            stg_output_find(service->catalog->db, call->parts[0]))
            return pairs[i].of_output;
    return call->handler;
}
