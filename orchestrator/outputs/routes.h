/* routes.h - the control API's handlers for outputs, and what they add to other replies. */
#pragma once

#include "outputs/output.h"
#include "service.h"

/* The service's outputs, with the time and the settings of this moment. */
struct stg_outputs *stg_outputs_of(struct stg_service *service);

stg_handler stg_route_output_call, stg_route_output_heartbeat; /* of views */
stg_handler stg_route_node_outputs, stg_route_output_flush;

/* A route of datasets that names an output, or is to add one, has a handler of its own. */
stg_handler *stg_output_handler(struct stg_service *service, const struct stg_call *call);
stg_handler stg_route_output_add, stg_route_output_show, stg_route_output_refresh;

/* The output that the call names, if the caller has these rights (enum stg_right). */
int stg_output_target(struct stg_service *service, const struct stg_call *call, unsigned rights,
                      struct stg_output *out, struct stg_error *err);

/* stg_settings_apply, less what does not suit an output. */
int stg_output_settings_apply(struct stg_service *service, const struct stg_call *call,
                              struct stg_dataset *dataset, struct stg_error *err);
