/* settings.h - the settings that both adding and changing a dataset take. */
#pragma once

#include "routes/target.h"

/* Applies layout, copies, share, group and owner from the body, if the caller may. */
int stg_settings_apply(struct stg_service *service, const struct stg_call *call,
                       struct stg_dataset *dataset, struct stg_error *err);
