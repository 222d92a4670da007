/* rights.h - who may write to an output, and how much. */
#pragma once

#include "outputs/tree.h"
#include "service.h"

/* The caller clears the result. */
struct stg_principals stg_output_writers(struct stg_service *service,
                                         const struct stg_dataset *dataset);
bool stg_output_may_write(struct stg_service *service, const struct stg_dataset *dataset,
                          const struct stg_person *person);
/* Fails with EACCES unless the caller may write, or is an administrator. */
int stg_output_check_caller(struct stg_service *service, const struct stg_dataset *dataset,
                            const struct stg_caller *caller, struct stg_error *err);

bool stg_output_has_quota(struct stg_service *service, const struct stg_output *output);
/* Charges the owner's quota for a leased file of at least this size, and sets *allowed_bytes to the
 * size that it may reach. Fails with EDQUOT. */
int stg_output_allow(struct stg_service *service, const struct stg_output *output,
                     const struct stg_inode *inode, int64_t size, int64_t *allowed_bytes,
                     struct stg_error *err);

/* Adds what outputs have not uploaded, and what their open files may still grow by. */
void stg_output_claims(struct stg_service *service, struct stg_claims *claims);
