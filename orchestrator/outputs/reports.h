/* reports.h - what a node says of a blob, which is the ground truth.
 *
 * Dirty data that the catalog has no record of is taken in under its label. */
#pragma once

#include "outputs/output.h"

#include <jansson.h>

void stg_blob_report_take(struct stg_outputs *outputs, const struct stg_node *node,
                          const json_t *report);
