#include "shard/findings.h"

#include "shardstage/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void stg_finding_text(char *out, size_t size, const char *text)
{
    STG_AUTO_FREE char *printable = stg_text_printable(text);
    if (strlen(printable) < size) {
        snprintf(out, size, "%s", printable);
        return;
    }
    size_t length = size - sizeof "...";
    while (length > 0 && (printable[length] & 0xc0) == 0x80)
        length--;
    snprintf(out, size, "%.*s...", (int)length, printable);
}

bool stg_shard_is_damaged(const struct stg_shard_result *result)
{
    return result->problem_count > 0 && result->problems[0].is_error;
}

__attribute__((format(printf, 3, 0))) static void describe(struct stg_shard_problem *problem,
                                                           const struct stg_finding *finding,
                                                           const char *fmt, va_list args)
{
    char text[sizeof problem->message];
    vsnprintf(text, sizeof text, fmt, args);
    problem->offset = finding->offset;
    stg_finding_text(problem->kind, sizeof problem->kind, finding->kind);
    stg_finding_text(problem->remedy, sizeof problem->remedy, finding->remedy);
    stg_finding_text(problem->member, sizeof problem->member,
                     finding->member ? finding->member : "");
    STG_AUTO_FREE char *message =
        finding->offset == STG_SHARD_NO_OFFSET
            ? stg_copy(text)
            : stg_format("%s%sat offset %" PRIu64 ": %s", problem->member,
                         problem->member[0] ? " " : "", finding->offset, text);
    stg_finding_text(problem->message, sizeof problem->message, message);
}

void stg_finding_error(struct stg_shard_result *result, struct stg_finding finding, const char *fmt,
                       ...)
{
    if (stg_shard_is_damaged(result))
        return;
    size_t kept = STG_MIN(result->problem_count, (size_t)STG_SHARD_PROBLEMS_MAX - 1);
    memmove(&result->problems[1], &result->problems[0], kept * sizeof result->problems[0]);
    result->problem_count = kept + 1;
    result->problems[0] = (struct stg_shard_problem){ .is_error = true };
    va_list args;
    va_start(args, fmt);
    describe(&result->problems[0], &finding, fmt, args);
    va_end(args);
}

void stg_finding_warning(struct stg_shard_result *result, struct stg_finding finding,
                         const char *fmt, ...)
{
    if (result->problem_count == STG_SHARD_PROBLEMS_MAX)
        return;
    for (size_t i = 0; i < result->problem_count; i++)
        if (strcmp(result->problems[i].kind, finding.kind) == 0)
            return;
    va_list args;
    va_start(args, fmt);
    describe(&result->problems[result->problem_count++], &finding, fmt, args);
    va_end(args);
}
