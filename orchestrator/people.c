#include "people.h"

#include "accounts.h"
#include "shardstage/account.h"
#include "shardstage/log.h"
#include "shardstage/release.h"
#include "shardstage/scope.h"
#include "shardstage/text.h"
#include "work/directory.h"

#include <string.h>

struct stg_people {
    struct stg_config *config;
    struct stg_rules rules;
    struct stg_quotas quotas;
    char **quota_names; /* of the users and groups in quotas.items */
    struct stg_directory *directory;
};

static bool look_up(const char *who, bool warn, struct stg_principal *out)
{
    struct stg_error err;
    *out = (struct stg_principal){ .kind = STG_EVERYONE };
    if (strcmp(who, "*") == 0)
        return true;
    out->kind = who[0] == '@' ? STG_GROUP : STG_USER;
    bool group = out->kind == STG_GROUP;
    if (stg_name_find(group, who + group, &out->id))
        return true;
    int rc = stg_name_parse_number(group, who + group, &out->id, &err);
    if (rc < 0 && warn)
        stg_log(STG_LOG_WARNING, "%s, so its rules and quotas have no effect", err.cause);
    return rc == 0;
}

static void add_grants(struct stg_rules *rules, const struct stg_store_config *store, bool write,
                       bool warn)
{
    const struct stg_rule_list *list = write ? &store->allow_write : &store->allow;
    for (size_t i = 0; i < list->count; i++) {
        struct stg_grant grant = { .store = store->name,
                                   .prefix = list->items[i].prefix,
                                   .write = write };
        if (!look_up(list->items[i].who, warn, &grant.who))
            continue;
        rules->grants = stg_resize(rules->grants, rules->grant_count + 1, sizeof grant);
        rules->grants[rules->grant_count++] = grant;
    }
}

static void add_quota(struct stg_quotas *quotas, const struct stg_quota_config *quota, bool warn)
{
    struct stg_quota_rule rule = { .limits = { quota->bytes, quota->max_pin_ms } };
    if (!look_up(quota->who, warn, &rule.who))
        return;
    quotas->items = stg_resize(quotas->items, quotas->count + 1, sizeof rule);
    quotas->items[quotas->count++] = rule;
}

static char *name_of(struct stg_principal who)
{
    if (who.kind == STG_EVERYONE)
        return stg_copy("*");
    return who.kind == STG_GROUP ? stg_group_name(who.id) : stg_user_name(who.id);
}

struct stg_people *stg_people_new(const struct stg_config *config, struct stg_directory *directory,
                                  bool warn)
{
    struct stg_people *people = stg_alloc(1, sizeof *people);
    people->config = stg_config_hold(config);
    people->directory = directory;
    struct stg_principals *admins = &people->rules.admins;
    stg_principals_add(admins, (struct stg_principal){ STG_USER, 0 });
    /* On another host, the service user's number may be anyone's. */
    if (!stg_account_is_ours(STG_SERVICE_USER))
        stg_principals_add(admins, (struct stg_principal){ STG_USER, geteuid() });
    for (size_t i = 0; i < config->cluster.admins.count; i++) {
        struct stg_principal admin;
        if (look_up(config->cluster.admins.items[i], warn, &admin))
            stg_principals_add(admins, admin);
    }
    struct stg_principal slurm;
    if (look_up(config->slurm.user, false, &slurm) && slurm.kind == STG_USER)
        stg_principals_add(&people->rules.slurm, slurm);
    for (size_t i = 0; i < config->store_count; i++) {
        add_grants(&people->rules, &config->stores[i], false, warn);
        add_grants(&people->rules, &config->stores[i], true, warn);
    }
    for (size_t i = 0; i < config->quota_count; i++)
        add_quota(&people->quotas, &config->quotas[i], warn);
    people->quota_names = stg_alloc(people->quotas.count + 1, sizeof(char *));
    for (size_t i = 0; i < people->quotas.count; i++)
        people->quota_names[i] = name_of(people->quotas.items[i].who);
    return people;
}

void stg_people_free(struct stg_people *people)
{
    if (!people)
        return;
    for (size_t i = 0; i < people->quotas.count; i++)
        free(people->quota_names[i]);
    free(people->quota_names);
    stg_principals_clear(&people->rules.admins);
    stg_principals_clear(&people->rules.slurm);
    free(people->rules.grants);
    free(people->quotas.items);
    stg_config_release(people->config);
    free(people);
}

const struct stg_rules *stg_people_rules(const struct stg_people *people)
{
    return &people->rules;
}

const struct stg_quotas *stg_people_quotas(const struct stg_people *people)
{
    return &people->quotas;
}

const struct stg_person *stg_people_person(struct stg_people *people, uid_t uid)
{
    return stg_directory_person(people->directory, uid);
}

const char *stg_people_name(struct stg_people *people, uid_t uid)
{
    return stg_directory_name(people->directory, false, uid);
}

const char *stg_people_quota_name(struct stg_people *people, struct stg_principal who)
{
    for (size_t i = 0; i < people->quotas.count; i++)
        if (people->quotas.items[i].who.kind == who.kind &&
            people->quotas.items[i].who.id == who.id)
            return people->quota_names[i];
    return stg_directory_name(people->directory, who.kind == STG_GROUP, who.id);
}
