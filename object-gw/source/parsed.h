/* parsed.h - a SOURCE after parsing. It never changes, so threads may share it. */
#pragma once

#include "shardstage/source.h"
#include "source/pattern.h"
#include "source/url.h"

/* With neither a pattern nor a list, scope is the one folder or object that is meant. */
struct stg_source {
    char *scope;

    struct stg_pattern_node *pattern; /* for the part of a URL after scope */
    char *literal;                    /* of `name@N`: the URL, should an object be called that */

    const char *list; /* borrowed */
    size_t list_size;
    uint32_t *lines; /* where each URL starts */

    size_t count; /* of names in the pattern or list */
};

/* The URL of name number index. False if that one has a wildcard. */
bool stg_source_name(const struct stg_source *source, size_t index, struct stg_gw_url *out);
