#include "outputs/file.h"

#include "outputs/inode.h"
#include "shardstage/system.h"
#include "supervisor/keep.h"

#include <errno.h>
#include <sys/resource.h>

#define TURN_POLL_MS 100
#define SPARE_DESCRIPTORS 1024U

struct stg_local *stg_file_local(struct stg_outputs *outputs, const struct stg_file *file)
{
    return &outputs->locals[stg_ledger_index(file->record.id)];
}

_Static_assert(STG_KEEP_FILES + 2 * STG_FILES_MAX <= STG_KEPT_MAX, "every file needs two keys");

uint32_t stg_file_key(const struct stg_file *file, bool writable)
{
    return STG_KEEP_FILES + 2 * stg_ledger_index(file->record.id) + writable;
}

/* The node must not see a writer once it has been told that the last is gone, hence the wait. */
void stg_file_keep(const struct stg_call *call, bool writable, int fd)
{
    bool sent = stg_keep_put(call->outputs->view->board, stg_file_key(call->file, writable), fd,
                             writable && fd < 0);
    STG_HOLD(&call->outputs->lock);
    call->file->kept[writable] = sent && fd >= 0;
}

/* A file takes two descriptors here and two in the supervisor. With none to spare, no file could
 * be closed and no worker started. */
static int check_room(struct stg_call *call)
{
    struct rlimit limit = { .rlim_cur = RLIM_INFINITY };
    getrlimit(RLIMIT_NOFILE, &limit);
    rlim_t usable = limit.rlim_cur - STG_MIN(limit.rlim_cur / 2, SPARE_DESCRIPTORS);
    size_t most = STG_MIN(usable / 2, STG_FILES_MAX - 1);
    if (call->outputs->file_count < most)
        return 0;
    return stg_fail(&call->err, ENFILE, "close some, or raise the view's LimitNOFILE",
                    "this host has %zu files open, which is its limit", most);
}

int stg_file_check_room(struct stg_call *call)
{
    STG_HOLD(&call->outputs->lock);
    return check_room(call);
}

bool stg_file_hold_locked(struct stg_call *call, bool add)
{
    struct stg_outputs *outputs = call->outputs;
    if (call->file)
        return true;
    struct stg_file *file = stg_ledger_find(outputs->ledger, STG_FILES, call->inode->file);
    if (!file && add && check_room(call) == 0 &&
        (file = stg_ledger_add(outputs->ledger, STG_FILES))) {
        outputs->file_count++;
        file->inode = call->inode->record.id;
        call->inode->file = file->record.id;
        *stg_file_local(outputs, file) = (struct stg_local){ .read_fd = -1, .write_fd = -1 };
    }
    if (!file)
        return false;
    call->file = file;
    call->local = stg_file_local(outputs, file);
    call->local->users++;
    return true;
}

bool stg_file_hold(struct stg_call *call, bool add)
{
    STG_HOLD(&call->outputs->lock);
    return stg_file_hold_locked(call, add);
}

void stg_file_let_go(struct stg_call *call)
{
    struct stg_file *file = STG_TAKE(call->file);
    if (!file)
        return;
    STG_HOLD(&call->outputs->lock);
    if (--call->local->users > 0 || file->home != STG_HOME_NONE || file->leased ||
        file->commit.request)
        return;
    stg_ledger_remove(call->outputs->ledger, STG_FILES, file);
    call->outputs->file_count--;
    call->inode->file = 0;
    stg_inode_tidy(call->outputs, call->inode);
}

static bool try_turn(struct stg_call *call)
{
    struct stg_outputs *outputs = call->outputs;
    int64_t until_ms = stg_now_ms() + TURN_POLL_MS;
    STG_HOLD(&outputs->lock);
    while (call->local->busy) {
        if (!stg_wait_until(&outputs->turn_ended, &outputs->lock, until_ms))
            return false;
    }
    call->local->busy = true;
    return true;
}

/* It needs no deadline of its own, since every wait within a turn has one. */
struct stg_call *stg_turn_take(struct stg_call *call)
{
    while (!try_turn(call)) {
        if (stg_call_abandoned(call))
            return NULL;
    }
    return call;
}

void stg_turn_end(struct stg_call *call)
{
    STG_HOLD(&call->outputs->lock);
    call->local->busy = call->local->claiming = false;
    pthread_cond_broadcast(&call->outputs->turn_ended);
}

int64_t stg_wall_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return stg_time_to_ns(now);
}

void stg_file_set_mtime(struct stg_file *file, int64_t mtime_ns)
{
    file->mtime_ns = mtime_ns;
    file->stamped_ns = stg_wall_ns();
}

struct stg_handle *stg_file_handle_for_change(struct stg_call *call)
{
    struct stg_handle *handle = stg_ledger_find(call->outputs->ledger, STG_HANDLES, call->info.fh);
    if (!handle || !handle->writes || !stg_file_hold_locked(call, false))
        return NULL;
    stg_authors_add(&handle->authors, call->caller.pid);
    return handle;
}

bool stg_file_may_change(struct stg_call *call)
{
    STG_HOLD(&call->outputs->lock);
    return stg_file_handle_for_change(call) != NULL;
}

void stg_file_note_change(struct stg_file *file, uint64_t offset, uint64_t end)
{
    file->changed = true;
    file->content.size = STG_MAX(file->content.size, end);
    file->mtime_ns = file->stamped_ns = stg_wall_ns();
    for (size_t i = 0; i < STG_COPIES_MAX; i++)
        file->copies[i].same_bytes = STG_MIN(file->copies[i].same_bytes, offset);
}

bool stg_same_file(int fd, int other_fd)
{
    struct stat a;
    struct stat b;
    return fstat(fd, &a) == 0 && fstat(other_fd, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}
