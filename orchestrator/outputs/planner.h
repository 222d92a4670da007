/* planner.h - chooses which of the marked paths to act on now. docs/architecture.md has the rules.
 */
#pragma once

#include "outputs/output.h"

/* Looks at a bounded part of each output's queue. */
void stg_planner_run(struct stg_outputs *outputs);
