#include "outputs/room.h"

#include "outputs/ask.h"
#include "outputs/file.h"
#include "shardstage/text.h"

#include <errno.h>

/* What a file may grow by, each time, while the orchestrator cannot be asked about its quota. */
#define UNASKED_BYTES (64 * STG_MIB)

bool stg_room_suffices(const struct stg_file *file, uint64_t size)
{
    return size <= file->content.size ||
           size <= STG_MIN(STG_MIN(file->granted_bytes, file->allowed_bytes), STG_OBJECT_MAX);
}

uint64_t stg_room_allowance(const json_t *reply)
{
    const json_t *bytes = json_object_get(reply, "allowance_bytes");
    return json_is_integer(bytes) ? (uint64_t)json_integer_value(bytes) : UINT64_MAX;
}

int stg_room_grant(struct stg_call *call, const struct stg_id *blob, uint64_t size,
                   uint64_t *granted_bytes)
{
    struct stg_blob_state state = { 0 };
    int rc = 0;
    for (struct stg_line line = stg_line_home(call, true); stg_line_next(&line, &rc);)
        rc = stg_blob_grant(line.link, blob, size, &state, &call->err);
    if (rc < 0)
        return rc == -ENOSPC ? rc : stg_call_eio(call);
    *granted_bytes = state.granted_bytes;
    return 0;
}

static int allow(struct stg_call *call, uint64_t size, uint64_t *allowed_bytes)
{
    STG_AUTO_JSON json_t *reply = NULL;
    json_t *body = json_pack("{s:I,s:I}", "ino", (json_int_t)call->ino, "size", (json_int_t)size);
    int rc = stg_ask(call, "allow", body, STG_ASK_CHANGE | STG_ASK_BRIEF, &reply);
    if (rc == -EDQUOT)
        return rc;
    *allowed_bytes = rc == 0 ? stg_room_allowance(reply) : size + UNASKED_BYTES;
    return 0;
}

int stg_room_make(struct stg_call *call, uint64_t size)
{
    struct stg_file *file = call->file;
    pthread_mutex_lock(&call->outputs->lock);
    bool suffices = stg_room_suffices(file, size);
    uint64_t granted_bytes = file->granted_bytes;
    uint64_t allowed_bytes = file->allowed_bytes;
    const struct stg_id blob = file->content.blob;
    pthread_mutex_unlock(&call->outputs->lock);
    if (suffices)
        return 0;
    if (size > STG_OBJECT_MAX)
        return -EFBIG;
    int rc = size > allowed_bytes ? allow(call, size, &allowed_bytes) : 0;
    if (rc == 0 && size > granted_bytes)
        rc = stg_room_grant(call, &blob, size, &granted_bytes);
    STG_HOLD(&call->outputs->lock);
    file->granted_bytes = STG_MAX(file->granted_bytes, granted_bytes);
    file->allowed_bytes = STG_MAX(file->allowed_bytes, allowed_bytes);
    return rc;
}

int stg_room_resize(struct stg_call *call, uint64_t size)
{
    int rc = stg_room_make(call, size);
    if (rc < 0)
        return rc;
    if (ftruncate(call->local->write_fd, (off_t)size) < 0)
        return -errno;
    STG_HOLD(&call->outputs->lock);
    call->file->content.size = size;
    stg_file_note_change(call->file, size, size);
    return 0;
}
