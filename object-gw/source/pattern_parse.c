/* pattern_parse.c - from text to a tree, by the rules of Python's braceexpand. */
#include "source/pattern.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define NESTING_MAX 16
#define DIGITS_MAX 18

struct span {
    const char *at, *end;
};

static void parse_into(struct stg_pattern_node *sequence, struct span span);

static struct stg_pattern_node *node_new(struct stg_pattern_node value)
{
    struct stg_pattern_node *node = stg_alloc(1, sizeof *node);
    *node = value;
    return node;
}

void stg_pattern_free(struct stg_pattern_node *node)
{
    if (!node)
        return;
    for (size_t i = 0; i < node->child_count; i++)
        stg_pattern_free(node->children[i]);
    free(node->children);
    free(node->text);
    free(node);
}

static void adopt(struct stg_pattern_node *parent, struct stg_pattern_node *child)
{
    parent->children =
        stg_resize(parent->children, parent->child_count + 1, sizeof(struct stg_pattern_node *));
    parent->children[parent->child_count++] = child;
    parent->has_star |= child->has_star;
    bool overflow;
    if (parent->kind == STG_PATTERN_SEQUENCE) {
        overflow = __builtin_mul_overflow(parent->count, child->count, &parent->count);
        parent->longest += child->longest;
        parent->slashes += child->slashes;
    } else {
        overflow = __builtin_add_overflow(parent->count, child->count, &parent->count);
        parent->longest = STG_MAX(parent->longest, child->longest);
        parent->slashes = STG_MAX(parent->slashes, child->slashes);
    }
    if (overflow)
        parent->count = UINT64_MAX;
}

static void add_character(struct stg_pattern_node *sequence, char character)
{
    size_t count = sequence->child_count;
    if (count == 0 || sequence->children[count - 1]->kind != STG_PATTERN_TEXT)
        adopt(sequence, node_new((struct stg_pattern_node){ STG_PATTERN_TEXT, .count = 1 }));
    struct stg_pattern_node *node = sequence->children[sequence->child_count - 1];
    node->text = stg_resize(node->text, node->longest + 2, 1);
    node->text[node->longest++] = character;
    node->text[node->longest] = '\0';
    sequence->longest++;
    sequence->slashes += character == '/';
}

/* The first of the characters in stops that is neither escaped nor in inner braces; else end. */
static const char *find_outer(struct span span, const char *stops)
{
    int depth = 0;
    for (const char *at = span.at; at < span.end; at++) {
        if (*at == '\\' && at + 1 < span.end)
            at++;
        else if (depth == 0 && strchr(stops, *at))
            return at;
        else
            depth += (*at == '{') - (*at == '}');
    }
    return span.end;
}

static bool take_dots(struct span *span)
{
    if (span->end - span->at < 2 || strncmp(span->at, "..", 2) != 0)
        return false;
    span->at += 2;
    return true;
}

/* One end of a range, or its step. */
struct bound {
    int64_t value;
    int size;
    bool letter, padded;
};

static bool take_bound(struct span *span, struct bound *out)
{
    const char *letter = span->at < span->end ? strchr(STG_PATTERN_ALPHABET, *span->at) : NULL;
    if (letter) {
        *out =
            (struct bound){ .value = (int64_t)strcspn(STG_PATTERN_ALPHABET, (char[]){ *letter, 0 }),
                            .size = 1,
                            .letter = true };
        span->at++;
        return true;
    }
    const char *digits = span->at + (*span->at == '-');
    size_t count = strspn(digits, "0123456789");
    if (count == 0 || count - strspn(digits, "0") > DIGITS_MAX)
        return false;
    *out = (struct bound){ .value = strtoll(span->at, NULL, 10),
                           .size = (int)(digits + count - span->at),
                           .padded = digits[0] == '0' && count > 1 };
    span->at = digits + count;
    return true;
}

/* "A..B" or "A..B..STEP"; NULL for anything else. */
static struct stg_pattern_node *parse_range(struct span span)
{
    struct bound from, to, by = { .value = 1 };
    if (!take_bound(&span, &from) || !take_dots(&span) || !take_bound(&span, &to) ||
        (take_dots(&span) && !take_bound(&span, &by)))
        return NULL;
    if (span.at != span.end || from.letter != to.letter || by.letter)
        return NULL;
    int64_t step = by.value == 0 ? 1 : llabs(by.value);
    int longest = STG_MAX(from.size, to.size);
    return node_new((struct stg_pattern_node){
        .kind = from.letter ? STG_PATTERN_LETTERS : STG_PATTERN_NUMBERS,
        .count = (uint64_t)(llabs(to.value - from.value) / step) + 1,
        .longest = (size_t)longest,
        .first = from.value,
        .step = to.value < from.value ? -step : step,
        .width = from.padded || to.padded ? longest : 0,
    });
}

static struct stg_pattern_node *parse_sequence(struct span span)
{
    struct stg_pattern_node *sequence =
        node_new((struct stg_pattern_node){ STG_PATTERN_SEQUENCE, .count = 1 });
    parse_into(sequence, span);
    return sequence;
}

/* "A,B,C"; NULL without a comma. */
static struct stg_pattern_node *parse_choice(struct span span)
{
    if (find_outer(span, ",") == span.end)
        return NULL;
    struct stg_pattern_node *choice =
        node_new((struct stg_pattern_node){ .kind = STG_PATTERN_CHOICE });
    while (span.at <= span.end) {
        const char *comma = find_outer(span, ",");
        adopt(choice, parse_sequence((struct span){ span.at, comma }));
        span.at = comma + 1;
    }
    return choice;
}

static void parse_braces(struct stg_pattern_node *sequence, struct span inside)
{
    struct stg_pattern_node *node = parse_range(inside);
    if (!node)
        node = parse_choice(inside);
    if (node) {
        adopt(sequence, node);
        return;
    }
    add_character(sequence, '{');
    parse_into(sequence, inside);
    add_character(sequence, '}');
}

static void parse_into(struct stg_pattern_node *sequence, struct span span)
{
    for (const char *at = span.at; at < span.end; at++) {
        if (*at == '\\' && at + 1 < span.end) {
            add_character(sequence, *++at);
        } else if (*at == '*') {
            adopt(sequence, node_new((struct stg_pattern_node){ STG_PATTERN_STAR, .count = 1,
                                                                .longest = 1, .has_star = true }));
        } else if (*at == '{') {
            const char *close = find_outer((struct span){ at + 1, span.end }, "}");
            parse_braces(sequence, (struct span){ at + 1, close });
            at = close;
        } else {
            add_character(sequence, *at);
        }
    }
}

static const char *check_syntax(const char *text)
{
    int depth = 0;
    for (const char *at = text; *at; at++) {
        if (*at == '\\' && at[1])
            at++;
        else if (at[0] == '*' && at[1] == '*')
            return "has '**', but '*' never crosses a '/' (a folder stands for all below it)";
        else
            depth += (*at == '{') - (*at == '}');
        if (depth < 0)
            return "has a '}' that closes nothing";
        if (depth > NESTING_MAX)
            return "nests its braces too deeply";
    }
    return depth > 0 ? "has a '{' that is never closed" : NULL;
}

int stg_pattern_parse(const char *text, struct stg_pattern_node **out, struct stg_error *err)
{
    const char *problem = check_syntax(text);
    if (problem)
        return stg_fail(err, EINVAL,
                        "write a pattern like {000..999}, {a,b} or *.tar; a backslash makes the "
                        "next character literal",
                        "the pattern %.300s %s", text, problem);
    *out = parse_sequence((struct span){ text, text + strlen(text) });
    return 0;
}
