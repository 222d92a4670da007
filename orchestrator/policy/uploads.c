#include "policy/uploads.h"

#include "shardstage/scope.h"
#include "shardstage/text.h"

#include <errno.h>
#include <string.h>

#define BACKOFF_MIN_MS 250
#define BACKOFF_MAX_MS 30000

bool stg_name_suggests_marker(const char *name)
{
    static const char *const words[] = { "metadata", "index",   "manifest", "commit",
                                         "latest",   "success", "done" };
    for (size_t i = 0; i < STG_COUNT(words); i++)
        if (strcasestr(name, words[i]))
            return true;
    /* torch.distributed.checkpoint calls its data __0_0.distcp. */
    return name[0] == '.' || (name[0] == '_' && name[1] != '_');
}

bool stg_upload_is_ordered(const char *name, int64_t size)
{
    return size < (int64_t)STG_MIB || stg_name_suggests_marker(name);
}

int64_t stg_upload_backoff_ms(int64_t failures)
{
    int64_t doublings = STG_MIN(STG_MAX(failures - 1, 0), 20);
    return STG_MIN((int64_t)BACKOFF_MIN_MS << doublings, BACKOFF_MAX_MS);
}

bool stg_upload_error_lasts(int code)
{
    return code == EEXIST || code == EACCES || code == EPERM || code == EINVAL || code == EFBIG ||
           code == ENOENT || code == ENODATA || code == EROFS || code == ENAMETOOLONG;
}

static enum stg_key_step step_to_fill(const struct stg_key_facts *facts)
{
    if (!facts->wanted)
        return STG_STEP_DELETE;
    if (facts->textual)
        return STG_STEP_PUT_TEXT;
    if (facts->in_store)
        return STG_STEP_COPY;
    if (facts->on_node)
        return STG_STEP_PUT;
    return facts->elsewhere ? STG_STEP_AWAIT_NODE : STG_STEP_LOST;
}

/* An upload waits only for earlier ones, so that none waits in a circle. Nothing waits for a
 * delete, unless it is in the way. */
enum stg_key_step stg_key_step_of(const struct stg_key_facts *facts)
{
    if (facts->wanted ? facts->matches : !facts->recorded)
        return STG_STEP_DONE;
    if (facts->foreign && !facts->wanted)
        return STG_STEP_LEAVE;
    enum stg_key_step step = step_to_fill(facts);
    if (step == STG_STEP_AWAIT_NODE || step == STG_STEP_LOST)
        return step;
    if (facts->foreign)
        return facts->force ? step : STG_STEP_CONFLICT;
    if (!facts->in_the_way && facts->heir != STG_HEIR_NONE &&
        (!facts->wanted || facts->heir == STG_HEIR_EARLIER))
        return STG_STEP_AWAIT_HEIR;
    return facts->sole_source && !facts->kept ? STG_STEP_RESCUE : step;
}

void stg_line_clear(struct stg_line *line)
{
    for (size_t i = 0; i < line->stuck_count; i++)
        free(line->stuck[i]);
}

/* An empty folder's key lies in the folder above it. */
static size_t folder_length(const char *path)
{
    size_t length = *path ? strlen(path) - 1 : 0;
    while (length > 0 && path[length - 1] != '/')
        length--;
    return length;
}

bool stg_line_holds(const struct stg_line *line, const char *path)
{
    for (size_t i = 0; i < line->stuck_count; i++)
        if (strncmp(line->stuck[i], path, folder_length(path)) == 0)
            return true;
    return false;
}

void stg_line_pass_stuck(struct stg_line *line, const char *path)
{
    if (stg_line_holds(line, path))
        return;
    if (line->stuck_count == STG_LINE_STUCK_MAX)
        line->closed = true;
    else
        line->stuck[line->stuck_count++] = stg_format("%.*s", (int)folder_length(path), path);
}

void stg_line_pass_running(struct stg_line *line, int64_t node, int64_t order, int64_t after)
{
    if (line->node && (node != line->node || after != line->last))
        line->closed = true;
    line->node = node;
    line->last = order;
}
