/* people.h - the configuration's rules in terms of ids, and the people whom they are applied to. */
#pragma once

#include "policy/quota.h"

struct stg_directory;
struct stg_people;

/* Looks the rules' names up, which may take long, and does not touch directory. With warn, logs
 * those that match no account. */
struct stg_people *stg_people_new(const struct stg_config *config, struct stg_directory *directory,
                                  bool warn);
void stg_people_free(struct stg_people *people); /* accepts NULL */

const struct stg_rules *stg_people_rules(const struct stg_people *people);
const struct stg_quotas *stg_people_quotas(const struct stg_people *people);

/* The directory's last answers, for ids in the catalog or in quotas and for those that a call has
 * needed; see work/directory.h. They last for this turn of the loop. */
const struct stg_person *stg_people_person(struct stg_people *people, uid_t uid);
const char *stg_people_name(struct stg_people *people, uid_t uid);
const char *stg_people_quota_name(struct stg_people *people, struct stg_principal who);
