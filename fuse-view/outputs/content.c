#include "outputs/content.h"

#include "outputs/ask.h"
#include "outputs/file.h"
#include "outputs/remote.h"
#include "outputs/room.h"
#include "outputs/spool.h"
#include "passthrough.h"
#include "shardstage/system.h"
#include "shardstage/text.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* A blob that is open for writing, before the file takes it over. */
struct opened {
    int fd;
    enum stg_home home;
    struct stg_content content;
    uint64_t granted_bytes;
    bool draft;
    bool changed;
    bool mapped; /* perhaps, by an earlier writer */
};

static void clear_opened(struct opened *opened)
{
    stg_close_fdp(&opened->fd);
}

int stg_content_open_local(struct stg_call *call, const struct stg_content *content)
{
    struct stg_blob_state state;
    int fd = 0;
    struct stg_line line = stg_line_home(call, false);
    line.timeout_ms = (int)call->outputs->config->view.node_timeout_ms;
    while (stg_line_next(&line, &fd))
        fd = stg_blob_open_read(line.link, &content->blob, content->generation, &state, &call->err);
    return fd;
}

/* Also notes how many copies fsync has to make, and which other nodes have one. */
static int describe(struct stg_call *call, const struct stg_attr *attr, const json_t *reply)
{
    const char *own = call->outputs->config->view.node;
    STG_AUTO_NAMESPACE struct stg_namespace *names =
        stg_mirror_namespace(call->outputs->view->mirror);
    const struct stg_known_output *output = stg_namespace_output(names, call->output);
    STG_AUTO_FREE char *path = stg_percent_decode(stg_json_string(reply, "path"));
    if (!output || !path)
        return -ESTALE;
    const json_t *place = json_object_get(reply, "place");
    const json_t *nodes = stg_json_bool(place, "restore") ? NULL : json_object_get(place, "nodes");
    struct stg_file *file = call->file;
    struct stg_blob_label *label = &file->label;
    STG_HOLD(&call->outputs->lock);
    *label = (struct stg_blob_label){ .output = output->id,
                                      .owner = output->dataset.owner,
                                      .ino = attr->ino,
                                      .mode = attr->mode & ALLPERMS,
                                      .uid = attr->uid,
                                      .gid = attr->gid };
    snprintf(label->name, sizeof label->name, "%s", output->dataset.name);
    snprintf(label->store, sizeof label->store, "%s", output->store);
    snprintf(label->url, sizeof label->url, "%s", output->url);
    snprintf(label->path, sizeof label->path, "%s", path);
    file->copies_wanted = STG_MIN(output->copies, STG_COPIES_MAX);
    memset(file->copies, 0, sizeof file->copies);
    for (size_t i = 0, count = 0; i < json_array_size(nodes) && count < STG_COPIES_MAX; i++) {
        const char *name = stg_json_string(json_array_get(nodes, i), "name");
        if (strcmp(name, own) == 0)
            continue;
        struct stg_copy *copy = &file->copies[count++];
        *copy = (struct stg_copy){ "", attr->content.generation, attr->content.size };
        snprintf(copy->node, sizeof copy->node, "%s", name);
    }
    return 0;
}

static int32_t register_backing(struct stg_call *call, int fd)
{
    struct stg_view *view = call->outputs->view;
    int id = view->no_passthrough ? 0 : stg_passthrough_register(view->session, fd);
    return STG_MAX(id, 0);
}

int stg_content_attach_reader(struct stg_call *call, const struct stg_attr *attr,
                              const json_t *reply)
{
    int rc = describe(call, attr, reply);
    if (rc < 0)
        return rc;
    struct stg_file *file = call->file;
    int fd =
        stg_content_has_blob(&attr->content) ? stg_content_open_local(call, &attr->content) : -1;
    int32_t backing_id = fd >= 0 ? register_backing(call, fd) : 0;
    pthread_mutex_lock(&call->outputs->lock);
    file->home = fd >= 0 ? STG_HOME_NODE : STG_HOME_REMOTE;
    file->content = attr->content;
    file->backing_id = backing_id;
    if (json_is_object(json_object_get(json_object_get(reply, "place"), "object")))
        file->copies_wanted = 1; /* the store has it */
    if (fd >= 0)
        call->local->read_fd = fd;
    else
        call->local->remote = stg_remote_new(call->outputs, &file->label, &attr->content, reply);
    pthread_mutex_unlock(&call->outputs->lock);
    if (fd >= 0)
        stg_file_keep(call, false, fd);
    return 0;
}

static struct stg_blob_label label_of(const struct stg_call *call)
{
    STG_HOLD(&call->outputs->lock);
    return call->file->label;
}

static void reopen_on_node(struct stg_call *call, const struct stg_content *content,
                           struct opened *out)
{
    const struct stg_blob_label label = label_of(call);
    struct stg_blob_state state = { 0 };
    /* Those who have it open by passthrough leave no other way, so they are worth a wait. */
    for (struct stg_line line = stg_line_home(call, call->file->backing_id != 0);
         stg_line_next(&line, &out->fd);)
        out->fd = stg_blob_open_write(line.link, &content->blob, content->generation, &label,
                                      &state, &call->err);
    out->home = STG_HOME_NODE;
    out->content = (struct stg_content){ content->blob, content->generation, state.size };
    out->granted_bytes = state.granted_bytes;
    out->mapped = state.generation > content->generation;
}

/* What the spool has not sent comes first: handed over later, it would undo writes on the node. */
static void open_in_place(struct stg_call *call, const struct stg_content *content,
                          struct opened *out)
{
    struct opened spooled = { .home = STG_HOME_SPOOL,
                              .content = *content,
                              .granted_bytes = UINT64_MAX };
    spooled.fd = stg_spool_reopen(call, &spooled.content, &spooled.changed);
    if (!spooled.changed)
        reopen_on_node(call, content, out);
    if (out->fd < 0)
        *out = spooled;
    else
        clear_opened(&spooled);
}

/* The spool takes over when the node is away, as it does on a host that has none. */
static int open_draft(struct stg_call *call, const json_t *reply, uint64_t size, struct opened *out)
{
    const struct stg_blob_label label = label_of(call);
    struct stg_blob_state state = { 0 };
    *out = (struct opened){ .fd = -1, .home = STG_HOME_NODE, .draft = true };
    if (!stg_id_parse(stg_json_string(reply, "draft"), &out->content.blob))
        return stg_fail(&call->err, EIO, "run the same release of Shardstage on every host",
                        "the orchestrator named no blob for %s", label.path);
    for (struct stg_line line = stg_line_home(call, false); stg_line_next(&line, &out->fd);)
        out->fd = stg_blob_create(line.link, &out->content.blob, size, &label, &state, &call->err);
    out->granted_bytes = state.granted_bytes;
    if (out->fd >= 0)
        return 0;
    out->home = STG_HOME_SPOOL;
    out->granted_bytes = UINT64_MAX;
    out->content.blob.bytes[0] ^= 1; /* a frozen node may yet make the first one */
    out->fd = stg_spool_create(call, &out->content.blob, &label);
    return STG_MIN(out->fd, 0);
}

static int copy_in(struct stg_call *call, const struct stg_attr *attr, const json_t *reply,
                   uint64_t size, struct opened *draft)
{
    int rc = size > draft->granted_bytes
                 ? stg_room_grant(call, &draft->content.blob, size, &draft->granted_bytes)
                 : 0;
    if (rc < 0 || size == 0)
        return rc;
    const struct stg_blob_label label = label_of(call);
    STG_AUTO(stg_remote_releasep)
    struct stg_remote *remote = stg_remote_new(call->outputs, &label, &attr->content, reply);
    STG_AUTO_FREE uint8_t *buffer = stg_resize(NULL, STG_READ_MAX, 1);
    for (uint64_t *done = &draft->content.size; *done < size;) {
        size_t length = STG_MIN(size - *done, STG_READ_MAX);
        ssize_t got = stg_remote_read(remote, call, &attr->content, buffer, length, *done);
        if (got < 0)
            return (int)got;
        if ((size_t)got < length || stg_call_abandoned(call))
            return stg_fail(&call->err, EIO, NULL, "could not fetch all of %s", label.path);
        if ((rc = stg_pwrite_all(draft->fd, buffer, length, *done)) < 0)
            return rc;
        *done += length;
    }
    return 0;
}

static int retire(struct stg_call *call)
{
    STG_HOLD(&call->outputs->lock);
    call->inode->retired = true;
    return -ESTALE;
}

static void take_lease(struct stg_call *call, const struct stg_attr *attr, const json_t *reply)
{
    struct stg_file *file = call->file;
    STG_HOLD(&call->outputs->lock);
    file->leased = true;
    file->leave_request = call->number;
    file->draft = file->changed = file->publishing = file->mapped = false;
    file->commit = (struct stg_commit){ 0 };
    file->allowed_bytes = stg_room_allowance(reply);
    stg_file_set_mtime(file, attr->mtime_ns);
    if (file->home == STG_HOME_NONE)
        file->content = attr->content;
    call->inode->paged = (struct stg_content){ 0 };
}

/* Readers and the kernel get a read-only descriptor: a writable one would hold up the upload. */
static int take_over(struct stg_call *call, struct opened *opened)
{
    struct stg_file *file = call->file;
    struct stg_local *local = call->local;
    STG_AUTO_FREE char *path = stg_format("/proc/self/fd/%d", opened->fd);
    STG_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || (local->read_fd >= 0 && dup3(fd, local->read_fd, O_CLOEXEC) < 0))
        return stg_fail(&call->err, EIO, "run the view as root, or as the cache node's user",
                        "cannot open a blob for reading: %s", strerror(errno));
    /* What is stored through a mapping of the spool after its last close would never be sent. */
    bool passes = file->home == STG_HOME_NONE && opened->home == STG_HOME_NODE;
    int32_t backing_id = passes ? register_backing(call, fd) : file->backing_id;
    pthread_mutex_lock(&call->outputs->lock);
    if (local->read_fd < 0)
        local->read_fd = stg_take_fd(&fd);
    local->write_fd = stg_take_fd(&opened->fd);
    file->backing_id = backing_id;
    file->home = opened->home;
    file->content = opened->content;
    file->granted_bytes = opened->granted_bytes;
    file->draft = opened->draft;
    file->changed = opened->changed;
    file->mapped = opened->mapped;
    if (opened->draft || opened->changed)
        memset(file->copies, 0, sizeof file->copies);
    pthread_mutex_unlock(&call->outputs->lock);
    stg_file_keep(call, false, local->read_fd);
    stg_file_keep(call, true, local->write_fd);
    return 0;
}

static int attach_draft(struct stg_call *call, const struct stg_attr *attr, const json_t *reply,
                        uint64_t keep_bytes)
{
    STG_AUTO(clear_opened) struct opened draft = { .fd = -1 };
    uint64_t size = STG_MIN(keep_bytes, attr->content.size);
    int rc = open_draft(call, reply, size, &draft);
    if (rc < 0)
        return rc;
    if ((rc = copy_in(call, attr, reply, size, &draft)) == 0)
        rc = take_over(call, &draft);
    if (rc < 0) {
        const struct stg_error cause = call->err;
        close(stg_take_fd(&draft.fd));
        stg_content_discard(call, draft.home, &draft.content.blob);
        call->err = cause;
    }
    return rc;
}

int stg_content_attach_writer(struct stg_call *call, const struct stg_attr *attr,
                              const json_t *reply, uint64_t keep_bytes)
{
    const struct stg_file *file = call->file;
    take_lease(call, attr, reply);
    bool is_open = file->home != STG_HOME_NONE;
    if (is_open && file->content.size > 0 &&
        !stg_id_equal(&file->content.blob, &attr->content.blob))
        return retire(call);
    int rc = describe(call, attr, reply);
    if (rc < 0)
        return rc;
    STG_AUTO(clear_opened) struct opened opened = { .fd = -1 };
    /* A host whose lease lapsed may still be writing the blob. */
    bool may = !json_is_false(json_object_get(reply, "in_place"));
    if (may && stg_content_has_blob(&attr->content) && (keep_bytes > 0 || is_open))
        open_in_place(call, &attr->content, &opened);
    if (file->backing_id && !stg_same_file(opened.fd, call->local->read_fd))
        return retire(call);
    return opened.fd >= 0 ? take_over(call, &opened) : attach_draft(call, attr, reply, keep_bytes);
}

void stg_content_discard(struct stg_call *call, enum stg_home home, const struct stg_id *blob)
{
    if (home == STG_HOME_SPOOL) {
        stg_spool_remove(call->outputs, blob);
        return;
    }
    struct stg_line line = stg_line_home(call, false);
    for (int rc = 0; stg_line_next(&line, &rc);)
        rc = stg_blob_discard(line.link, blob, &call->err);
}

void stg_content_detach(struct stg_call *call)
{
    struct stg_file *file = call->file;
    pthread_mutex_lock(&call->outputs->lock);
    int32_t backing_id = file->backing_id;
    int fd = stg_take_fd(&call->local->read_fd);
    struct stg_remote *remote = STG_TAKE(call->local->remote);
    file->backing_id = 0;
    file->home = STG_HOME_NONE;
    pthread_mutex_unlock(&call->outputs->lock);
    if (backing_id)
        stg_passthrough_unregister(call->outputs->view->session, backing_id);
    if (fd >= 0)
        stg_file_keep(call, false, -1);
    stg_close_fdp(&fd);
    stg_remote_release(remote);
}
