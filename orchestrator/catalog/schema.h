/* schema.h - the catalog's tables, and the numbered migrations that make them. */
#pragma once

#include "catalog/db.h"

/* Opens or creates the catalog and migrates it. A newer one is refused and left as it is. */
int stg_schema_open(const char *path, struct stg_db **out, struct stg_error *err);
