/* names.h - the namespace that every mount follows, rendered once for each change. */
#pragma once

#include "service.h"

struct stg_names *stg_names_new(void);
void stg_names_free(struct stg_names *names); /* accepts NULL */

/* What is not urgent, such as a moved stripe, is announced by a later tick. */
void stg_names_changed(struct stg_service *service, bool urgent);
void stg_names_tick(struct stg_service *service);

stg_handler stg_route_namespace;
