/* error.h - failures that carry a code, a cause and a remedy.
 *
 * Functions return 0 or a negative errno. Whoever knows the cause writes it, callers add context,
 * and only the edge prints it. The code decides the exit status, so choose it with care:
 *
 *   EINVAL, E2BIG, EEXIST   bad usage or configuration (2)   ENOSPC, EDQUOT   no space (5)
 *   ENOENT                  not found (3)                    EBADMSG          damaged data (6)
 *   EACCES, EPERM           not allowed (4)                  EHOSTUNREACH,    unreachable or
 *   ESTALE                  an object was replaced (1)       ETIMEDOUT          timed out (7)
 *   EPROTONOSUPPORT         a newer format (1)               any other        failed (1) */
#pragma once

struct stg_error {
    int code;         /* positive errno, for programs */
    char cause[512];  /* what failed, on what, and why */
    char remedy[256]; /* what to do next; empty when we do not know */
};

/* Fills err. In fmt, %m describes code. remedy may be NULL. Arguments may point into err. */
void stg_error_set(struct stg_error *err, int code, const char *remedy, const char *fmt, ...)
    __attribute__((format(printf, 4, 5)));

/* Fills err and yields -code, which is never 0. A macro, so that analysers see as much. */
#define stg_fail(err, code, ...)                                                                   \
    ({                                                                                             \
        int stg_code_ = (code);                                                                    \
        stg_error_set(err, stg_code_, __VA_ARGS__);                                                \
        stg_code_ > 0 ? -stg_code_ : -5 /* EIO */;                                                 \
    })

/* Puts "context: " before the cause. Returns -err->code. */
int stg_error_wrap(struct stg_error *err, const char *fmt, ...)
    __attribute__((format(printf, 2, 3)));

/* Replaces the remedy. Returns -err->code. */
int stg_error_advise(struct stg_error *err, const char *fmt, ...)
    __attribute__((format(printf, 2, 3)));

/* Prints "PROGRAM: cause" and the remedy to stderr, safe for a terminal. */
void stg_error_print(const char *program, const struct stg_error *err);

int stg_exit_status(int code);

/* "ENOENT" and back: codes cross the wire by name. What is unknown becomes EIO. */
const char *stg_errno_name(int code);
int stg_errno_parse(const char *name);
