/* scope.h - release at the end of a scope, and allocation of small things. */
#pragma once

#include <stddef.h>
#include <stdlib.h>
#include <unistd.h>

#define STG_COUNT(array) (sizeof(array) / sizeof((array)[0]))
/* Each argument is evaluated once: many are clocks or queries, whose second answer may differ. */
#define STG_MIN(a, b) STG_PICK(a, <, b, __COUNTER__)
#define STG_MAX(a, b) STG_PICK(a, >, b, __COUNTER__)
#define STG_PICK(a, op, b, n) STG_PICK_NUMBERED(a, op, b, n)
#define STG_PICK_NUMBERED(a, op, b, n)                                                             \
    ({                                                                                             \
        __typeof__(1 ? (a) : (b)) left_##n = (a), right_##n = (b);                                 \
        left_##n op right_##n ? left_##n : right_##n;                                              \
    })

#define STG_AUTO(release) __attribute__((cleanup(release)))
#define STG_AUTO_CLOSE STG_AUTO(stg_close_fdp) /* skips -1 */
#define STG_AUTO_FREE STG_AUTO(stg_freep)

/* Defines RELEASEp for use as STG_AUTO(RELEASEp). It skips NULL. */
#define STG_DEFINE_AUTO(type, release)                                                             \
    __attribute__((unused)) static inline void release##p(__typeof__(type) *pointer)               \
    {                                                                                              \
        if (*pointer)                                                                              \
            release(*pointer);                                                                     \
    }

/* Hands a pointer over, leaving NULL. */
#define STG_TAKE(pointer)                                                                          \
    ({                                                                                             \
        __typeof__(pointer) stg_taken_ = (pointer);                                                \
        (pointer) = NULL;                                                                          \
        stg_taken_;                                                                                \
    })

static inline void stg_close_fdp(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}

static inline void stg_freep(void *pointer)
{
    free(*(void **)pointer);
}

/* Hands a descriptor over, leaving -1. */
static inline int stg_take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

/* For allocations whose size is small or bounded by a stated limit. They abort when memory is
 * gone, which every program survives as it does kill -9. Data buffers use malloc and report. */
void *stg_alloc(size_t count, size_t size) __attribute__((returns_nonnull)); /* zeroed */
void *stg_resize(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));
char *stg_copy(const char *text) __attribute__((returns_nonnull));
char *stg_format(const char *fmt, ...) __attribute__((format(printf, 1, 2), returns_nonnull));
