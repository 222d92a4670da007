/* contents.h - what checking found in a version, as parts of other replies. */
#pragma once

#include "catalog/datasets.h"

#include <jansson.h>

/* Sets format, samples, contents and warnings. readers is 0 for the default. */
void stg_describe_contents(struct stg_catalog *catalog, int64_t version, int64_t readers,
                           json_t *dataset);

/* Appends problems, those of damaged files first, until there are max. */
void stg_describe_findings(struct stg_catalog *catalog, int64_t version, size_t max,
                           json_t *problems);

/* For a damaged version: how many files are, the errors of the first, and an error that sums up. */
json_t *stg_describe_damage(struct stg_catalog *catalog, const struct stg_version *version);
