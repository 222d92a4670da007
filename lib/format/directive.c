#include "shardstage/directive.h"

#include "shardstage/scope.h"
#include "shardstage/text.h"

#include <errno.h>
#include <string.h>

#define SPACE " \t\r\n"
#define MARK "#STAGE"

static int add_dataset(struct stg_directive *out, const char *text, struct stg_error *err)
{
    struct stg_ref ref;
    if (stg_ref_parse(text, &ref, err) < 0)
        return -EINVAL;
    for (size_t i = 0; i < out->count; i++) {
        if (strcmp(out->datasets[i].name, ref.name) != 0)
            continue;
        if (out->datasets[i].version == ref.version)
            return 0;
        return stg_fail(err, EINVAL, "name one", "a job sees one version of %s", ref.name);
    }
    if (out->count == STG_JOB_DATASETS_MAX)
        return stg_fail(err, EINVAL, NULL, "a job can have at most %d datasets",
                        STG_JOB_DATASETS_MAX);
    out->datasets[out->count++] = ref;
    return 0;
}

static int parse_datasets(char *value, struct stg_directive *out, struct stg_error *err)
{
    while (value)
        if (add_dataset(out, strsep(&value, ","), err) < 0)
            return -EINVAL;
    return 0;
}

static bool is_subdir(const char *text)
{
    static const char allowed[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-/";
    STG_AUTO_FREE char *path = stg_format("/%s/", text);
    return strlen(text) <= STG_SUBDIR_MAX && !text[strspn(text, allowed)] && !strstr(path, "//") &&
           !strstr(path, "/./") && !strstr(path, "/../");
}

static int parse_output(char *value, struct stg_directive *out, struct stg_error *err)
{
    struct stg_ref ref;
    if (*value && value[strlen(value) - 1] == '/')
        value[strlen(value) - 1] = '\0';
    if (*value == '/' || strstr(value, "://"))
        return stg_fail(err, EINVAL, "give the name from `shardstage add NAME URL --output`",
                        "output= takes NAME or NAME/SUBDIR, not '%s'", value);
    if (stg_ref_parse(strsep(&value, "/"), &ref, err) < 0)
        return stg_error_wrap(err, "output");
    if (ref.version > 0)
        return stg_fail(err, EINVAL, "leave out the @ and the number", "an output has no versions");
    if (value && !is_subdir(value))
        return stg_fail(err, EINVAL,
                        "use up to 255 letters, digits and . _ - /, with no . or .. for a folder",
                        "'%s' cannot be a job's folder in %s", value, ref.name);
    const char *subdir = value ? value : "";
    if (*out->output && (strcmp(out->output, ref.name) != 0 || strcmp(out->subdir, subdir) != 0))
        return stg_fail(err, EINVAL, "name one", "a job has one output");
    memcpy(out->output, ref.name, sizeof out->output);
    memcpy(out->subdir, subdir, strlen(subdir) + 1);
    return 0;
}

static int parse_either(const char *key, const char *value, const char *off, const char *on,
                        bool *out, struct stg_error *err)
{
    *out = strcmp(value, on) == 0;
    if (*out || strcmp(value, off) == 0)
        return 0;
    return stg_fail(err, EINVAL, NULL, "%s is %s or %s, not '%s'", key, off, on, value);
}

static int parse_on_error(char *value, struct stg_directive *out, struct stg_error *err)
{
    return parse_either("on-error", value, "run", "hold", &out->hold, err);
}

static int parse_partial(char *value, struct stg_directive *out, struct stg_error *err)
{
    return parse_either("partial", value, "no", "yes", &out->partial, err);
}

static int parse_wait(char *value, struct stg_directive *out, struct stg_error *err)
{
    return stg_duration_parse(value, &out->wait_ms, err) < 0 ? stg_error_wrap(err, "wait") : 0;
}

static const struct key {
    const char *name;
    int (*parse)(char *value, struct stg_directive *out, struct stg_error *err);
} keys[] = {
    { "dataset", parse_datasets }, { "on-error", parse_on_error }, { "output", parse_output },
    { "partial", parse_partial },  { "wait", parse_wait },
};

static const struct key *key_of(const char *word)
{
    size_t length = strcspn(word, "=");
    for (size_t i = 0; i < STG_COUNT(keys) && word[length]; i++)
        if (strlen(keys[i].name) == length && strncmp(keys[i].name, word, length) == 0)
            return &keys[i];
    return NULL;
}

static int fail_unknown(char *word, struct stg_error *err)
{
    if (!strchr(word, '='))
        return stg_fail(err, EINVAL, "write it like dataset=cc3m,coco, with no spaces",
                        "'%s' is not KEY=VALUE", word);
    *strchr(word, '=') = '\0';
    struct stg_suggestion suggestion = { .word = word };
    for (size_t i = 0; i < STG_COUNT(keys); i++)
        stg_suggestion_offer(&suggestion, keys[i].name);
    stg_error_set(err, EINVAL, "the keys are dataset, output, on-error, wait and partial",
                  "unknown key '%s'", word);
    if (*suggestion.best)
        stg_error_advise(err, "did you mean %s?", suggestion.best);
    return -EINVAL;
}

int stg_directive_parse(const char *words, struct stg_directive *out, struct stg_error *err)
{
    if (strlen(words) > STG_DIRECTIVE_MAX)
        return stg_fail(err, EINVAL, NULL, "the directive is over %d bytes", STG_DIRECTIVE_MAX);
    *out = (struct stg_directive){ .wait_ms = -1 };
    STG_AUTO_FREE char *copy = stg_copy(words);
    char *state = NULL;
    for (char *word = strtok_r(copy, SPACE, &state); word; word = strtok_r(NULL, SPACE, &state)) {
        const struct key *key = key_of(word);
        if (!key)
            return fail_unknown(word, err);
        if (key->parse(strchr(word, '=') + 1, out, err) < 0)
            return -EINVAL;
    }
    if (out->count == 0 && !*out->output)
        return stg_fail(err, EINVAL, "add dataset=NAME or output=NAME",
                        "the directive names no dataset");
    return 0;
}

/* The words are never longer than the text that they come from, with a space after each. */
struct words {
    char *text;
    char *end;
};

static void append(struct words *words, const char *start, size_t length)
{
    if (words->end > words->text)
        *words->end++ = ' ';
    words->end = mempcpy(words->end, start, length);
}

char *stg_directive_of_script(const char *script)
{
    STG_AUTO_FREE char *text = stg_alloc(strlen(script) + 2, 1);
    struct words words = { text, text };
    bool found = false;
    for (const char *line = script + strspn(script, SPACE); *line == '#';) {
        size_t length = strcspn(line, "\r\n");
        if (stg_starts_with(line, MARK) && strchr(SPACE, line[strlen(MARK)])) {
            const char *start = line + strlen(MARK) + strspn(line + strlen(MARK), " \t");
            append(&words, start, strcspn(start, "#\r\n")); /* up to a comment */
            found = true;
        }
        line += length + strspn(line + length, SPACE);
    }
    return found ? STG_TAKE(text) : NULL;
}

/* A comment such as "output=/scratch/logs" was not written for us. */
static bool is_request(const char *word)
{
    struct stg_directive directive;
    struct stg_error ignored;
    return stg_starts_with(word, "dataset=") ||
           (stg_starts_with(word, "output=") &&
            stg_directive_parse(word, &directive, &ignored) == 0);
}

char *stg_directive_of_comment(const char *comment)
{
    STG_AUTO_FREE char *text = stg_alloc(strlen(comment) + 2, 1);
    STG_AUTO_FREE char *copy = stg_copy(comment);
    struct words words = { text, text };
    bool found = false;
    char *state = NULL;
    for (char *word = strtok_r(copy, SPACE ";", &state); word;
         word = strtok_r(NULL, SPACE ";", &state)) {
        if (key_of(word))
            append(&words, word, strlen(word));
        found |= is_request(word);
    }
    return found ? STG_TAKE(text) : NULL;
}
