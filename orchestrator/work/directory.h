/* directory.h - what the event thread knows of users and groups. It never waits for them.
 *
 * Each question to the host's databases has a thread of its own, so one that hangs holds up only
 * the calls that need its answer. Whatever brings an id into a decision or into the catalog first
 * has a stg_directory_need_* succeed. From then on renewals keep it, so reading it cannot fail. */
#pragma once

#include "service.h"

#define STG_DIRECTORY_WAIT_MS 5000

struct stg_directory *stg_directory_new(struct stg_service *service);
void stg_directory_free(struct stg_directory *directory); /* after the threads; accepts NULL */

/* Without a current answer, these ask for one and fail with EINPROGRESS. A handler passes that
 * error on, and is then run again. Names may be numbers, and otherwise fail with EINVAL. */
int stg_directory_need_user(struct stg_directory *directory, uid_t uid, struct stg_error *err);
int stg_directory_need_group(struct stg_directory *directory, gid_t gid, struct stg_error *err);
int stg_directory_parse(struct stg_directory *directory, bool group, const char *name,
                        uint32_t *out, struct stg_error *err);

/* Whether some need has not been answered yet. */
bool stg_directory_busy(const struct stg_directory *directory);

/* The last answers, valid for this turn of the loop; a group's name only until the next parse. An
 * id with no account, or no answer yet, has no groups, and its number for a name. */
const struct stg_person *stg_directory_person(struct stg_directory *directory, uid_t uid);
const char *stg_directory_name(struct stg_directory *directory, bool group, uint32_t id);

/* A renewal: what was kept since the last one is asked again, and its old answer holds meanwhile.
 * All else expires. */
void stg_directory_keep(struct stg_directory *directory, bool group, uint32_t id);
void stg_directory_renew(struct stg_directory *directory);

/* Starts the questions that wait. */
void stg_directory_tick(struct stg_directory *directory);

/* Answers them on this thread instead, however long that takes. Only before the loop runs. */
void stg_directory_fill(struct stg_directory *directory);
