#include "outputs/job.h"

#include "jobs/book.h"
#include "outputs/edits.h"
#include "outputs/rights.h"
#include "outputs/routes.h"
#include "shardstage/text.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int stg_job_check_output(struct stg_service *service, const struct stg_caller *owner,
                         const struct stg_directive *directive, struct stg_error *err)
{
    STG_AUTO_TARGET target = { 0 };
    snprintf(target.ref.name, sizeof target.ref.name, "%s", directive->output);
    if (!*directive->output)
        return 0;
    if (stg_target_resolve(service, owner, STG_OR_OUTPUT, &target, err) < 0)
        return -err->code;
    if (!target.output)
        return stg_fail(err, EINVAL, "add one with `shardstage add NAME FOLDER --output`",
                        "%s is a dataset, not an output", target.ref.name);
    return stg_output_check_caller(service, &target.dataset, owner, err);
}

static bool mode_allows(const struct stg_inode *folder, const struct stg_person *person, int access)
{
    int shift = 0;
    for (size_t i = 0; i < person->gid_count; i++)
        shift = person->gids[i] == folder->gid ? 3 : shift;
    shift = person->uid == folder->uid ? 6 : shift;
    return person->uid == 0 || (folder->mode >> shift & access) == access;
}

/* What `mkdir -p` in the mount would ask of modes. The top folder's follows from the rules. */
static int check_modes(struct stg_outputs *outputs, const struct stg_output *output,
                       const char *path, const struct stg_person *person, struct stg_error *err)
{
    STG_AUTO_FREE char *copy = stg_copy(path);
    struct stg_inode folder = { .ino = output->id, .kind = STG_FOLDER, .mode = 0777 };
    for (char *rest = copy; rest && *rest && folder.kind == STG_FOLDER;) {
        const char *name = strsep(&rest, "/");
        int64_t ino = stg_tree_lookup(outputs, folder.ino, name);
        if (!mode_allows(&folder, person, ino ? X_OK : X_OK | W_OK))
            return stg_fail(err, EACCES, "choose another folder, or ask that one's owner",
                            "cannot make %s in %s: the mode of %.*s does not allow it", path,
                            output->dataset.name, (int)(name - copy), path);
        if (!stg_inode_load(outputs, ino, &folder))
            break;
    }
    return 0;
}

int stg_job_set_output(struct stg_service *service, int64_t job, const struct stg_caller *owner,
                       const struct stg_directive *directive, bool create, struct stg_error *err)
{
    struct stg_outputs *outputs = stg_outputs_of(service);
    STG_AUTO_OUTPUT output = { 0 };
    if (stg_job_check_output(service, owner, directive, err) < 0)
        return -err->code;
    if (!stg_output_load(outputs, stg_output_find(outputs->db, directive->output), &output))
        return 0;
    const struct stg_person *person = &owner->person;
    struct stg_inode like = { .uid = person->uid };
    for (size_t i = person->gid_count; i-- > 0;)
        like.gid = person->gids[i] == STG_NOBODY ? like.gid : person->gids[i];
    int64_t folder = 0;
    if (create &&
        (check_modes(outputs, &output, directive->subdir, person, err) < 0 ||
         stg_edit_make_folders(outputs, &output, directive->subdir, &like, &folder, err) < 0))
        return -err->code;
    stg_db_run(outputs->db,
               "UPDATE jobs SET output = ?1, subdir = ?2 WHERE id = ?3"
               " AND (output IS NOT ?1 OR subdir IS NOT ?2)",
               directive->output, directive->subdir, job);
    return 0;
}

json_t *stg_describe_job_output(struct stg_service *service, int64_t job,
                                const struct stg_caller *reader)
{
    STG_EACH_ROW (service->catalog->db,
                  "SELECT output, nullif(subdir, '') FROM jobs WHERE id = ? AND output IS NOT NULL",
                  job) {
        STG_AUTO_DATASET dataset = { 0 };
        const char *name = stg_row_text(&row, 0);
        bool visible = reader->admin ||
                       (stg_dataset_load(service->catalog, stg_dataset_find(service->catalog, name),
                                         &dataset) &&
                        stg_may_see(service, reader, &dataset));
        return json_pack("{s:s?, s:o}", "name", visible ? name : NULL, "subdir",
                         stg_json_from_text(visible ? stg_row_text(&row, 1) : NULL));
    }
    return json_null();
}
