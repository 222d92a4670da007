#include "policy/jobs.h"

#include "shardstage/scope.h"
#include "shardstage/text.h"

#include <errno.h>
#include <string.h>

enum { ID, ARRAY, USER, GROUP, STATE, START, PRIORITY, REASON, NODES, BUFFER, COMMENT, FIELDS };

/* Above any date in milliseconds, and any priority in thousands. */
#define TIER (INT64_C(1) << 43)

char *stg_queue_format(const char *mark)
{
    static const char *const names[FIELDS] = {
        "JobID",        "ArrayJobID", "UserID",   "GroupID",     "State",   "StartTime",
        "PriorityLong", "Reason",     "NodeList", "BurstBuffer", "Comment",
    };
    char *format = stg_copy("");
    for (size_t i = 0; i < FIELDS; i++) {
        STG_AUTO_FREE char *before = format;
        format = stg_format("%s%s%s:%s", before, i ? "," : "", names[i], mark);
    }
    return format;
}

static bool among(const char *word, const char *const *words)
{
    for (; *words; words++)
        if (strcmp(word, *words) == 0)
            return true;
    return false;
}

/* A state that we don't know keeps its lease. */
static enum stg_job_state state_of(const char *name)
{
    static const char *const pending[] = { "PENDING",       "REQUEUED",     "REQUEUE_HOLD",
                                           "RESV_DEL_HOLD", "SPECIAL_EXIT", NULL };
    static const char *const ended[] = {
        "COMPLETING", "COMPLETED", "CANCELLED", "FAILED",   "TIMEOUT",
        "NODE_FAIL",  "PREEMPTED", "BOOT_FAIL", "DEADLINE", "OUT_OF_MEMORY",
        "STAGE_OUT",  "REVOKED",   NULL,
    };
    return among(name, pending) ? STG_JOB_PENDING
           : among(name, ended) ? STG_JOB_ENDED
                                : STG_JOB_RUNNING;
}

/* -1 for words such as N/A. */
static int64_t number_of(const char *text)
{
    int64_t number = -1;
    struct stg_error ignored;
    return stg_number_parse(text, 0, UINT32_MAX, &number, &ignored) < 0 ? -1 : number;
}

static bool parse_job(char *const *fields, struct stg_queued_job *out)
{
    int64_t array = number_of(fields[ARRAY]);
    int64_t start_s = number_of(fields[START]);
    int64_t priority = number_of(fields[PRIORITY]);
    *out = (struct stg_queued_job){
        .id = number_of(fields[ID]),
        .array = array > 0 ? array : number_of(fields[ID]),
        .user = (uint32_t)number_of(fields[USER]),
        .group = (uint32_t)number_of(fields[GROUP]),
        .state = state_of(fields[STATE]),
        .start_ms = STG_MAX(start_s, 0) * 1000,
        .priority = (uint32_t)STG_MAX(priority, 0),
        .held = priority == 0,
        .dependent = stg_starts_with(fields[REASON], "Dependency"),
        .nodes = fields[NODES],
        .burst_buffer = fields[BUFFER],
        .comment = fields[COMMENT],
    };
    return out->id > 0 && number_of(fields[USER]) >= 0 && *fields[STATE];
}

int stg_queue_parse(char *text, const char *mark, struct stg_queue_listing *out,
                    struct stg_error *err)
{
    STG_AUTO_FREE struct stg_queued_job *jobs = NULL;
    size_t count = 0;
    for (size_t room = 0; *(text += strspn(text, " \n"));) {
        char *fields[FIELDS];
        for (size_t i = 0; i < FIELDS; i++) {
            char *end = strstr(text, mark);
            if (!end)
                return stg_fail(err, EBADMSG, NULL, "its output ends in the middle of a job");
            *end = '\0';
            fields[i] = stg_trim(text);
            text = end + strlen(mark);
        }
        if (count == room)
            jobs = stg_resize(jobs, room = 2 * room + 64, sizeof *jobs);
        if (!parse_job(fields, &jobs[count]))
            return stg_fail(err, EBADMSG, NULL, "it printed a job with the id '%s'", fields[ID]);
        /* The tasks of an array that have no id of their own yet each repeat the array's. */
        count += count == 0 || jobs[count].id != jobs[count - 1].id;
    }
    *out = (struct stg_queue_listing){ STG_TAKE(jobs), count };
    return 0;
}

int64_t stg_job_rank(const struct stg_queued_job *job, int64_t asked_ms)
{
    if (job->state == STG_JOB_RUNNING)
        return STG_RANK_RUNNING;
    int64_t order = (int64_t)(UINT32_MAX - job->priority) * 1000;
    if (job->held)
        return 3 * TIER + job->id;
    if (job->dependent)
        return 2 * TIER + order;
    if (job->start_ms > 0) /* estimates are whole seconds, and often the same one */
        return job->start_ms + job->id % 1000;
    return asked_ms > 0 ? asked_ms : TIER + order;
}
