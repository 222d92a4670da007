/* Opening blobs to read them, or to send them elsewhere. */
#include "outputs/state.h"

#include <inttypes.h>

int stg_blob_open_to_read(struct stg_vault *vault, const struct stg_id *id, uint64_t generation,
                          struct stg_blob_state *out, struct stg_error *err)
{
    struct stg_blob *blob;
    if (stg_blob_require(vault, id, generation, &blob, err) < 0)
        return -err->code;
    STG_AUTO_CLOSE int fd = stg_blob_open(vault, blob, O_RDONLY, err);
    if (fd < 0)
        return fd;
    stg_blob_touch(blob);
    *out = stg_blob_state(blob);
    uint64_t size = 0;
    int64_t mtime_ns = 0;
    int rc = stg_blob_measure(fd, &size, &mtime_ns);
    if (rc < 0)
        return stg_drive_blame(blob->depot->drive, -rc, "examine an output's file", err);
    if (blob->record.writing) {
        out->size = size;
        out->mtime_ns = mtime_ns;
    } else if (size != out->size && !(blob->growing && size > out->size)) {
        bool clean = blob->record.clean;
        if (clean)
            stg_blob_delete(vault, blob, err);
        return stg_fail(err, clean ? ENOENT : EIO, NULL,
                        "the file of blob %s was changed from outside: it has %" PRIu64
                        " bytes, not %" PRIu64,
                        stg_id_text(id).text, size, out->size);
    }
    return stg_take_fd(&fd);
}

int stg_vault_open_read(struct stg_vault *vault, const struct stg_id *id, uint64_t generation,
                        struct stg_blob_state *out, struct stg_error *err)
{
    STG_LOCKED(&vault->lock);
    return stg_blob_open_to_read(vault, id, generation, out, err);
}

uint64_t stg_vault_size(struct stg_vault *vault, const struct stg_id *id)
{
    STG_LOCKED(&vault->lock);
    const struct stg_blob *blob = stg_blob_find(vault, id);
    return blob ? blob->record.size : 0;
}

static int moved_on(const struct stg_id *id, struct stg_error *err)
{
    return stg_fail(err, EAGAIN, NULL, "blob %s has changed, or is being written",
                    stg_id_text(id).text);
}

int stg_vault_snapshot(struct stg_vault *vault, const struct stg_id *id, uint64_t generation,
                       struct stg_snapshot *out, struct stg_error *err)
{
    STG_LOCKED(&vault->lock);
    struct stg_blob_state state = { 0 };
    STG_AUTO_CLOSE int fd = stg_blob_open_to_read(vault, id, 0, &state, err);
    if (fd < 0)
        return fd;
    struct stg_blob *blob = stg_blob_find(vault, id);
    struct stg_depot *depot = blob->depot;
    if (state.generation != generation || blob->record.writing)
        return moved_on(id, err);
    out->record = blob->record;
    if (stg_depot_check(depot, stg_journal_label(depot->journal, id, &out->label, err), err) < 0)
        return -err->code;
    /* Or a power cut could leave a torn file here, with a later generation than the good copy. */
    if (!state.synced && stg_blob_sync(vault, blob, fd, err) < 0)
        return -err->code;
    return stg_take_fd(&fd);
}

bool stg_vault_unchanged(struct stg_vault *vault, const struct stg_snapshot *snapshot, int fd)
{
    STG_LOCKED(&vault->lock);
    const struct stg_blob_record *then = &snapshot->record;
    const struct stg_blob *blob = stg_blob_find(vault, &then->id);
    if (!blob || blob->record.generation != then->generation || blob->record.writing)
        return false;
    uint64_t size = 0;
    int64_t mtime_ns = 0;
    if (stg_blob_measure(fd, &size, &mtime_ns) < 0)
        return false;
    return blob->growing || (size == then->size && mtime_ns == then->mtime_ns &&
                             stg_blob_writers(fd) != STG_USERS_SOME);
}
