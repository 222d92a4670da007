/* pattern.h - braces as webdataset expands them, and `*` within one path component. No I/O.
 *
 * A pattern is never expanded as a whole: any of its names can be made from its index. */
#pragma once

#include "shardstage/error.h"
#include "shardstage/object.h"
#include "shardstage/scope.h"

struct stg_pattern_node {
    enum {
        STG_PATTERN_TEXT,
        STG_PATTERN_STAR,
        STG_PATTERN_NUMBERS,
        STG_PATTERN_LETTERS,
        STG_PATTERN_SEQUENCE,
        STG_PATTERN_CHOICE,
    } kind;
    uint64_t count;   /* of names; saturates */
    size_t longest;   /* bytes in the longest name */
    unsigned slashes; /* the most in any name */
    bool has_star;
    char *text;          /* TEXT */
    int64_t first, step; /* NUMBERS; LETTERS, as places in STG_PATTERN_ALPHABET */
    int width;           /* NUMBERS: zeros pad to this */
    struct stg_pattern_node **children;
    size_t child_count;
};

#define STG_PATTERN_ALPHABET "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

/* Yields a SEQUENCE in which no two TEXT nodes are neighbours. EINVAL for unbalanced braces. */
int stg_pattern_parse(const char *text, struct stg_pattern_node **out, struct stg_error *err);
void stg_pattern_free(struct stg_pattern_node *node); /* accepts NULL */
STG_DEFINE_AUTO(struct stg_pattern_node *, stg_pattern_free)

/* Writes name number index, which needs longest + 1 bytes. False if that one has a wildcard. */
bool stg_pattern_name(const struct stg_pattern_node *pattern, uint64_t index, char *out);

/* Whether the pattern stands for name, or for a folder (ending in '/') that name is below. */
bool stg_pattern_covers(const struct stg_pattern_node *pattern, const char *name);

/* Whether any of its names can end in '/'. */
bool stg_pattern_names_folders(const struct stg_pattern_node *pattern);
