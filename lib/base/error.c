#include "shardstage/error.h"

#include "shardstage/scope.h"
#include "shardstage/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define ERRNO_LIMIT 134

static const struct {
    int code;
    int status;
} exit_statuses[] = {
    { EINVAL, 2 },       { E2BIG, 2 },       { EEXIST, 2 },    { ENOENT, 3 },  { EACCES, 4 },
    { EPERM, 4 },        { ENOSPC, 5 },      { EDQUOT, 5 },    { EBADMSG, 6 }, { EHOSTUNREACH, 7 },
    { ECONNREFUSED, 7 }, { ENETUNREACH, 7 }, { ETIMEDOUT, 7 },
};

/* A cause ends with its reason, so an overlong one loses its middle. */
static void copy_shortened(char *out, size_t size, const char *text)
{
    size_t length = strlen(text);
    if (length < size) {
        memcpy(out, text, length + 1);
        return;
    }
    size_t head = (size - 4) / 2;
    const char *tail = text + length - head;
    for (int i = 0; i < 3; i++) { /* cut between UTF-8 characters */
        head -= (text[head] & 0xc0) == 0x80;
        tail += (*tail & 0xc0) == 0x80;
    }
    snprintf(out, size, "%.*s...%s", (int)head, text, tail);
}

void stg_error_set(struct stg_error *err, int code, const char *remedy, const char *fmt, ...)
{
    char cause[16384];
    struct stg_error made = { .code = code > 0 ? code : EIO };
    va_list args;
    va_start(args, fmt);
    errno = made.code;
    vsnprintf(cause, sizeof cause, fmt, args);
    va_end(args);
    copy_shortened(made.cause, sizeof made.cause, cause);
    copy_shortened(made.remedy, sizeof made.remedy, remedy ? remedy : "");
    *err = made;
}

int stg_error_wrap(struct stg_error *err, const char *fmt, ...)
{
    char context[8192];
    va_list args;
    va_start(args, fmt);
    vsnprintf(context, sizeof context, fmt, args);
    va_end(args);
    return stg_fail(err, err->code, err->remedy, "%s: %s", context, err->cause);
}

int stg_error_advise(struct stg_error *err, const char *fmt, ...)
{
    char remedy[8192];
    va_list args;
    va_start(args, fmt);
    vsnprintf(remedy, sizeof remedy, fmt, args);
    va_end(args);
    copy_shortened(err->remedy, sizeof err->remedy, remedy);
    return -err->code;
}

void stg_error_print(const char *program, const struct stg_error *err)
{
    STG_AUTO_FREE char *cause = stg_text_printable(err->cause);
    STG_AUTO_FREE char *remedy = stg_text_printable(err->remedy);
    fprintf(stderr, "%s: %s\n", program, cause);
    if (*remedy)
        fprintf(stderr, "  hint: %s\n", remedy);
}

int stg_exit_status(int code)
{
    for (size_t i = 0; i < STG_COUNT(exit_statuses); i++)
        if (exit_statuses[i].code == code)
            return exit_statuses[i].status;
    return code == 0 ? 0 : 1;
}

const char *stg_errno_name(int code)
{
    const char *name = code > 0 ? strerrorname_np(code) : NULL;
    return name ? name : "EIO";
}

int stg_errno_parse(const char *name)
{
    for (int code = 1; code < ERRNO_LIMIT; code++) {
        const char *known = strerrorname_np(code);
        if (known && strcmp(known, name) == 0)
            return code;
    }
    return EIO;
}
