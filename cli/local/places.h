/* places.h - whether the folders that a configuration names suit one machine. */
#pragma once

#include "shardstage/config.h"

/* Fails with EINVAL if the mount would cover a file that the daemons need. With is_new, also if it
 * would cover anyone's files. */
int cli_places_check_mount(const struct stg_config *config, bool is_new, struct stg_error *err);

/* The space that is free where path is, or where it would be created. */
uint64_t cli_places_free_bytes(const char *path);

bool cli_places_is_empty(const char *dir); /* false if it cannot be listed */
