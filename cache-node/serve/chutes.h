/* chutes.h - sending part of a file to a socket without a copy through user space.
 *
 * A chute is a ring and a large pipe, through which a whole frame is spliced at once; sendfile
 * moves 64 KiB at a time, which costs a quarter more CPU. A stalled client keeps its chute, so
 * nobody waits for one: small frames, and any that find none free, use sendfile. Thread-safe. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct stg_chutes;

struct stg_chutes *stg_chutes_new(bool uring);
void stg_chutes_free(struct stg_chutes *chutes); /* once nothing is being sent */

/* Blocks as the socket does. Returns 0 or a negative errno: EIO if the file ends too soon. */
int stg_chutes_send(struct stg_chutes *chutes, int socket_fd, int fd, uint64_t offset,
                    uint32_t length);
