/* truncate, chmod, chown and utimensat. The kernel has checked who may. */
#include "outputs/ask.h"
#include "outputs/close.h"
#include "outputs/file.h"
#include "outputs/inode.h"
#include "outputs/open.h"
#include "outputs/room.h"

#include <errno.h>

#define SETS_MTIME (FUSE_SET_ATTR_MTIME | FUSE_SET_ATTR_MTIME_NOW)
#define SETS_ATIME (FUSE_SET_ATTR_ATIME | FUSE_SET_ATTR_ATIME_NOW)
#define IN_CATALOG                                                                                 \
    (FUSE_SET_ATTR_MODE | FUSE_SET_ATTR_UID | FUSE_SET_ATTR_GID | SETS_ATIME | SETS_MTIME)

static int truncate_by_path(struct stg_call *call)
{
    int rc = stg_open_writer(call, (uint64_t)call->values.st_size);
    if (rc < 0)
        return rc;
    rc = stg_share(call);
    call->number = ~call->number; /* the release is a second commit, and needs its own token */
    stg_close_bare(call, true);
    call->number = ~call->number;
    return rc;
}

static int resize(struct stg_call *call)
{
    if (!call->info.fh)
        return truncate_by_path(call);
    return stg_file_may_change(call) ? stg_room_resize(call, (uint64_t)call->values.st_size)
                                     : -EBADF;
}

static struct stg_attr changed_attr(const struct stg_call *call)
{
    const struct stat *values = &call->values;
    uint32_t which = call->flags;
    int64_t now_ns = stg_wall_ns();
    STG_HOLD(&call->outputs->lock);
    struct stg_attr attr = call->inode->attr;
    if (which & FUSE_SET_ATTR_MODE)
        attr.mode = (attr.mode & S_IFMT) | (values->st_mode & ALLPERMS);
    if (which & FUSE_SET_ATTR_UID)
        attr.uid = values->st_uid;
    if (which & FUSE_SET_ATTR_GID)
        attr.gid = values->st_gid;
    if (which & SETS_ATIME)
        attr.atime_ns = which & FUSE_SET_ATTR_ATIME_NOW ? now_ns : stg_time_to_ns(values->st_atim);
    if (which & SETS_MTIME)
        attr.mtime_ns = which & FUSE_SET_ATTR_MTIME_NOW ? now_ns : stg_time_to_ns(values->st_mtim);
    return attr;
}

static json_t *body_of(const struct stg_attr *attr, uint32_t which)
{
    const struct {
        uint32_t bits;
        const char *name;
        json_int_t value;
    } fields[] = {
        { FUSE_SET_ATTR_MODE, "mode", attr->mode & ALLPERMS },
        { FUSE_SET_ATTR_UID, "owner", attr->uid },
        { FUSE_SET_ATTR_GID, "gid", attr->gid },
        { SETS_ATIME, "atime_ns", attr->atime_ns },
        { SETS_MTIME, "mtime_ns", attr->mtime_ns },
    };
    json_t *body = json_pack("{s:I}", "ino", (json_int_t)attr->ino);
    for (size_t i = 0; i < STG_COUNT(fields); i++) {
        if (which & fields[i].bits)
            json_object_set_new(body, fields[i].name, json_integer(fields[i].value));
    }
    return body;
}

/* Commits carry the time too. The turn waits out one that is on its way with the old time. */
static int tell_open_file(struct stg_call *call, const struct stg_attr *attr)
{
    if (!stg_file_hold(call, false))
        return 0;
    STG_AUTO_TURN struct stg_call *turn = stg_turn_take(call);
    if (!turn)
        return -EIO;
    STG_HOLD(&call->outputs->lock);
    call->file->label.mode = attr->mode & ALLPERMS;
    call->file->label.uid = attr->uid;
    call->file->label.gid = attr->gid;
    if (call->flags & SETS_MTIME)
        stg_file_set_mtime(call->file, attr->mtime_ns);
    return 0;
}

static int change_in_catalog(struct stg_call *call)
{
    struct stg_attr wanted = changed_attr(call);
    struct stg_attr attr;
    int rc = stg_call_check_access(call, true);
    if (rc < 0 || (rc = tell_open_file(call, &wanted)) < 0)
        return rc;
    rc = stg_ask_attr(call, "setattr", body_of(&wanted, call->flags), STG_ASK_CHANGE, &attr, NULL);
    if (rc == -ESTALE && call->file) { /* it is open, and the catalog no longer has it */
        stg_inode_hear(call, call->inode, &wanted);
        STG_HOLD(&call->outputs->lock);
        stg_inode_hear_gone(call->outputs, call->inode);
        return 0;
    }
    if (rc == 0)
        stg_inode_hear(call, call->inode, &attr);
    return rc;
}

static int serve_setattr(struct stg_call *call)
{
    int rc = call->flags & FUSE_SET_ATTR_SIZE ? resize(call) : 0;
    if (rc == 0 && call->flags & IN_CATALOG)
        rc = change_in_catalog(call);
    return rc < 0 ? rc : stg_reply_attr(call);
}

void stg_output_setattr(fuse_req_t request, fuse_ino_t id, struct stat *values, int which,
                        struct fuse_file_info *info)
{
    struct stg_call *call = stg_call_new(request, id, info);
    if (!call)
        return;
    /* A change of size sets the time by itself, and so ftruncate needs no orchestrator. */
    if (which & FUSE_SET_ATTR_SIZE)
        which &= ~SETS_MTIME;
    call->values = *values;
    call->flags = (uint32_t)which;
    stg_call_submit(call, info && !(which & IN_CATALOG) ? STG_DUTY_ROOM : STG_DUTY_NAMES,
                    serve_setattr);
}
