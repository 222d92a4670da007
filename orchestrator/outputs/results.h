/* results.h - what the end of an order changes. */
#pragma once

#include "outputs/output.h"

/* error is NULL on success. An order that is unknown, or another node's, is ignored. */
void stg_result_take(struct stg_outputs *outputs, int64_t node, int64_t id, const char *etag,
                     const struct stg_error *error);
