/* folder.h - the folder that an index goes to.
 *
 * Files are written to a hidden draft inside it and moved into place when all are whole, so a
 * refusal or a failed write leaves an earlier index as it was. Names are relative paths. */
#pragma once

#include "shardstage/config.h"

#include <stdio.h>

/* Start it zeroed. */
struct cli_folder {
    char *path;
    char *draft;
    struct stg_strings names; /* of the files in the draft */
};

int cli_folder_open(struct cli_folder *folder, const char *path, struct stg_error *err);
void cli_folder_clear(struct cli_folder *folder); /* removes the draft */

/* Lists name, and gives the path at which the caller must make it, and which the caller frees. */
int cli_folder_reserve(struct cli_folder *folder, const char *name, char **path,
                       struct stg_error *err);

/* Writes head, and then all that was written to body, which may be NULL. */
int cli_folder_write(struct cli_folder *folder, const char *name, const char *head, FILE *body,
                     struct stg_error *err);

/* Whether the folder itself, not the draft, has such a file. */
bool cli_folder_has(const struct cli_folder *folder, const char *name);

int cli_folder_publish(struct cli_folder *folder, struct stg_error *err);
