/* changes.h - the changes of names that opening a file needs too. call->ino is the folder. */
#pragma once

#include "outputs/call.h"

/* Creates call->name with call->mode, and for a link the target call->other_name. Checks access. */
int stg_change_create(struct stg_call *call, const char *kind, struct stg_attr *attr,
                      json_t **reply);
int stg_change_remove(struct stg_call *call, uint64_t parent, bool folder);
