/* Opening and creating files. */
#include "outputs/open.h"

#include "channel.h"
#include "outputs/ask.h"
#include "outputs/changes.h"
#include "outputs/close.h"
#include "outputs/content.h"
#include "outputs/file.h"
#include "outputs/inode.h"
#include "outputs/publish.h"
#include "outputs/room.h"
#include "passthrough.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#define READER_ATTEMPTS 3

/* Finishes what earlier handles left undone, since the orchestrator's answer depends on it. */
static int catch_up(struct stg_call *call)
{
    stg_wind_down(call);
    return call->file->leased ? 0 : stg_commit(call, 0);
}

/* Records an answer to `open`. If it differs from the lookup's, so does what the kernel has. */
static void hear(struct stg_call *call, const struct stg_attr *attr)
{
    pthread_mutex_lock(&call->outputs->lock);
    bool news = !stg_content_equal(&call->inode->attr.content, &attr->content);
    pthread_mutex_unlock(&call->outputs->lock);
    stg_inode_hear(call, call->inode, attr);
    if (news)
        fuse_lowlevel_notify_inval_inode(call->outputs->view->session, call->inode->record.id, -1,
                                         0);
}

/* Those who open a file that is open rely on their lookup to have checked its content. One that
 * came while the first open was under way could not. */
static bool was_overtaken(const struct stg_call *call)
{
    STG_HOLD(&call->outputs->lock);
    return !stg_content_equal(&call->inode->attr.content, &call->file->content);
}

static int attach_reader(struct stg_call *call)
{
    for (int attempt = 1;; attempt++) {
        STG_AUTO_JSON json_t *reply = NULL;
        struct stg_attr attr;
        int rc = stg_ask_open(call, false, false, 0, &attr, &reply);
        if (rc < 0)
            return rc;
        hear(call, &attr);
        rc = stg_content_attach_reader(call, &attr, reply);
        if (rc < 0 || attempt == READER_ATTEMPTS || !was_overtaken(call))
            return rc;
        stg_content_detach(call);
    }
}

static void count(struct stg_call *call, bool writes)
{
    STG_HOLD(&call->outputs->lock);
    call->file->opens++;
    call->file->writers += writes;
}

/* Needs no turn, so it does not wait for someone's fsync. */
static bool join_readers(struct stg_call *call)
{
    STG_HOLD(&call->outputs->lock);
    bool joins = call->file->opens > 0;
    call->file->opens += joins;
    return joins;
}

static int open_reader(struct stg_call *call)
{
    int rc = stg_call_check_access(call, false);
    if (rc < 0 || !stg_file_hold(call, true))
        return rc < 0 ? rc : -ENFILE;
    if (join_readers(call))
        return 0;
    STG_AUTO_TURN struct stg_call *turn = stg_turn_take(call);
    if (!turn)
        return -EIO;
    if ((rc = catch_up(call)) == 0 && call->file->home == STG_HOME_NONE)
        rc = attach_reader(call);
    if (rc == 0)
        count(call, false);
    return rc;
}

/* From here to the end of the turn, no lookup retires the inode. */
static int claim(struct stg_call *call)
{
    STG_HOLD(&call->outputs->lock);
    call->local->claiming = !call->inode->retired;
    return call->local->claiming ? 0 : -ESTALE;
}

static int take_lease(struct stg_call *call, uint64_t size)
{
    STG_AUTO_JSON json_t *reply = NULL;
    struct stg_attr attr;
    int rc = claim(call);
    if (rc < 0 || (rc = stg_ask_open(call, true, size == 0, 0, &attr, &reply)) < 0)
        return rc;
    hear(call, &attr);
    return stg_content_attach_writer(call, &attr, reply, size);
}

/* Ends an attempt to become a writer, and gives the lease back if it was in vain. */
static int conclude(struct stg_call *call, int rc)
{
    const struct stg_error cause = call->err;
    if (rc == 0)
        count(call, true);
    else
        stg_wind_down(call);
    call->err = cause;
    return rc;
}

int stg_open_writer(struct stg_call *call, uint64_t size)
{
    int rc = stg_call_check_access(call, true);
    if (rc < 0 || !stg_file_hold(call, true))
        return rc < 0 ? rc : -ENFILE;
    STG_AUTO_TURN struct stg_call *turn = stg_turn_take(call);
    if (!turn)
        return -EIO;
    if ((rc = catch_up(call)) == 0 && !call->file->leased)
        rc = take_lease(call, size);
    if (rc == 0 && size != STG_KEEP_SIZE)
        rc = stg_room_resize(call, size);
    return conclude(call, rc);
}

static bool writes(const struct stg_call *call)
{
    return (call->info.flags & O_ACCMODE) != O_RDONLY || call->info.flags & O_TRUNC;
}

static uint64_t size_at_open(const struct stg_call *call)
{
    return call->info.flags & O_TRUNC ? 0 : STG_KEEP_SIZE;
}

/* Writes bypass the page cache where they can, which saves a copy: with a backing file, since
 * mappings use that, and for a lone handle that cannot be mapped. */
static int add_handle(struct stg_call *call, int32_t *backing_id)
{
    struct stg_file *file = call->file;
    struct fuse_file_info *info = &call->info;
    STG_HOLD(&call->outputs->lock);
    struct stg_handle *handle = stg_ledger_add(call->outputs->ledger, STG_HANDLES);
    if (!handle)
        return -ENFILE;
    bool lone = (info->flags & O_ACCMODE) == O_WRONLY && file->opens == 1;
    handle->request = call->flight;
    handle->file = file->record.id;
    handle->writes = writes(call);
    if (handle->writes)
        stg_authors_add(&handle->authors, call->caller.pid);
    handle->pages = !file->backing_id && !lone;
    file->paging += handle->pages;
    if (file->backing_id && (info->flags & O_ACCMODE) == O_RDWR) {
        file->mapped = true;
        file->changed |= file->draft; /* a mapping can outlive the handle, so it must be kept */
    }
    info->fh = handle->record.id;
    info->direct_io = handle->writes && !handle->pages;
    info->noflush = !handle->writes;
    info->keep_cache =
        handle->pages && !file->leased && stg_content_equal(&call->inode->paged, &file->content);
    if (handle->pages && !file->leased)
        call->inode->paged = file->content;
    *backing_id = file->backing_id;
    return 0;
}

static int reply_opened(struct stg_call *call, bool created)
{
    int32_t backing_id = 0;
    int rc = add_handle(call, &backing_id);
    if (rc < 0) {
        stg_close_bare(call, writes(call));
        return rc;
    }
    const struct fuse_entry_param entry =
        created ? stg_inode_describe(call->outputs, call->inode) : (struct fuse_entry_param){ 0 };
    stg_passthrough_use(&call->info, backing_id);
    rc = created ? fuse_reply_create(call->request, &entry, &call->info)
                 : fuse_reply_open(call->request, &call->info);
    stg_call_answered(call);
    if (rc < 0)
        stg_close_handle(call);
    return rc < 0 ? rc : STG_ANSWERED;
}

static int serve_open(struct stg_call *call)
{
    int rc = writes(call) ? stg_open_writer(call, size_at_open(call)) : open_reader(call);
    return rc < 0 ? rc : reply_opened(call, false);
}

void stg_output_open(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
    stg_call_submit(stg_call_new(request, id, info), STG_DUTY_NAMES, serve_open);
}

static int write_first(struct stg_call *call, const struct stg_attr *attr, const json_t *reply)
{
    /* The reply may be the first attempt's, whose lease and draft are spent. Another host may have
     * written the file since. */
    if (call->resent)
        return stg_open_writer(call, size_at_open(call));
    if (!stg_file_hold(call, true))
        return -ENFILE;
    STG_AUTO_TURN struct stg_call *turn = stg_turn_take(call);
    if (!turn)
        return -EIO;
    int rc = stg_content_attach_writer(call, attr, reply, 0);
    return conclude(call, rc < 0 ? rc : stg_room_resize(call, 0));
}

/* Turns the call from the folder to a new file, of which it is a writer with one lookup counted. */
static int create_file(struct stg_call *call)
{
    STG_AUTO_JSON json_t *reply = NULL;
    struct stg_attr attr;
    int rc = stg_file_check_room(call);
    if (rc < 0 || (rc = stg_change_create(call, "file", &attr, &reply)) < 0)
        return rc;
    struct stg_inode *folder = call->inode;
    struct stg_inode *inode = stg_inode_look_up(call, &attr);
    if (!inode)
        return -ENFILE;
    call->inode = inode;
    call->ino = attr.ino;
    if ((rc = write_first(call, &attr, reply)) < 0) {
        stg_file_let_go(call);
        stg_inode_forget(call->outputs, inode->record.id, 1);
        call->inode = folder;
    }
    return rc;
}

/* The catalog has no file without a name, so one is made and removed. It could never be linked,
 * and programs that mean to must learn that now, while they can still fall back. */
static int create_nameless(struct stg_call *call)
{
    if (!(call->info.flags & O_EXCL))
        return -EOPNOTSUPP;
    uint64_t folder = call->ino;
    free(call->name);
    call->name =
        stg_format(".tmp%016" PRIx64, stg_ledger_identity(call->outputs->ledger) + call->flight);
    int rc = create_file(call);
    if (rc == 0 && stg_change_remove(call, folder, false) == 0) {
        STG_HOLD(&call->outputs->lock);
        call->inode->attr.nlink = 0;
    }
    return rc;
}

static int serve_create(struct stg_call *call)
{
    int rc = strcmp(call->name, STG_TMPFILE_NAME) == 0 ? create_nameless(call) : create_file(call);
    /* Another host was first. The kernel now looks the file up, and checks its mode. */
    if (rc == -EEXIST && !(call->info.flags & O_EXCL))
        return -ESTALE;
    if (rc < 0)
        return rc;
    if (!writes(call)) {
        count(call, false);
        stg_close_bare(call, true);
    }
    if ((rc = reply_opened(call, true)) < 0)
        stg_inode_forget(call->outputs, call->inode->record.id, 1);
    return rc;
}

static void submit_create(struct stg_call *call, const char *name, mode_t mode, stg_serve *serve)
{
    if (!call)
        return;
    call->name = stg_copy(name);
    call->mode = mode;
    stg_call_submit(call, STG_DUTY_NAMES, serve);
}

void stg_output_create(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode,
                       struct fuse_file_info *info)
{
    submit_create(stg_call_new(request, parent, info), name, mode, serve_create);
}

/* A store has nothing like a pipe, a socket or a device. */
static int serve_mknod(struct stg_call *call)
{
    int rc = S_ISREG(call->mode) ? create_file(call) : -EPERM;
    if (rc < 0)
        return rc;
    stg_close_bare(call, true);
    const struct fuse_entry_param entry = stg_inode_describe(call->outputs, call->inode);
    if (fuse_reply_entry(call->request, &entry) < 0)
        stg_inode_forget(call->outputs, entry.ino, 1);
    return stg_call_answered(call);
}

void stg_output_mknod(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode,
                      dev_t device)
{
    (void)device;
    submit_create(stg_call_new(request, parent, NULL), name, mode, serve_mknod);
}
