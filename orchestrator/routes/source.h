/* source.h - what adding and refreshing share: reading a source, and the right to use it. */
#pragma once

#include "routes/target.h"
#include "work/listing.h"

/* Returns STG_CALL_WAITS if another listing is in the way, and otherwise 0. */
int stg_source_await(struct stg_service *service, struct stg_call *call, const char *name,
                     const char *list);

/* Parses the dataset's source or list. */
int stg_source_prepare(struct stg_service *service, struct stg_dataset_listing *listing,
                       struct stg_error *err);

/* Confines the listing to what person's rule allows, or fails with EACCES. */
int stg_source_confine(struct stg_service *service, struct stg_dataset_listing *listing,
                       const struct stg_person *person, struct stg_error *err);
