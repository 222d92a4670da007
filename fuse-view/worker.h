/* worker.h - the process that answers the kernel, as a child of supervisor/supervisor.h.
 *
 * The first worker makes the tables and settles the terms with the kernel. Each later one mends the
 * tables, which its predecessor may have left at any instruction, and carries on. */
#pragma once

#include <stdbool.h>

/* A trial only reports whether this program could take over, and changes nothing. */
int stg_worker_main(int board_fd, bool trial, int argc, char **argv);
