/* access.h - who may use a source and who may read a dataset. docs/security.md has the rules. */
#pragma once

#include "shardstage/config.h"

#include <sys/types.h>

struct stg_person {
    uid_t uid;
    gid_t *gids;
    size_t gid_count;
};

struct stg_principal {
    enum { STG_EVERYONE, STG_USER, STG_GROUP } kind;
    uint32_t id;
};

struct stg_principals {
    struct stg_principal *items;
    size_t count;
};

/* An allow or allow_write rule with its name looked up. The strings belong to the configuration. */
struct stg_grant {
    struct stg_principal who;
    const char *store;
    const char *prefix;
    bool write; /* as well as read */
};

struct stg_rules {
    struct stg_principals admins;
    struct stg_principals slurm;
    struct stg_grant *grants;
    size_t grant_count;
};

enum stg_share { STG_SHARE_RULE, STG_SHARE_PRIVATE, STG_SHARE_GROUP, STG_SHARE_PUBLIC };

/* "granted" marks what an administrator gave beyond the rules, which no rule can take away. */
struct stg_sharing {
    const char *store;
    const char *scope;
    uid_t owner;
    bool owner_granted;
    enum stg_share share;
    gid_t gid;
    bool share_granted;
};

void stg_principals_add(struct stg_principals *list, struct stg_principal principal);
void stg_principals_clear(struct stg_principals *list);
bool stg_principals_include(const struct stg_principals *list, const struct stg_person *person);

/* Whether the folder URL prefix is url or lies above it. */
bool stg_prefix_covers(const char *prefix, const char *url);

/* The widest rule that lets person, or with NULL anyone, use scope in that store; or NULL. */
const struct stg_grant *stg_grant_find(const struct stg_rules *rules, const char *store,
                                       const char *scope, const struct stg_person *person);

/* Whether the rules already let in all whom the share names. */
bool stg_share_within_rules(const struct stg_rules *rules, const struct stg_sharing *sharing);

/* Everyone who may read. The caller clears the result. */
struct stg_principals stg_readers_of(const struct stg_rules *rules,
                                     const struct stg_sharing *sharing,
                                     const struct stg_person *owner);

/* Everyone who may write, if it is an output: only rules give that. The caller clears the result.
 */
struct stg_principals stg_writers_of(const struct stg_rules *rules,
                                     const struct stg_sharing *sharing,
                                     const struct stg_person *owner);

/* The store that suits scope best for this person, or NULL if there is none of its kind. */
const struct stg_store_config *stg_store_choose(const struct stg_config *config,
                                                const struct stg_rules *rules, const char *scope,
                                                const struct stg_person *person);
