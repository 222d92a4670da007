/* upkeep.h - background work. What is due is recorded in the catalog, so a restart resumes it. */
#pragma once

#include "service.h"

struct stg_upkeep *stg_upkeep_new(struct stg_service *service);
void stg_upkeep_free(struct stg_upkeep *upkeep); /* accepts NULL */

void stg_upkeep_wake(struct stg_upkeep *upkeep);
/* What found no place gets another try, within a few seconds. */
void stg_upkeep_room_changed(struct stg_upkeep *upkeep);
