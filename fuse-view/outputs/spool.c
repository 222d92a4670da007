#include "outputs/spool.h"

#include "outputs/ask.h"
#include "outputs/publish.h"
#include "shardstage/system.h"
#include "shardstage/text.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#define NOTE_FORMAT 1
#define KEPT_BYTES_MAX (64 * STG_MIB)
#define KEPT_MS 30000

struct note {
    struct stg_blob_label label;
    uint64_t generation; /* the last that a node was offered; 0 for a draft */
    bool sent;           /* a node took it, when the file had this size and time */
    int64_t size;
    int64_t mtime_ns;
    bool synced; /* the file is, before each offer, so it never has less than a node */
};

static char *path_of(const struct stg_outputs *outputs, const struct stg_id *blob,
                     const char *suffix)
{
    return stg_format("%s/%s%s", outputs->spool, stg_id_text(blob).text, suffix);
}

static int save_note(struct stg_call *call, const struct stg_id *blob, const struct note *note)
{
    STG_AUTO_FREE char *path = path_of(call->outputs, blob, ".json");
    STG_AUTO_FREE char *draft = path_of(call->outputs, blob, ".new");
    STG_AUTO_JSON json_t *json =
        json_pack("{s:i,s:o,s:I,s:b,s:I,s:I,s:b,s:s}", "format", NOTE_FORMAT, "label",
                  stg_blob_label_to_json(&note->label), "generation", (json_int_t)note->generation,
                  "sent", note->sent, "size", (json_int_t)note->size, "mtime_ns",
                  (json_int_t)note->mtime_ns, "synced", note->synced, "boot", call->outputs->boot);
    STG_AUTO_CLOSE int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    STG_AUTO_FREE char *text = json_dumps(json, JSON_COMPACT);
    int rc = fd < 0 ? -errno : stg_write_all(fd, text, strlen(text));
    if (rc == 0 && rename(draft, path) < 0)
        rc = -errno;
    if (rc < 0)
        return stg_fail(&call->err, rc == -ENOSPC ? ENOSPC : EIO, "check view.spool",
                        "cannot write %s: %s", path, strerror(-rc));
    return 0;
}

/* EPROTONOSUPPORT for a newer format. EPROTO if there is no note, or a power cut may have taken
 * bytes from the file. */
static int load_note(struct stg_call *call, const struct stg_id *blob, struct note *out)
{
    STG_AUTO_FREE char *path = path_of(call->outputs, blob, ".json");
    STG_AUTO_JSON json_t *json = json_load_file(path, 0, NULL);
    if (stg_json_int(json, "format") > NOTE_FORMAT)
        return stg_fail(&call->err, EPROTONOSUPPORT, "upgrade Shardstage",
                        "%s has a newer format than %d", path, NOTE_FORMAT);
    out->synced = stg_json_bool(json, "synced");
    if (!out->synced && strcmp(stg_json_string(json, "boot"), call->outputs->boot) != 0)
        return stg_fail(&call->err, EPROTO, NULL, "%s is not from this boot", path);
    out->generation = (uint64_t)stg_json_int(json, "generation");
    out->sent = stg_json_bool(json, "sent");
    out->size = stg_json_int(json, "size");
    out->mtime_ns = stg_json_int(json, "mtime_ns");
    return stg_blob_label_from_json(json_object_get(json, "label"), &out->label, &call->err);
}

static bool is_sent(const struct note *note, const struct stat *status)
{
    return note->sent && note->size == status->st_size &&
           note->mtime_ns == stg_time_to_ns(status->st_mtim);
}

/* EWOULDBLOCK while someone else has it. */
static int open_locked(struct stg_outputs *outputs, const struct stg_id *blob, int flags,
                       struct stat *status)
{
    STG_AUTO_FREE char *path = path_of(outputs, blob, "");
    STG_AUTO_CLOSE int fd = open(path, flags | O_RDWR | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 || fstat(fd, status) < 0)
        return errno ? -errno : -EIO;
    return status->st_nlink > 0 ? stg_take_fd(&fd) : -ENOENT;
}

static int wait_for_lock(struct stg_call *call, const struct stg_id *blob, int flags,
                         struct stat *status)
{
    int fd;
    do
        fd = open_locked(call->outputs, blob, flags, status);
    while (fd == -EWOULDBLOCK && stg_call_pause(call));
    return fd;
}

int stg_spool_create(struct stg_call *call, const struct stg_id *blob,
                     const struct stg_blob_label *label)
{
    struct stg_outputs *outputs = call->outputs;
    struct stat status;
    if (stg_make_dirs(outputs->spool, 0700, &call->err) < 0) {
        stg_error_advise(&call->err, "check view.spool");
        return stg_call_eio(call);
    }
    STG_AUTO_CLOSE int fd = wait_for_lock(call, blob, O_CREAT, &status);
    outputs->spool_in_use = true;
    if (fd < 0)
        return stg_fail(&call->err, fd == -ENOSPC ? ENOSPC : EIO, "check view.spool",
                        "cannot create a file in %s: %s", outputs->spool, strerror(-fd));
    int rc = save_note(call, blob, &(struct note){ .label = *label });
    return rc < 0 ? rc : stg_take_fd(&fd);
}

int stg_spool_reopen(struct stg_call *call, struct stg_content *content, bool *unsent)
{
    struct stat status = { 0 };
    struct note note;
    STG_AUTO_CLOSE int fd = wait_for_lock(call, &content->blob, 0, &status);
    if (fd < 0 || load_note(call, &content->blob, &note) < 0 ||
        note.generation < content->generation)
        return -ENOENT;
    *unsent = !is_sent(&note, &status) || note.generation > content->generation;
    content->generation = note.generation;
    content->size = (uint64_t)status.st_size;
    return stg_take_fd(&fd);
}

static int sync_file(struct stg_call *call, int fd)
{
    stg_flight_allow(call->outputs->view->board, call->flight, STG_SYNC_TIMEOUT_MS);
    if (fsync(fd) == 0)
        return 0;
    return stg_fail(&call->err, EIO, "check view.spool", "cannot sync a file in %s: %s",
                    call->outputs->spool, strerror(errno));
}

/* Has a file that no node took outlive a reboot. No program is kept waiting for that. */
static void preserve(struct stg_call *call, const struct stg_shipment *shipment, struct note *note)
{
    if (note->synced || call->request)
        return;
    const struct stg_error cause = call->err;
    if ((note->synced = sync_file(call, shipment->fd) == 0))
        save_note(call, &shipment->content.blob, note);
    call->err = cause;
}

int stg_spool_send(struct stg_call *call, const struct stg_shipment *shipment, bool patient)
{
    const struct stg_content *content = &shipment->content;
    struct note note;
    bool synced = load_note(call, &content->blob, &note) == 0 && note.synced;
    note = (struct note){ .label = shipment->label,
                          .generation = content->generation,
                          .size = (int64_t)content->size,
                          .synced = synced };
    struct stat status;
    if (fstat(shipment->fd, &status) == 0)
        note.mtime_ns = stg_time_to_ns(status.st_mtim);
    int rc = synced ? sync_file(call, shipment->fd) : 0;
    if (rc < 0 || (rc = save_note(call, &content->blob, &note)) < 0)
        return rc;
    if ((rc = stg_copies_make(call, shipment, false, 1, patient)) < 0) {
        preserve(call, shipment, &note);
        return rc;
    }
    note.sent = true;
    save_note(call, &content->blob, &note); /* failing that, it is sent once more */
    return 0;
}

void stg_spool_remove(struct stg_outputs *outputs, const struct stg_id *blob)
{
    static const char *const suffixes[] = { ".new", ".json", "" };
    for (size_t i = 0; i < STG_COUNT(suffixes); i++) {
        STG_AUTO_FREE char *path = path_of(outputs, blob, suffixes[i]);
        unlink(path);
    }
}

void stg_spool_let_go(struct stg_outputs *outputs, const struct stg_content *content)
{
    if (content->size > KEPT_BYTES_MAX)
        stg_spool_remove(outputs, &content->blob);
}

/* Returns 0 once the spool's copy is no longer needed. As on a node, a draft that was never closed
 * does not replace older content. */
static int hand_over(struct stg_call *call, const struct note *note, struct stg_shipment *shipment)
{
    call->output = note->label.output;
    call->ino = note->label.ino;
    stg_random(&call->number, sizeof call->number);
    struct stg_attr attr = { 0 };
    int known = stg_ask_attr(call, "getattr", json_pack("{s:I}", "ino", (json_int_t)call->ino),
                             STG_ASK_BRIEF, &attr, NULL);
    if (note->generation == 0 && known == -EIO)
        return known;
    if (note->generation == 0 &&
        (known < 0 || attr.content.size > 0 || shipment->content.size == 0))
        return 0;
    shipment->label = note->label;
    shipment->content.generation = stg_blob_next_generation(note->generation);
    int rc = stg_spool_send(call, shipment, false);
    if (rc < 0)
        return rc == -ENOSPC && (known == -ESTALE || (known == 0 && attr.nlink == 0)) ? 0 : rc;
    /* The commit of a draft would replace even what this host has saved since. The node's report
     * does not. */
    const struct stg_commit commit = { .content = shipment->content, .synced = true };
    if (stg_id_equal(&attr.content.blob, &commit.content.blob))
        stg_ask(call, "commit",
                stg_commit_body(call, &commit, shipment->copies, shipment->mtime_ns),
                STG_ASK_CHANGE | STG_ASK_BRIEF, NULL);
    stg_log(STG_LOG_INFO, "handed %s/%s over from the spool", note->label.name, note->label.path);
    return 0;
}

/* Returns whether the file stays. */
static bool sweep_file(struct stg_call *call, const struct stg_id *blob)
{
    struct stat status = { 0 };
    struct note note;
    STG_AUTO_CLOSE int fd = open_locked(call->outputs, blob, 0, &status);
    if (fd < 0)
        return fd != -ENOENT;
    int64_t mtime_ns = stg_time_to_ns(status.st_mtim);
    int rc = load_note(call, blob, &note);
    /* Without a usable note the file is just being made, or is what a power cut left. */
    if (rc == -EPROTO || (rc == 0 && is_sent(&note, &status))) {
        if (llabs(stg_wall_ms() - mtime_ns / 1000000) < KEPT_MS)
            return true;
        rc = 0;
    } else if (rc == 0) {
        struct stg_copy copies[STG_COPIES_MAX] = { 0 };
        struct stg_shipment shipment = { .fd = fd,
                                         .content = { *blob, 0, (uint64_t)status.st_size },
                                         .mtime_ns = mtime_ns,
                                         .copies = copies };
        rc = hand_over(call, &note, &shipment);
    }
    if (rc == 0)
        stg_spool_remove(call->outputs, blob);
    else
        stg_log_limited(&call->outputs->complaints, "a file stays in the spool: %s",
                        call->err.cause);
    return rc < 0;
}

bool stg_spool_sweep(struct stg_outputs *outputs)
{
    DIR *folder = opendir(outputs->spool);
    if (!folder)
        return errno != ENOENT;
    bool left = false;
    for (const struct dirent *entry; !outputs->stopping && (entry = readdir(folder));) {
        struct stg_id blob;
        if (!stg_id_parse(entry->d_name, &blob))
            continue;
        struct stg_call *call = stg_call_new_background(outputs, 0, 0);
        left |= sweep_file(call, &blob);
        stg_call_end(call, 0);
    }
    closedir(folder);
    return left;
}
