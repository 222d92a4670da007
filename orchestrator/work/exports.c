#include "work/exports.h"

#include "shardstage/hints.h"
#include "shardstage/manifest.h"
#include "shardstage/system.h"
#include "work/threads.h"

#include <errno.h>
#include <event2/buffer.h>
#include <fcntl.h>

#define KEPT_MAX 32
#define BUILDERS_MAX 2
#define RECHECK_MS 10000

struct export_file {
    struct stg_thread thread;
    const struct stg_service *service;
    enum stg_export_kind kind;
    int64_t version; /* 0 while the slot is free */
    int64_t epoch;
    int fd;
    struct stg_digest digest;
    bool building;
    int64_t used_ms;
};

struct stg_exports {
    struct export_file files[KEPT_MAX];
};

struct stg_exports *stg_exports_new(void)
{
    return stg_alloc(1, sizeof(struct stg_exports));
}

static void discard(struct export_file *file)
{
    if (file->version)
        stg_close_fdp(&file->fd);
    *file = (struct export_file){ 0 };
}

void stg_exports_free(struct stg_exports *exports)
{
    for (size_t i = 0; exports && i < KEPT_MAX; i++)
        discard(&exports->files[i]);
    free(exports);
}

static int write_manifest(struct stg_db *db, const struct export_file *file,
                          const struct stg_manifest_info *info, struct stg_error *err)
{
    struct stg_manifest_writer *writer = stg_manifest_writer_new(file->fd, info);
    STG_EACH_ROW (db,
                  "SELECT path, mtime_ns, hash, coalesce(url, ''), coalesce(etag, ''), size,"
                  " stripe_size FROM files f LEFT JOIN objects o ON o.id = f.object"
                  " WHERE version = ? ORDER BY entry",
                  file->version) {
        const struct stg_entry entry = {
            .path = stg_row_text(&row, 0),
            .mtime_ns = stg_row_int(&row, 1),
            .object = { .id = stg_row_id(&row, 2),
                        .store = info->store,
                        .url = stg_row_text(&row, 3),
                        .etag = stg_row_text(&row, 4),
                        .size = stg_row_int(&row, 5),
                        .stripe_size = stg_row_int(&row, 6) },
        };
        stg_manifest_writer_add(writer, &entry);
    }
    return stg_manifest_writer_finish(writer, err);
}

static int write_hints(struct stg_db *db, const struct export_file *file,
                       const struct stg_manifest_info *version, struct stg_error *err)
{
    const struct stg_hints_info info = { version->uid, file->epoch, version->entries };
    struct stg_hints_writer *writer = stg_hints_writer_new(file->fd, &info);
    STG_EACH_ROW (db,
                  "SELECT entry, node, keep FROM files f CROSS JOIN holdings h"
                  " ON h.object = f.object WHERE version = ? AND keep != 0 ORDER BY entry",
                  file->version)
        stg_hints_writer_add(writer, stg_row_int(&row, 0),
                             (struct stg_holder){ stg_row_int(&row, 1), stg_row_int(&row, 2) });
    return stg_hints_writer_finish(writer, err);
}

/* The open row keeps one snapshot of the catalog for all that is read inside the loop. */
static int write_file(struct stg_db *db, struct export_file *file, struct stg_error *err)
{
    STG_EACH_ROW (db,
                  "SELECT uid, store, entries, created, epoch FROM versions"
                  " WHERE id = ? AND dataset IS NOT NULL",
                  file->version) {
        const struct stg_manifest_info info = { stg_row_id(&row, 0), stg_row_text(&row, 1),
                                                stg_row_int(&row, 2), stg_row_int(&row, 3) };
        file->epoch = stg_row_int(&row, 4);
        return file->kind == STG_EXPORT_MANIFEST ? write_manifest(db, file, &info, err)
                                                 : write_hints(db, file, &info, err);
    }
    return stg_fail(err, ENOENT, NULL, "the dataset was removed meanwhile");
}

static int build(struct stg_thread *thread, const _Atomic bool *cancelled, struct stg_error *err)
{
    (void)cancelled;
    struct export_file *file = (struct export_file *)thread;
    STG_AUTO_FREE char *path = stg_format("%s/export-XXXXXX", file->service->state_dir);
    file->fd = mkostemp(path, O_CLOEXEC);
    if (file->fd < 0 || unlink(path) < 0)
        return stg_fail(err, errno, "check orchestrator.state_dir", "cannot make %s: %m", path);
    STG_AUTO(stg_db_closep) struct stg_db *db = NULL;
    int rc = stg_db_open(file->service->catalog->path, STG_DB_READ, &db, err);
    if (rc < 0)
        return rc;
    rc = write_file(db, file, err);
    if (stg_db_check(db, err) < 0 || rc < 0)
        return -err->code;
    rc = stg_digest_of_file(file->fd, &file->digest);
    return rc < 0 ? stg_fail(err, -rc, NULL, "cannot read %s back: %m", path) : 0;
}

static void on_built(struct stg_service *service, struct stg_thread *thread,
                     const struct stg_error *error)
{
    (void)error; /* stays in the thread, for the first call that comes for it */
    ((struct export_file *)thread)->building = false;
    stg_server_wake(service->server, STG_TOPIC_THREADS, NULL);
}

/* The file of that version and kind; else the one to replace. */
static struct export_file *find_slot(struct stg_exports *exports, enum stg_export_kind kind,
                                     int64_t version, int *builders)
{
    struct export_file *found = NULL;
    struct export_file *oldest = NULL;
    for (struct export_file *file = exports->files; file < exports->files + KEPT_MAX; file++) {
        *builders += file->building;
        if (file->version == version && file->kind == kind)
            found = file;
        if (!file->building && (!oldest || file->used_ms < oldest->used_ms))
            oldest = file;
    }
    return found ? found : oldest;
}

static int send_file(struct stg_call *call, struct export_file *file, struct stg_error *err)
{
    if (file->thread.rc < 0) {
        *err = file->thread.error;
        discard(file);
        return -err->code;
    }
    file->used_ms = stg_now_ms();
    struct evbuffer *body = stg_call_raw_reply(call, "application/octet-stream", &file->digest);
    evbuffer_set_flags(body, EVBUFFER_FLAG_DRAINS_TO_FD); /* sendfile, and no mapping */
    STG_AUTO_CLOSE int fd = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
    if (fd < 0 || evbuffer_add_file(body, stg_take_fd(&fd), 0, -1) < 0)
        return stg_fail(err, errno, "try again", "cannot send the file: %m");
    return 0;
}

int stg_export_serve(struct stg_service *service, struct stg_call *call, enum stg_export_kind kind,
                     const struct stg_version *version, struct stg_error *err)
{
    if (call->mark == 0 && kind == STG_EXPORT_HINTS)
        call->mark = version->epoch;
    int builders = 0;
    struct export_file *file = find_slot(service->exports, kind, version->id, &builders);
    if (!file->building && file->version == version->id && file->kind == kind &&
        (file->epoch >= call->mark || file->thread.rc < 0))
        return send_file(call, file, err);
    if (!file->building && builders < BUILDERS_MAX) {
        discard(file);
        *file = (struct export_file){
            .thread = { .run = build, .done = on_built },
            .service = service,
            .kind = kind,
            .version = version->id,
            .fd = -1,
            .building = true,
            .used_ms = stg_now_ms(),
        };
        if (stg_thread_start(service->threads, &file->thread, err) < 0) {
            discard(file);
            return -err->code;
        }
    }
    return stg_call_wait(call, STG_TOPIC_THREADS, stg_now_ms() + RECHECK_MS, call->handler);
}
