#include "inspect/pass.h"

#include "shardstage/api.h"
#include "shardstage/shard.h"
#include "shardstage/text.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define COUNTS_BYTES_MAX (STG_API_BODY_MAX / 4) /* as JSON, since they travel in one report */

struct stg_pass {
    struct stg_shard_checker *checker;
    uint64_t offset;
    uint64_t size;
    bool is_info;
    uint8_t *info; /* all of a dataset_info.json, unless that is too large */
    struct stg_audit *audit;
    struct stg_error unaudited; /* why the store could not be asked; else its code is 0 */
};

struct stg_pass *stg_pass_new(const struct stg_object *object)
{
    struct stg_pass *pass = stg_alloc(1, sizeof *pass);
    const char *slash = strrchr(object->url, '/');
    pass->checker = stg_shard_checker_new(object->url, object->size, NULL);
    pass->size = object->size;
    pass->is_info = slash && strcmp(slash + 1, STG_SHARD_INFO_NAME) == 0;
    if (pass->is_info && object->size <= STG_SHARD_INFO_MAX)
        pass->info = stg_alloc(object->size, 1);
    return pass;
}

int stg_pass_audit(struct stg_pass *pass, struct stg_auditor *auditor,
                   const struct stg_object *object, struct stg_error *err)
{
    int rc = stg_audit_begin(auditor, object, &pass->audit, err);
    if (rc < 0)
        pass->unaudited = *err;
    return rc == -ECANCELED ? rc : 0;
}

void stg_pass_free(struct stg_pass *pass)
{
    if (!pass)
        return;
    stg_shard_checker_free(pass->checker);
    stg_audit_free(pass->audit);
    free(pass->info);
    free(pass);
}

uint64_t stg_pass_feed(struct stg_pass *pass, const uint8_t *bytes, size_t size)
{
    if (pass->info)
        memcpy(pass->info + pass->offset, bytes, size);
    if (pass->audit)
        stg_audit_add(pass->audit, bytes, size);
    stg_shard_feed(pass->checker, bytes, size);
    pass->offset += size;
    if (pass->info || pass->audit)
        return pass->offset;
    if (stg_shard_done(pass->checker))
        return pass->size;
    uint64_t unread = stg_shard_skippable(pass->checker);
    stg_shard_skip(pass->checker, unread);
    return pass->offset += unread;
}

static int read_counts(const struct stg_pass *pass, json_t **out, struct stg_error *err)
{
    if (!pass->info)
        return stg_fail(err, E2BIG, NULL, "it is over %s", stg_size_text(STG_SHARD_INFO_MAX).text);
    STG_AUTO(stg_shard_counts_freep) struct stg_shard_counts *counts = NULL;
    if (stg_shard_counts_parse(pass->info, pass->size, &counts, err) < 0)
        return -err->code;
    STG_AUTO_JSON json_t *json = stg_shard_counts_to_json(counts);
    if (json_dumpb(json, NULL, 0, JSON_COMPACT) > COUNTS_BYTES_MAX)
        return stg_fail(err, E2BIG, NULL, "its %zu names and counts take over %s",
                        json_object_size(json), stg_size_text(COUNTS_BYTES_MAX).text);
    *out = STG_TAKE(json);
    return 0;
}

/* Errors come first, and push the last problem out if need be. */
static void add_problem(struct stg_shard_result *result, struct stg_shard_problem problem,
                        const char *preface, const struct stg_error *error)
{
    size_t at = problem.is_error ? 0 : result->problem_count;
    if (at == STG_SHARD_PROBLEMS_MAX)
        return;
    STG_AUTO_FREE char *cause = stg_text_printable(error->cause);
    snprintf(problem.message, sizeof problem.message, "%s%.280s", preface, cause);
    problem.offset = STG_SHARD_NO_OFFSET;
    result->problem_count = STG_MIN(result->problem_count + 1, STG_SHARD_PROBLEMS_MAX);
    memmove(&result->problems[at + 1], &result->problems[at],
            (result->problem_count - 1 - at) * sizeof problem);
    result->problems[at] = problem;
}

static void warn_of_unused_counts(struct stg_shard_result *result, const struct stg_error *error)
{
    const struct stg_shard_problem problem = {
        .kind = "unusable-counts",
        .remedy = "without them, a shard that was cut between two records goes unnoticed",
    };
    add_problem(result, problem, "its counts are not used: ", error);
}

static void conclude_audit(const struct stg_pass *pass, struct stg_shard_result *result)
{
    struct stg_shard_problem problem = { .is_error = true, .kind = "store-checksum" };
    struct stg_error error;
    if (pass->audit && stg_audit_end(pass->audit, &error) < 0) {
        snprintf(problem.remedy, sizeof problem.remedy, "%.159s", error.remedy);
        add_problem(result, problem, "", &error);
    }
    if (pass->unaudited.code)
        add_problem(result,
                    (struct stg_shard_problem){ .kind = "no-store-checksum",
                                                .remedy = "it was checked in every other way" },
                    "the store could not be asked for its checksum: ", &pass->unaudited);
}

json_t *stg_pass_verdict(struct stg_pass *pass)
{
    struct stg_shard_result result;
    struct stg_error error;
    STG_AUTO_JSON json_t *counts = NULL;
    stg_shard_finish(pass->checker, &result);
    if (pass->is_info && read_counts(pass, &counts, &error) < 0)
        warn_of_unused_counts(&result, &error);
    conclude_audit(pass, &result);
    json_t *verdict = stg_shard_result_to_json(&result);
    if (json_object_size(counts) > 0)
        json_object_set(verdict, "counts", counts);
    return verdict;
}
