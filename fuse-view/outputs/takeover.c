/* Carrying on from the ledger of a worker that was killed, perhaps in the middle of a change.
 *
 * Handles are the truth, and all counts follow from them. What then lacks a handle is wound down
 * as after any close. A request that was cut short comes again, and finds nothing of its first
 * attempt but what the orchestrator remembers under its token. */
#include "outputs/file.h"
#include "outputs/inode.h"
#include "outputs/remote.h"
#include "supervisor/keep.h"

#include <linux/fuse.h>

#define EACH(type, item, kind)                                                                     \
    for (struct type * (item) = NULL; ((item) = stg_ledger_next(outputs->ledger, kind, item));)

static void drop_unlinked_files(struct stg_outputs *outputs)
{
    EACH (stg_file, file, STG_FILES) {
        const struct stg_inode *inode = stg_ledger_find(outputs->ledger, STG_INODES, file->inode);
        if (!inode || inode->file != file->record.id)
            stg_ledger_remove(outputs->ledger, STG_FILES, file);
    }
    EACH (stg_inode, inode, STG_INODES) {
        if (!stg_ledger_find(outputs->ledger, STG_FILES, inode->file))
            inode->file = 0;
        stg_inode_tidy(outputs, inode);
    }
}

/* The kernel knows nothing of a handle whose open was never answered. */
static void recount(struct stg_outputs *outputs)
{
    EACH (stg_file, file, STG_FILES) {
        file->opens = file->writers = file->paging = 0;
        outputs->file_count++;
    }
    EACH (stg_handle, handle, STG_HANDLES) {
        struct stg_file *file = stg_ledger_find(outputs->ledger, STG_FILES, handle->file);
        if (!handle->request || stg_flight_opcode(outputs->view->board, handle->request)) {
            stg_ledger_remove(outputs->ledger, STG_HANDLES, handle);
        } else if (file) {
            file->opens++;
            file->writers += handle->writes;
            file->paging += handle->pages;
        }
    }
}

static bool was_being_opened(struct stg_outputs *outputs, const struct stg_file *file)
{
    uint32_t opcode = stg_flight_opcode(outputs->view->board, stg_call_origin(file->leave_request));
    return file->writers == 0 && (opcode == FUSE_OPEN || opcode == FUSE_CREATE);
}

static void mend_writer(struct stg_outputs *outputs, struct stg_file *file, int fd)
{
    struct stat status;
    file->changed |= file->publishing;
    if (fstat(fd, &status) == 0 && (uint64_t)status.st_size != file->content.size) {
        uint64_t same_bytes = STG_MIN(file->content.size, (uint64_t)status.st_size);
        file->content.size = (uint64_t)status.st_size;
        stg_file_note_change(file, same_bytes, 0);
    }
    /* A write may have reached the file and not the ledger. */
    for (size_t i = 0; i < STG_COPIES_MAX; i++)
        file->copies[i].same_bytes = 0;
    if (file->draft && was_being_opened(outputs, file))
        file->changed = false; /* so the old content stays */
}

/* Takes the descriptor if it is wanted, and otherwise has the supervisor close its copy too. */
static int inherit(struct stg_board *board, uint32_t key, bool wanted)
{
    int fd = stg_keep_inherit(board, key);
    if (fd >= 0 && !wanted) {
        close(stg_take_fd(&fd));
        stg_keep_put(board, key, -1, true);
    }
    return fd;
}

static void reopen(struct stg_outputs *outputs, struct stg_file *file)
{
    struct stg_board *board = outputs->view->board;
    struct stg_local *local = stg_file_local(outputs, file);
    bool here = file->kept[false] && (file->home == STG_HOME_NODE || file->home == STG_HOME_SPOOL);
    *local = (struct stg_local){ .read_fd = inherit(board, stg_file_key(file, false), here) };
    bool written = file->kept[true] && local->read_fd >= 0 && file->leased;
    local->write_fd = inherit(board, stg_file_key(file, true), written);
    if (local->write_fd >= 0)
        mend_writer(outputs, file, local->write_fd);
    if (local->read_fd >= 0 || file->home == STG_HOME_NONE)
        return;
    file->home = STG_HOME_REMOTE; /* its first read asks where the content is */
    local->remote = stg_remote_new(outputs, &file->label, &file->content, NULL);
}

void stg_outputs_take_over(struct stg_outputs *outputs)
{
    STG_HOLD(&outputs->lock);
    stg_ledger_mend(outputs->ledger);
    drop_unlinked_files(outputs);
    recount(outputs);
    EACH (stg_file, file, STG_FILES)
        reopen(outputs, file);
}
