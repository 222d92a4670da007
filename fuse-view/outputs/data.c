/* Reading and writing. What needs only this host's disk is done on the thread that received it. */
#include "outputs/close.h"
#include "outputs/file.h"
#include "outputs/remote.h"
#include "outputs/room.h"
#include "shardstage/system.h"
#include "shardstage/text.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>

/* The drive starts on a file while it is still being written, which leaves fsync little to do. */
#define WRITEBACK_BYTES (8 * STG_MIB)

static int reply_read(struct stg_call *call, const void *buffer, ssize_t got)
{
    if (got < 0)
        return (int)got;
    fuse_reply_buf(call->request, buffer, (size_t)got);
    return stg_call_answered(call);
}

static int serve_read(struct stg_call *call)
{
    pthread_mutex_lock(&call->outputs->lock);
    const struct stg_content content = call->file->content;
    struct stg_remote *remote = call->local->remote;
    int fd = call->local->read_fd;
    pthread_mutex_unlock(&call->outputs->lock);
    STG_AUTO_FREE uint8_t *buffer = stg_resize(NULL, call->size + 1, 1);
    return reply_read(
        call, buffer,
        fd >= 0 ? stg_pread_all(fd, buffer, call->size, call->offset)
                : stg_remote_read(remote, call, &content, buffer, call->size, call->offset));
}

static bool is_here(struct stg_call *call)
{
    STG_HOLD(&call->outputs->lock);
    return call->local->read_fd >= 0;
}

/* NULL if the request has been answered. */
static struct stg_call *new_transfer(fuse_req_t request, fuse_ino_t id, uint64_t size, off_t offset,
                                     const struct fuse_file_info *info)
{
    struct stg_call *call = stg_call_new(request, id, info);
    if (call && !stg_file_hold(call, false)) {
        stg_call_end(STG_TAKE(call), -EBADF);
    } else if (call) {
        call->size = size;
        call->offset = (uint64_t)offset;
    }
    return call;
}

void stg_output_read(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
                     struct fuse_file_info *info)
{
    struct stg_call *call = new_transfer(request, id, size, offset, info);
    if (call && is_here(call))
        stg_call_end(call, serve_read(call));
    else
        stg_call_submit(call, STG_DUTY_READS, serve_read);
}

/* It may outlast the handles, so it takes a descriptor of its own. */
static int serve_writeback(struct stg_call *call)
{
    pthread_mutex_lock(&call->outputs->lock);
    STG_AUTO_CLOSE int fd = fcntl(call->local->read_fd, F_DUPFD_CLOEXEC, 0);
    pthread_mutex_unlock(&call->outputs->lock);
    if (fd >= 0)
        sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    STG_HOLD(&call->outputs->lock);
    call->local->writing_back = false;
    return 0;
}

/* Returns the call that starts writeback, if it is time for one. */
static struct stg_call *note_write(struct stg_call *call, uint64_t end)
{
    struct stg_local *local = call->local;
    STG_HOLD(&call->outputs->lock);
    stg_file_note_change(call->file, call->offset, end);
    local->fresh_bytes += call->size;
    if (local->fresh_bytes < WRITEBACK_BYTES || local->writing_back ||
        call->file->home != STG_HOME_NODE)
        return NULL;
    local->fresh_bytes = 0;
    local->writing_back = true;
    struct stg_call *writeback = stg_call_new_background(call->outputs, call->output, call->ino);
    writeback->inode = call->inode;
    stg_file_hold_locked(writeback, false);
    return writeback;
}

static int store(struct stg_call *call, const char *data)
{
    int rc = stg_pwrite_all(call->local->write_fd, data, call->size, call->offset);
    struct stat status = { .st_size = (off_t)(call->offset + call->size) };
    if (rc < 0 && fstat(call->local->write_fd, &status) < 0)
        return rc;
    stg_call_submit(note_write(call, (uint64_t)status.st_size), STG_DUTY_CHORES, serve_writeback);
    return rc;
}

/* Past the page cache, the kernel neither syncs for O_SYNC nor keeps other handles' pages right. */
enum { NEEDS_SYNC = 1, NEEDS_INVALIDATION = 2 };

/* Asked after the bytes are stored, since a reader may have come in the meantime. */
static unsigned needs_of(struct stg_call *call)
{
    STG_HOLD(&call->outputs->lock);
    if (stg_file_handle_for_change(call)->pages)
        return 0;
    return (call->info.flags & O_DSYNC ? NEEDS_SYNC : 0) |
           (call->file->paging > 0 ? NEEDS_INVALIDATION : 0);
}

static int finish_write(struct stg_call *call)
{
    if (call->flags & NEEDS_INVALIDATION)
        fuse_lowlevel_notify_inval_inode(call->outputs->view->session, call->inode->record.id,
                                         (off_t)call->offset, (off_t)call->size);
    int rc = call->flags & NEEDS_SYNC ? stg_sync(call) : 0;
    if (rc < 0)
        return rc;
    fuse_reply_write(call->request, call->size);
    return stg_call_answered(call);
}

static int serve_write(struct stg_call *call)
{
    int rc = stg_room_make(call, call->offset + call->size);
    if (rc < 0 || (rc = store(call, call->data)) < 0)
        return rc;
    call->flags = needs_of(call);
    return finish_write(call);
}

/* The kernel appends at the size that it last heard of, which another host may have passed between
 * the lookup and the open. With O_DIRECT the pieces of a write come in any order. */
static void place_append(struct stg_call *call)
{
    struct stg_file *file = call->file;
    if (call->info.writepage || (call->info.flags & (O_APPEND | O_DIRECT)) != O_APPEND)
        return;
    if (file->append_request != call->flight)
        file->append_offset = file->content.size;
    atomic_signal_fence(memory_order_seq_cst); /* a kill may come between the two */
    file->append_request = call->flight;
    call->offset = file->append_offset;
}

/* EAGAIN if the write must ask for room first. */
static int admit_write(struct stg_call *call)
{
    STG_HOLD(&call->outputs->lock);
    if (!stg_file_handle_for_change(call))
        return -EBADF;
    place_append(call);
    return stg_room_suffices(call->file, call->offset + call->size) ? 0 : -EAGAIN;
}

void stg_output_write(fuse_req_t request, fuse_ino_t id, const char *data, size_t size,
                      off_t offset, struct fuse_file_info *info)
{
    struct stg_call *call = new_transfer(request, id, size, offset, info);
    if (!call)
        return;
    int rc = admit_write(call);
    if (rc == -EAGAIN) {
        call->data = memcpy(stg_resize(NULL, size + 1, 1), data, size);
        stg_call_submit(call, STG_DUTY_ROOM, serve_write);
    } else if (rc < 0 || (rc = store(call, data)) < 0) {
        stg_call_end(call, rc);
    } else if ((call->flags = needs_of(call))) {
        stg_call_submit(call, STG_DUTY_FILES, finish_write);
    } else {
        stg_call_end(call, finish_write(call));
    }
}

/* Blocks past the end would be counted nowhere, so for those it only asks for the room. */
static int serve_fallocate(struct stg_call *call)
{
    int mode = (int)call->mode;
    if (mode & ~(FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE))
        return -EOPNOTSUPP;
    if (!stg_file_may_change(call))
        return -EBADF;
    uint64_t end = call->offset + call->size;
    int rc = mode & FALLOC_FL_PUNCH_HOLE ? 0 : stg_room_make(call, end);
    if (rc < 0 || mode == FALLOC_FL_KEEP_SIZE)
        return rc;
    if (fallocate(call->local->write_fd, mode, (off_t)call->offset, (off_t)call->size) < 0)
        return -errno;
    STG_HOLD(&call->outputs->lock);
    stg_file_note_change(call->file, call->offset, mode & FALLOC_FL_KEEP_SIZE ? 0 : end);
    return 0;
}

void stg_output_fallocate(fuse_req_t request, fuse_ino_t id, int mode, off_t offset, off_t length,
                          struct fuse_file_info *info)
{
    struct stg_call *call = new_transfer(request, id, (uint64_t)length, offset, info);
    if (call)
        call->mode = (uint32_t)mode;
    stg_call_submit(call, STG_DUTY_ROOM, serve_fallocate);
}
