/* people.h - users and groups by name and number, and the configuration's rules in those terms.
 *
 * Lookups can be slow (LDAP), so answers are remembered. Make a new one to see changes. */
#pragma once

#include "policy/quota.h"

struct stg_people;

/* With warn, logs the names in rules that match no account. */
struct stg_people *stg_people_new(const struct stg_config *config, bool warn);
void stg_people_free(struct stg_people *people); /* accepts NULL */

const struct stg_rules *stg_people_rules(const struct stg_people *people);
const struct stg_quotas *stg_people_quotas(const struct stg_people *people);

/* These last as long as people. An id with no account has no groups, and its number for a name. */
const struct stg_person *stg_people_person(struct stg_people *people, uid_t uid);
const char *stg_people_name(struct stg_people *people, uid_t uid);

char *stg_group_name(gid_t gid); /* for the caller to free */

/* By name or number. Fail with EINVAL. */
int stg_user_parse(const char *text, uid_t *out, struct stg_error *err);
int stg_group_parse(const char *text, gid_t *out, struct stg_error *err);
