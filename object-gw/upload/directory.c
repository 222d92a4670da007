/* directory.c - changes to a directory store: which steps make each one, each with a deadline. */
#include "directory/files.h"
#include "shardstage/system.h"
#include "upload/directory_steps.h"
#include "upload/job.h"

#include <errno.h>
#include <string.h>

#define CHECK_MOUNT "check that the file system is mounted on this host and its server is running"
#define AUTO_ERRAND STG_AUTO(leave) struct errand *

/* The pool owns it once a step has been abandoned. */
struct errand {
    struct stg_gw_work work;
    struct stg_dir_change change;
    stg_dir_step *step;
    int result;
    bool ended;
    _Atomic unsigned holders;
    struct stg_up_job *job; /* not for the pool's threads */
};

static void release(struct errand *errand)
{
    if (--errand->holders > 0)
        return;
    stg_dir_change_clear(&errand->change);
    free(errand);
}

static void leave(struct errand **errand)
{
    release(*errand);
}

static void run(struct stg_gw_work *work)
{
    struct errand *errand = STG_GW_OWNER(work, struct errand, work);
    errand->result = errand->step(&errand->change);
}

static void on_ended(struct stg_gw_work *work)
{
    STG_GW_OWNER(work, struct errand, work)->ended = true;
}

static void discard(struct stg_gw_work *work)
{
    release(STG_GW_OWNER(work, struct errand, work));
}

static char *path_of(const char *url)
{
    const char *path = stg_starts_with(url, STG_FILE_SCHEME) ? url + strlen(STG_FILE_SCHEME) : "";
    return stg_format("%.*s", (int)strlen(path) - stg_up_is_marker(path), path);
}

static struct errand *errand_new(struct stg_up_job *job)
{
    const struct stg_object *from = job->source.object;
    struct errand *errand = stg_alloc(1, sizeof *errand);
    errand->work = (struct stg_gw_work){ .run = run, .ended = on_ended, .discard = discard };
    errand->holders = 1;
    errand->job = job;
    errand->change = (struct stg_dir_change){
        .root = stg_copy(job->store->settings->root),
        .path = path_of(job->upload->url),
        .from = from ? path_of(from->url) : NULL,
        .from_etag = from ? stg_copy(from->etag) : NULL,
        .mark = job->mark,
        .folder_fd = -1,
        .found_fd = -1,
        .draft_fd = -1,
    };
    return errand;
}

static int explain(const struct stg_up_job *job, int code, struct stg_error *err)
{
    const char *path = job->upload->url + strlen(STG_FILE_SCHEME);
    const char *root = job->store->settings->root;
    if (code == EEXIST)
        return stg_up_fail_conflict(job->upload, err);
    if (code == EHOSTUNREACH)
        return stg_fail(err, code, CHECK_MOUNT, "cannot write %s: the store's root %s is not there",
                        path, root);
    if (code == EXDEV)
        return stg_fail(err, EACCES, "check the store's root",
                        "cannot write %s: it is outside the store's root %s", path, root);
    if (code == ELOOP)
        return stg_fail(err, EACCES, "name the folder by its real path",
                        "cannot write %s: a folder on the way is a symbolic link", path);
    bool denied = code == EACCES || code == EPERM || code == EROFS;
    bool full = code == ENOSPC || code == EDQUOT;
    stg_error_set(err, code,
                  denied ? "let the daemon's user write there; NFS may treat root as nobody"
                  : full ? "make room on the store's file system"
                  : code == EISDIR || code == ENOTDIR
                      ? "a file and a folder cannot share a name there: rename one"
                      : CHECK_MOUNT,
                  "cannot write %s: %m", path);
    err->code = denied ? EACCES : full ? code : EIO;
    return -err->code;
}

/* After a failure errand may only be left. A step is short, so only silence cuts it off. */
static int take_step(struct errand *errand, stg_dir_step *step, struct stg_error *err)
{
    struct stg_up_job *job = errand->job;
    struct stg_gw_pool *pool = stg_gw_loop_pool(job->loop);
    int64_t timeout_ms = job->store->settings->timeout_ms, deadline_ms = stg_now_ms() + timeout_ms;
    if (stg_up_check_in_time(job->upload, err) < 0)
        return -err->code;
    errand->step = step;
    errand->ended = false;
    errand->holders++;
    if (!stg_gw_pool_submit(pool, &errand->work)) {
        errand->holders--;
        return stg_fail(err, EIO, "raise the limit on threads", "cannot start a thread to write %s",
                        job->upload->url);
    }
    while (!errand->ended && stg_now_ms() < deadline_ms)
        stg_gw_loop_turn(job->loop, -1, STG_UP_CHECK_MS);
    if (errand->ended)
        return errand->result < 0 ? explain(job, -errand->result, err) : 0;
    stg_gw_pool_abandon(pool, &errand->work);
    return stg_fail(err, EHOSTUNREACH, CHECK_MOUNT, "cannot write %s: no answer for %s",
                    job->upload->url, stg_duration_text(timeout_ms).text);
}

/* Takes the step for each chunk of the source, or until a comparison fails. */
static int pass_source(struct errand *errand, stg_dir_step *step, struct stg_error *err)
{
    struct stg_up_job *job = errand->job;
    struct stg_dir_change *change = &errand->change;
    uint64_t size = job->source.size;
    if (!change->chunk)
        change->chunk = stg_resize(NULL, STG_MIN(size, STG_DIR_CHANGE_CHUNK) + 1, 1);
    change->same = true;
    for (change->offset = 0; change->offset < size && change->same;
         change->offset += change->chunk_size) {
        change->chunk_size = STG_MIN(size - change->offset, STG_DIR_CHANGE_CHUNK);
        int rc = stg_up_check_wanted(job->upload, err);
        if (rc == 0)
            rc = stg_up_take(job, change->chunk, change->chunk_size, change->offset, err);
        if (rc == 0)
            rc = take_step(errand, step, err);
        if (rc < 0)
            return rc;
    }
    return 0;
}

/* Sets *done if the file is what the job would make it. A file system may keep no marks, so one
 * that looks like someone else's is compared, and counts as ours if no byte differs. */
static int clear_way(struct errand *errand, bool *done, struct stg_error *err)
{
    struct stg_up_job *job = errand->job;
    const struct stg_dir_change *change = &errand->change;
    const struct stg_up_found *found = &change->found;
    int rc = take_step(errand, stg_dir_look, err);
    if (rc < 0)
        return rc;
    enum stg_up_verdict verdict = stg_up_judge(job->upload, &job->mark, job->source.size, found);
    *done = verdict == STG_UP_DONE;
    if (verdict != STG_UP_CONFLICT)
        return 0;
    if (found->size == job->source.size && change->found_fd >= 0 &&
        stg_up_mark_is_link(&found->mark) == stg_up_mark_is_link(&job->mark)) {
        rc = pass_source(errand, stg_dir_compare, err);
        if (rc == 0)
            rc = stg_up_check_unchanged(job->upload, err);
        *done = rc == 0 && change->same;
    }
    return rc < 0 || *done ? rc : stg_up_fail_conflict(job->upload, err);
}

static int abort_draft(struct stg_up_job *job, struct stg_error *err)
{
    if (!stg_starts_with(job->upload_id, STG_DIR_DRAFT_PREFIX) || strchr(job->upload_id, '/'))
        return 0;
    AUTO_ERRAND errand = errand_new(job);
    errand->change.draft = stg_copy(job->upload_id);
    int rc = take_step(errand, stg_dir_look, err);
    return rc < 0 ? rc : take_step(errand, stg_dir_drop_draft, err);
}

static int write_draft(struct errand *errand, struct stg_error *err)
{
    struct stg_up_job *job = errand->job;
    struct stg_dir_change *change = &errand->change;
    /* A name of its own, which a step that was left hanging cannot write to when it wakes. */
    struct stg_id id;
    stg_random(&id, sizeof id);
    change->draft = stg_format(STG_DIR_DRAFT_PREFIX "%s", stg_id_text(&id).text);
    int rc = job->unfinished ? abort_draft(job, err) : 0;
    if (rc == 0)
        rc = stg_up_begin(job, change->draft, err);
    if (rc == 0 && change->from)
        rc = take_step(errand, stg_dir_link, err);
    if (rc == 0 && !change->linked)
        rc = take_step(errand, stg_dir_create, err);
    if (rc == 0 && !change->linked)
        rc = pass_source(errand, stg_dir_write, err);
    if (rc == 0)
        rc = take_step(errand, stg_dir_seal, err);
    return rc < 0 ? rc : stg_up_check_unchanged(job->upload, err);
}

static int put_file(struct errand *errand, struct stg_error *err)
{
    struct stg_up_job *job = errand->job;
    bool done = false;
    int rc = clear_way(errand, &done, err);
    if (rc == 0 && !done)
        rc = write_draft(errand, err);
    if (rc == 0 && !done)
        rc = clear_way(errand, &done, err);
    if (rc == 0 && !done) {
        rc = take_step(errand, stg_dir_commit, err);
        job->unfinished = rc < 0;
    }
    if (rc == 0)
        stg_up_succeed(job, errand->change.found.etag);
    return rc;
}

static int put(struct stg_up_job *job, struct stg_error *err)
{
    AUTO_ERRAND errand = errand_new(job);
    if (!stg_up_is_marker(job->upload->url))
        return put_file(errand, err);
    int rc = take_step(errand, stg_dir_look, err);
    return rc < 0 ? rc : take_step(errand, stg_dir_make_folder, err);
}

static int delete_file(struct stg_up_job *job, struct stg_error *err)
{
    AUTO_ERRAND errand = errand_new(job);
    int rc = take_step(errand, stg_dir_look, err);
    if (rc < 0)
        return rc;
    if (stg_up_is_marker(job->upload->url))
        return take_step(errand, stg_dir_remove_folder, err);
    if (!stg_up_may_replace(job->upload, &errand->change.found))
        return stg_up_fail_conflict(job->upload, err);
    return errand->change.found.exists ? take_step(errand, stg_dir_remove, err) : 0;
}

static int is_link(struct stg_up_job *job, bool *link, struct stg_error *err)
{
    AUTO_ERRAND errand = errand_new(job);
    int rc = take_step(errand, stg_dir_look, err);
    *link = rc == 0 && stg_up_mark_is_link(&errand->change.found.mark);
    return rc;
}

const struct stg_up_backend stg_up_directory = {
    .put = put,
    .delete = delete_file,
    .abort = abort_draft,
    .is_link = is_link,
};
