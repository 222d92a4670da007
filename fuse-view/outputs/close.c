/* close, fsync and the last release. */
#include "outputs/close.h"

#include "outputs/ask.h"
#include "outputs/content.h"
#include "outputs/file.h"
#include "outputs/publish.h"

#include <errno.h>
#include <string.h>

/* While some bytes are unpublished the lease is left to lapse instead, which tells the orchestrator
 * that they may yet turn up. So is that of a retired inode: the kernel is about to open the file
 * under another, which would lose its own lease to a release that came late. */
static void end_lease(struct stg_call *call)
{
    struct stg_file *file = call->file;
    uint64_t number = call->number;
    call->number = file->leave_request;
    bool published = call->local->write_fd < 0 || stg_publish_last(call) == 0;
    STG_HOLD(&call->outputs->lock);
    file->leased = false;
    file->commit.release = published && !call->inode->retired;
    if (file->commit.release)
        file->commit.request = call->number;
    else
        call->outputs->lease_left = true;
    call->number = number;
}

void stg_wind_down(struct stg_call *call)
{
    const struct stg_file *file = call->file;
    pthread_mutex_lock(&call->outputs->lock);
    bool ends = file->leased && file->writers == 0;
    bool closed = file->opens == 0 && file->home != STG_HOME_NONE;
    pthread_mutex_unlock(&call->outputs->lock);
    if (ends)
        end_lease(call);
    if (closed)
        stg_content_detach(call);
    if (ends)
        stg_commit(call, STG_ASK_BRIEF);
}

/* Under the lock. */
static void uncount(struct stg_call *call, bool writes)
{
    call->file->opens--;
    call->file->writers -= writes;
    if (writes)
        call->file->leave_request = call->number;
}

/* Returns whether anything is left to wind down. */
static bool remove_handle(struct stg_call *call)
{
    struct stg_outputs *outputs = call->outputs;
    STG_HOLD(&outputs->lock);
    struct stg_handle *handle = stg_ledger_find(outputs->ledger, STG_HANDLES, call->info.fh);
    if (!handle || !stg_file_hold_locked(call, false))
        return false;
    const struct stg_file *file = call->file;
    call->file->paging -= handle->pages;
    uncount(call, handle->writes);
    stg_ledger_remove(outputs->ledger, STG_HANDLES, handle);
    return file->opens == 0 || (file->leased && file->writers == 0);
}

static int serve_release(struct stg_call *call)
{
    STG_AUTO_TURN struct stg_call *turn = stg_turn_take(call);
    if (turn)
        stg_wind_down(call);
    return 0;
}

void stg_close_handle(struct stg_call *call)
{
    if (remove_handle(call))
        serve_release(call);
}

void stg_close_bare(struct stg_call *call, bool writes)
{
    pthread_mutex_lock(&call->outputs->lock);
    uncount(call, writes);
    pthread_mutex_unlock(&call->outputs->lock);
    serve_release(call);
}

/* The counts change at once, so that an open which follows the close finds the file closed. */
void stg_output_release(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
    struct stg_call *call = stg_call_new(request, id, info);
    if (!call)
        return;
    bool last = remove_handle(call);
    fuse_reply_err(request, 0);
    stg_call_answered(call);
    if (last)
        stg_call_submit(call, STG_DUTY_FILES, serve_release);
    else
        stg_call_end(call, 0);
}

static int publish_in_turn(struct stg_call *call, bool sync)
{
    STG_AUTO_TURN struct stg_call *turn = stg_turn_take(call);
    if (!turn)
        return -EIO;
    stg_wind_down(call);
    return stg_publish(call, sync);
}

/* The wait is outside the turn, so that the other writers' fsync goes on meanwhile. */
int stg_share(struct stg_call *call)
{
    int rc = publish_in_turn(call, false);
    return rc < 0 ? rc : stg_commit(call, 0);
}

int stg_sync(struct stg_call *call)
{
    int rc = publish_in_turn(call, true);
    if (rc == 0)
        stg_commit(call, STG_ASK_BRIEF);
    return rc;
}

/* Whether fsync owes a second copy of bytes that this host cannot send. */
static bool relies_on_others(const struct stg_call *call)
{
    const struct stg_file *file = call->file;
    STG_HOLD(&call->outputs->lock);
    return file->copies_wanted > 1 && !file->leased && (file->home != STG_HOME_NODE || file->draft);
}

/* What another host is writing gets no second copy until that host syncs or closes it. */
static bool is_beyond_waiting(const struct stg_call *call, const struct stg_attr *attr,
                              const json_t *reply)
{
    const json_t *place = json_object_get(reply, "place");
    const char *writer = stg_json_string(json_object_get(reply, "attr"), "writer");
    return attr->content.size == 0 || attr->nlink == 0 ||
           json_is_object(json_object_get(place, "object")) ||
           json_array_size(json_object_get(place, "nodes")) > 1 ||
           (*writer && strcmp(writer, call->outputs->config->name) != 0);
}

/* The file's last close has started that copy. */
static int await_second_copy(struct stg_call *call)
{
    for (int64_t until_ms = call->deadline_ms; relies_on_others(call);) {
        STG_AUTO_JSON json_t *reply = NULL;
        struct stg_attr attr;
        int rc = stg_ask_open(call, false, false, 0, &attr, &reply);
        if (rc == -ESTALE || (rc == 0 && is_beyond_waiting(call, &attr, reply)))
            return 0;
        if (rc < 0)
            return stg_call_eio(call);
        call->deadline_ms = until_ms;
        if (!stg_call_pause(call))
            return stg_fail(&call->err, EIO, "see `shardstage nodes`",
                            "a file that was opened to sync it has no second copy yet");
    }
    return stg_sync(call);
}

/* A child that merely inherited the descriptor closes it at exec or exit. That must not publish
 * half of its parent's file, nor wait for a daemon. */
static bool must_share(struct stg_call *call)
{
    pid_t process = stg_process_of(call->caller.pid);
    STG_HOLD(&call->outputs->lock);
    struct stg_handle *handle = stg_ledger_find(call->outputs->ledger, STG_HANDLES, call->info.fh);
    if (!handle || !handle->writes || !stg_file_hold_locked(call, false))
        return false;
    const struct stg_file *file = call->file;
    if (file->mapped)
        stg_authors_note_close(&handle->authors, process);
    return stg_authors_include(&handle->authors, process) &&
           (file->changed || file->mapped || file->commit.request || call->local->busy);
}

/* close returns before RELEASE is sent, so this is what other hosts rely on. */
void stg_output_flush(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
    struct stg_call *call = stg_call_new_or_grant(request, id, info);
    if (call && !must_share(call))
        stg_call_end(call, 0);
    else
        stg_call_submit(call, STG_DUTY_NAMES, stg_share);
}

void stg_output_fsync(fuse_req_t request, fuse_ino_t id, int data_only, struct fuse_file_info *info)
{
    (void)data_only;
    struct stg_call *call = stg_call_new_or_grant(request, id, info);
    if (call && !stg_file_hold(call, false))
        stg_call_end(call, -EBADF);
    else if (call && relies_on_others(call))
        stg_call_submit(call, STG_DUTY_NAMES, await_second_copy);
    else
        stg_call_submit(call, STG_DUTY_FILES, stg_sync);
}
