/* import.h - copies a finished survey into the catalog, as a version that no dataset has yet. */
#pragma once

#include "work/listing.h"

/* Sets listing->version, and ends by running listing->then or failing the call. */
void stg_import_start(struct stg_service *service, struct stg_dataset_listing *listing);
