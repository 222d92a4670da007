/* hostlist.h - lists of hosts in Slurm's notation, such as "head,store[01-04,07]". */
#pragma once

#include "shardstage/config.h"

#define STG_HOSTLIST_MAX 65536

/* Appends the names to out, in order. EINVAL for bad syntax, E2BIG past the limit. */
int stg_hostlist_expand(const char *text, struct stg_strings *out, struct stg_error *err);
