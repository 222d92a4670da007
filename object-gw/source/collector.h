/* collector.h - turns what a store reports into a dataset's files and skipped keys. */
#pragma once

#include "source/parsed.h"

struct stg_collector {
    struct stg_gw_survey survey;
    size_t top_size;  /* of the part of a URL that its path in the dataset leaves out */
    uint64_t reports; /* entries seen, whether shown, skipped or neither */
};

/* A stg_gw_visit whose context is the collector. */
int stg_collector_take(void *context, const struct stg_gw_entry *entry, struct stg_error *err);

/* The same for what the source spells out: out of bounds is an error, and missing is ignored. */
int stg_collector_take_named(void *context, const struct stg_gw_entry *entry,
                             struct stg_error *err);

/* Takes all that is below url, to which a final '/' is added. Returns 1 if there is such a folder,
 * 0 if not, or a negative errno. */
int stg_collector_take_folder(struct stg_collector *collector, const char *url,
                              struct stg_error *err);

/* Takes what the source's pattern or list stands for. */
int stg_collector_take_names(struct stg_collector *collector, const struct stg_source *source,
                             struct stg_error *err);
