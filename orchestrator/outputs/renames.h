/* renames.h - renames that a restored catalog has forgotten, and a file's own node remembers.
 *
 * Without them, one folder of a checkpoint could come back as two: the files that the backup knew
 * under the old name, and the rest under the new. A label that was not renamed in the time that
 * the catalog lacks may be out of date itself, and is not believed. */
#pragma once

#include "outputs/tree.h"

#include <jansson.h>

/* For the report of a blob that is the file's content. It never replaces another file. */
void stg_rename_recover(struct stg_outputs *outputs, const struct stg_inode *inode,
                        const json_t *report);
