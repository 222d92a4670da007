/* unit.h - cmocka, and assertions on calls that fill a struct stg_error. */
#pragma once

#include "shardstage/error.h"
#include "shardstage/object.h"
#include "shardstage/scope.h"
#include "shardstage/system.h"
#include "shardstage/text.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#define BLOCK STG_BLOCK_BYTES
#define PATIENCE_MS 30000

/* cmocka's own do not tell the analyser that they never return. */
#define FAIL(...)                                                                                  \
    do {                                                                                           \
        fail_msg(__VA_ARGS__);                                                                     \
        abort();                                                                                   \
    } while (0)

/* The next two give the call an `err` to name. */
#define MUST(call)                                                                                 \
    ({                                                                                             \
        struct stg_error err = { 0 };                                                              \
        int must_result = (call);                                                                  \
        if (must_result < 0)                                                                       \
            FAIL("%s gave %d: %s", #call, must_result, err.cause);                                 \
        must_result;                                                                               \
    })

#define MUST_FAIL(call, expected_code, words)                                                      \
    do {                                                                                           \
        struct stg_error err = { 0 };                                                              \
        int must_result = (call);                                                                  \
        if (must_result != -(expected_code) || !strstr(err.cause, words))                          \
            FAIL("%s gave %d: %s", #call, must_result, err.cause);                                 \
    } while (0)

#define AWAIT(condition)                                                                           \
    for (int64_t await_end_ms = stg_now_ms() + PATIENCE_MS; !(condition); stg_sleep_ms(2)) {       \
        if (stg_now_ms() > await_end_ms)                                                           \
            FAIL("waited in vain for %s", #condition);                                             \
    }

static inline uint64_t next_random(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return *seed >> 32;
}
