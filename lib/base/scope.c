#include "shardstage/scope.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void *or_abort(void *memory)
{
    if (!memory) {
        fputs("shardstage: out of memory\n", stderr);
        abort();
    }
    return memory;
}

void *stg_alloc(size_t count, size_t size)
{
    return or_abort(calloc(count ? count : 1, size ? size : 1));
}

void *stg_resize(void *memory, size_t count, size_t size)
{
    return or_abort(reallocarray(memory, count ? count : 1, size ? size : 1));
}

char *stg_copy(const char *text)
{
    return or_abort(strdup(text));
}

char *stg_format(const char *fmt, ...)
{
    char *text = NULL;
    va_list args;
    va_start(args, fmt);
    int length = vasprintf(&text, fmt, args);
    va_end(args);
    return or_abort(length < 0 ? NULL : text);
}
