/* build.h - turns settings into the configuration of one host. No I/O. */
#pragma once

#include "config/settings.h"

/* config starts zeroed but for its path and name. Clear it after a failure too. */
int stg_config_build(const struct stg_settings *settings, struct stg_config *config,
                     struct stg_error *err);
void stg_config_clear(struct stg_config *config);
