/* lists.h - an @FILE that was uploaded in parts. */
#pragma once

#include "service.h"

/* ENOENT unless the caller uploaded it and no dataset has taken it. */
int stg_list_check(struct stg_db *db, const char *token, uid_t user, struct stg_error *err);
size_t stg_list_size(struct stg_db *db, const char *token); /* 0 for NULL */
char *stg_list_text(struct stg_db *db, const char *token);  /* for the caller to free */
