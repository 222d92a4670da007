/* pattern.c - making one name of a pattern, and testing a name against it.
 *
 * The parser's limit on nesting bounds all recursion here. */
#include "source/pattern.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* Writes a NUL too, and returns the length without it. */
static size_t write_member(const struct stg_pattern_node *range, uint64_t index, char *out)
{
    int64_t value = range->first + (int64_t)index * range->step;
    if (range->kind == STG_PATTERN_LETTERS)
        return (size_t)snprintf(out, 2, "%c", STG_PATTERN_ALPHABET[value]);
    return (size_t)snprintf(out, range->longest + 1, "%0*" PRId64, range->width, value);
}

/* Returns the end of what it wrote, or NULL on meeting a wildcard. */
static char *write_name(const struct stg_pattern_node *node, uint64_t index, char *out)
{
    struct stg_pattern_node *const *child = node->children;
    switch (node->kind) {
    case STG_PATTERN_TEXT:
        return stpcpy(out, node->text);
    case STG_PATTERN_STAR:
        return NULL;
    case STG_PATTERN_CHOICE:
        for (; index >= (*child)->count; child++)
            index -= (*child)->count;
        return write_name(*child, index, out);
    case STG_PATTERN_SEQUENCE: /* the rightmost part varies fastest */
        for (uint64_t i = 0, below = node->count; i < node->child_count && out; i++) {
            below /= child[i]->count;
            out = write_name(child[i], index / below % child[i]->count, out);
        }
        return out;
    default:
        return out + write_member(node, index, out);
    }
}

bool stg_pattern_name(const struct stg_pattern_node *pattern, uint64_t index, char *out)
{
    *out = '\0';
    char *end = write_name(pattern, index, out);
    if (end)
        *end = '\0';
    return end != NULL;
}

/* Matching carries the set of positions that the pattern so far can reach in the name. Unlike
 * backtracking, that takes no exponential time on many stars. */
struct subject {
    const char *name;
    size_t size;
};

/* What is known of a position. A star that matched nothing after a '/' names no folder. */
enum { REACHED = 1, BY_TEXT = 2 };

static bool is_member(const struct stg_pattern_node *range, const char *text, size_t size)
{
    char given[size + 1], made[range->longest + 1];
    memcpy(given, text, size);
    given[size] = '\0';
    int64_t value = range->kind == STG_PATTERN_LETTERS
                        ? (int64_t)strcspn(STG_PATTERN_ALPHABET, given)
                        : strtoll(given, NULL, 10);
    int64_t distance;
    if (__builtin_sub_overflow(value, range->first, &distance) || distance == INT64_MIN)
        return false;
    uint64_t index = (uint64_t)(distance / range->step);
    return index < range->count && write_member(range, index, made) == size &&
           strcmp(made, given) == 0;
}

static void step_leaf(const struct stg_pattern_node *leaf, const struct subject *subject,
                      size_t from, uint8_t start, uint8_t *reached)
{
    const char *rest = subject->name + from;
    if (leaf->kind == STG_PATTERN_TEXT) {
        if (strncmp(rest, leaf->text, leaf->longest) == 0)
            reached[from + leaf->longest] |= leaf->longest > 0 ? REACHED | BY_TEXT : start;
    } else if (leaf->kind == STG_PATTERN_STAR) {
        for (size_t size = strcspn(rest, "/") + 1; size-- > 0;)
            reached[from + size] |= REACHED;
    } else {
        for (size_t size = 1; size <= leaf->longest && from + size <= subject->size; size++)
            reached[from + size] |= is_member(leaf, rest, size) ? REACHED : 0;
    }
}

/* Adds to reached every position that node leads to from one in starts. */
static void step(const struct stg_pattern_node *node, const struct subject *subject,
                 const uint8_t *starts, uint8_t *reached)
{
    size_t positions = subject->size + 1;
    if (node->kind == STG_PATTERN_CHOICE) {
        for (size_t i = 0; i < node->child_count; i++)
            step(node->children[i], subject, starts, reached);
    } else if (node->kind == STG_PATTERN_SEQUENCE) {
        uint8_t now[positions], next[positions];
        memcpy(now, starts, positions);
        for (size_t i = 0; i < node->child_count; i++) {
            memset(next, 0, positions);
            step(node->children[i], subject, now, next);
            memcpy(now, next, positions);
        }
        for (size_t at = 0; at < positions; at++)
            reached[at] |= now[at];
    } else {
        for (size_t at = 0; at < positions; at++)
            if (starts[at])
                step_leaf(node, subject, at, starts[at], reached);
    }
}

bool stg_pattern_covers(const struct stg_pattern_node *pattern, const char *name)
{
    const struct subject subject = { name, strlen(name) };
    uint8_t starts[STG_URL_MAX + 1], reached[STG_URL_MAX + 1];
    if (subject.size == 0 || subject.size > STG_URL_MAX)
        return false;
    memset(starts, 0, subject.size + 1);
    memset(reached, 0, subject.size + 1);
    starts[0] = REACHED;
    step(pattern, &subject, starts, reached);
    for (size_t at = 1; at <= subject.size; at++)
        if (name[at - 1] == '/' ? reached[at] & BY_TEXT : reached[at] && at == subject.size)
            return true;
    return false;
}

/* Whether it stands for no text at all, as an alternative of "{a,}" does. */
static bool may_vanish(const struct stg_pattern_node *node)
{
    size_t vanishing = 0;
    for (size_t i = 0; i < node->child_count; i++)
        vanishing += may_vanish(node->children[i]);
    if (node->kind == STG_PATTERN_CHOICE)
        return vanishing > 0;
    if (node->kind == STG_PATTERN_SEQUENCE)
        return vanishing == node->child_count;
    return node->kind == STG_PATTERN_TEXT && node->longest == 0;
}

bool stg_pattern_names_folders(const struct stg_pattern_node *pattern)
{
    size_t count = pattern->child_count;
    if (pattern->kind == STG_PATTERN_TEXT)
        return pattern->longest > 0 && pattern->text[pattern->longest - 1] == '/';
    for (size_t i = count; i-- > 0;) {
        if (stg_pattern_names_folders(pattern->children[i]))
            return true;
        if (pattern->kind == STG_PATTERN_SEQUENCE && !may_vanish(pattern->children[i]))
            break;
    }
    return false;
}
