/* chores.h - all the background work of outputs. What is due is in the catalog. */
#pragma once

#include "outputs/output.h"

/* Does one batch of each kind. Returns whether more is due at once. */
bool stg_outputs_work(struct stg_outputs *outputs);

/* Has every blob that is not in the store looked at again. */
static inline void stg_outputs_review_dirty(struct stg_outputs *outputs)
{
    outputs->reviewed = 0;
    stg_outputs_changed(outputs);
}

/* Forgets the output at once, and its rows and copies in the background. The store keeps its own.
 */
void stg_output_remove(struct stg_outputs *outputs, const struct stg_output *output);
