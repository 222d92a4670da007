/* writing.h - all that a run writes and removes.
 *
 * It writes only new files, in folders that it has just made. It removes only the paths that it
 * noted in bench->made, never a tree, so a file that someone else puts there stays. */
#pragma once

#include "bench/data.h"

/* Makes bench->scratch, which has one random name in all tasks. If any task can't, all fail. */
int cli_scratch_make(struct cli_bench *bench, struct stg_error *err);

/* Fails with EEXIST for a folder that is there. */
int cli_writing_folder(struct cli_bench *bench, const char *path, struct stg_error *err);
/* Makes whatever is missing of bench->dir. */
int cli_writing_top_folder(struct cli_bench *bench, struct stg_error *err);

/* Fails with ENOSPC unless the folder's file system has that much free, or does not say. */
int cli_writing_check_room(const char *folder, uint64_t bytes, struct stg_error *err);

struct cli_content {
    uint64_t seed;
    bool synced;
    bool quick;   /* repeats a megabyte, changed in each block, so that making it takes no time */
    uint32_t crc; /* is set to that of the file */
};

/* Creates the file with bytes that don't compress. */
int cli_writing_file(struct cli_hand *hand, const struct cli_file *file,
                     struct cli_content *content, struct stg_error *err);
/* Gives the file the name path + suffix, unless that is taken. */
int cli_writing_rename(struct cli_hand *hand, struct cli_file *file, const char *suffix,
                       struct stg_error *err);

/* These go back to when bench->made had `count` paths, removing the later ones or leaving them. */
void cli_writing_remove(struct cli_bench *bench, size_t count);
void cli_writing_keep(struct cli_bench *bench, size_t count);
