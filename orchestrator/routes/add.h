/* add.h - what adding a dataset and adding an output share. */
#pragma once

#include "routes/target.h"

/* For a name that is taken: succeeds if it is the same thing from the same source. */
int stg_add_again(struct stg_service *service, struct stg_call *call, const char *source,
                  struct stg_error *err);
int stg_add_check_variable(struct stg_db *db, const char *name, struct stg_error *err);
int stg_add_choose_store(struct stg_service *service, const struct stg_call *call,
                         struct stg_dataset *dataset, struct stg_error *err);
