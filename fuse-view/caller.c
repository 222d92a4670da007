#include "caller.h"

#include "shardstage/system.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>

#define USUAL_GROUPS 128

void stg_caller_clear(struct stg_caller *caller)
{
    free(STG_TAKE(caller->groups));
}

static void load_groups(struct stg_caller *caller)
{
    int room = 0;
    int count = USUAL_GROUPS;
    while (count > room) {
        room = count;
        caller->groups = stg_resize(caller->groups, (size_t)room, sizeof *caller->groups);
        count = fuse_req_getgroups(caller->request, room, caller->groups);
    }
    caller->group_count = (size_t)STG_MAX(count, 0);
}

bool stg_caller_may_read(struct stg_caller *caller, const struct stg_known_dataset *dataset)
{
    const struct fuse_ctx *context = fuse_req_ctx(caller->request);
    if (stg_readers_admit(&dataset->readers, context->uid, &context->gid, 1))
        return true;
    if (dataset->readers.gids.count == 0)
        return false;
    if (!caller->groups)
        load_groups(caller);
    return stg_readers_admit(&dataset->readers, context->uid, caller->groups, caller->group_count);
}

bool stg_caller_is_dying(fuse_req_t request)
{
    static const char label[] = "\nSigPnd:";
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/status", (int)fuse_req_ctx(request)->pid);
    STG_AUTO_FREE char *status = NULL;
    struct stg_error ignored;
    size_t size;
    if (stg_read_file(path, 1 << 20, &status, &size, &ignored) < 0)
        return false;
    /* The kernel marks every thread of a process that a signal ends with a pending SIGKILL. */
    const char *line = strstr(status, label);
    return line && strtoull(line + strlen(label), NULL, 16) & (1ULL << (SIGKILL - 1));
}
