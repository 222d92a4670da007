/* subprocess.h - running another program for its output, within limits. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The caller sets the first group and zeroes the rest. */
struct stg_subprocess {
    char *const *command; /* its first word is looked up on this process's PATH */
    char *const *environment;
    int64_t timeout_ms;
    size_t output_bytes_max;
    const _Atomic bool *cancelled;

    char *output; /* ends in a NUL; the caller frees it, whatever the result */
    size_t output_bytes;
    char complaint[256]; /* the start of its stderr */
    int status;          /* as from waitpid */
};

/* Blocks. The program has no input and no terminal. Returns 0 once it has ended, with whatever
 * status. Past a limit it is killed with its children, and the result is -ETIMEDOUT or -EFBIG. */
int stg_subprocess_run(struct stg_subprocess *subprocess);
