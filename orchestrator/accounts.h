/* accounts.h - questions to the host's user and group databases.
 *
 * Behind them may be a directory service that hangs, so the event thread asks work/directory.h
 * instead. Any other thread may call these. */
#pragma once

#include "policy/access.h"

/* For the caller to free. An id with no entry has its number for a name. */
char *stg_user_name(uid_t uid);
char *stg_group_name(gid_t gid);

/* Returns the name of person->uid, and sets its groups, which are none if it has no account. */
char *stg_user_describe(struct stg_person *person);

/* Of a user or a group; false if none has that name. */
bool stg_name_find(bool group, const char *name, uint32_t *out);

/* For a text that is no one's name: it may be a number. Fails with EINVAL. Asks nothing. */
int stg_name_parse_number(bool group, const char *text, uint32_t *out, struct stg_error *err);
