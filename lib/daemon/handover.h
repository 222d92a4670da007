/* handover.h - the daemon's side of the pid file, and of the socket beside it. */
#pragma once

#include "shardstage/config.h"

/* Returns the descriptor whose lock marks this process as alive. */
int stg_pid_file_claim(const char *path, struct stg_error *err);

int stg_handover_listen(const char *pid_file, struct stg_error *err);

/* Accepts a call of stg_daemon_reload and reads its variables. Returns the connection. */
int stg_handover_accept(int listener, struct stg_strings *environment);

/* Sends an outcome down a pipe or socket: error, or success if that is NULL. */
void stg_handover_answer(int fd, const struct stg_error *error);
