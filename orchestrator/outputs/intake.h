/* intake.h - takes a listing of an output's prefix into its tree, in batches.
 *
 * Whatever the output has changed since the listing began, or is yet to upload, is left alone,
 * but for a file whose data is lost. */
#pragma once

#include "outputs/output.h"
#include "work/survey.h"

struct stg_intake {
    int64_t output;
    int64_t began; /* a stamp from before the listing */
    char *after;   /* the last path that was seen; for the caller to free */
    bool pruning;  /* all that is listed is in, and what is not is being taken out */
    bool changed;
};

/* Adds the table links (path, target) to a survey. It blocks, so it is for the survey's thread. */
int stg_intake_find_links(const struct stg_survey *survey, struct stg_stores *stores,
                          const _Atomic bool *cancelled, struct stg_error *err);

/* Returns whether there is more to do. */
bool stg_intake_step(struct stg_outputs *outputs, struct stg_intake *intake, uid_t owner,
                     const struct stg_survey *survey);
