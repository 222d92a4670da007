#include "accounts.h"

#include "shardstage/scope.h"
#include "shardstage/text.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>

#define ENTRY_BYTES_MAX ((size_t)64 << 20) /* a group's entry lists all its members */

/* Makes the first room for an entry, and more of it after ERANGE. False at the limit. */
static bool grow(char **buffer, size_t *size)
{
    *size = *size ? 4 * *size : 4096;
    if (*size > ENTRY_BYTES_MAX)
        return false;
    *buffer = stg_resize(*buffer, *size, 1);
    return true;
}

static bool find_user(const char *name, uid_t *out)
{
    STG_AUTO_FREE char *buffer = NULL;
    struct passwd entry, *account = NULL;
    for (size_t size = 0; grow(&buffer, &size);)
        if (getpwnam_r(name, &entry, buffer, size, &account) != ERANGE)
            break;
    if (account)
        *out = account->pw_uid;
    return account != NULL;
}

static bool find_group(const char *name, gid_t *out)
{
    STG_AUTO_FREE char *buffer = NULL;
    struct group entry, *group = NULL;
    for (size_t size = 0; grow(&buffer, &size);)
        if (getgrnam_r(name, &entry, buffer, size, &group) != ERANGE)
            break;
    if (group)
        *out = group->gr_gid;
    return group != NULL;
}

bool stg_name_find(bool group, const char *name, uint32_t *out)
{
    return group ? find_group(name, out) : find_user(name, out);
}

int stg_name_parse_number(bool group, const char *text, uint32_t *out, struct stg_error *err)
{
    int64_t number = 0;
    if (stg_number_parse(text, 0, UINT32_MAX - 1, &number, err) < 0)
        return stg_fail(err, EINVAL, "give a name that the orchestrator's host knows, or a number",
                        "there is no %s '%s'", group ? "group" : "user", text);
    *out = (uint32_t)number;
    return 0;
}

char *stg_group_name(gid_t gid)
{
    STG_AUTO_FREE char *buffer = NULL;
    struct group entry, *group = NULL;
    for (size_t size = 0; grow(&buffer, &size);)
        if (getgrgid_r(gid, &entry, buffer, size, &group) != ERANGE)
            break;
    return group ? stg_copy(group->gr_name) : stg_format("%u", gid);
}

static void find_groups(struct stg_person *person, const struct passwd *account)
{
    int count = 16;
    for (int room = 0; room < count;) {
        room = count;
        person->gids = stg_resize(person->gids, room, sizeof *person->gids);
        getgrouplist(account->pw_name, account->pw_gid, person->gids, &count);
    }
    person->gid_count = count;
}

static char *describe(uid_t uid, struct stg_person *person)
{
    STG_AUTO_FREE char *buffer = NULL;
    struct passwd entry, *account = NULL;
    for (size_t size = 0; grow(&buffer, &size);)
        if (getpwuid_r(uid, &entry, buffer, size, &account) != ERANGE)
            break;
    if (account && person)
        find_groups(person, account);
    return account ? stg_copy(account->pw_name) : stg_format("%u", uid);
}

char *stg_user_name(uid_t uid)
{
    return describe(uid, NULL);
}

char *stg_user_describe(struct stg_person *person)
{
    return describe(person->uid, person);
}
