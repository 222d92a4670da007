/* names.c - finding the objects of a pattern or list in few requests.
 *
 * One page of a listing answers for a thousand names, so many names are first sought by listing
 * the prefix that they share. That scan is given up if it meets mostly other keys or is not
 * allowed. Whatever is still open is then looked up by name, many at a time. */
#include "source/collector.h"
#include "source/wanted.h"

#include "shardstage/text.h"

#include <errno.h>
#include <string.h>

#define FEW_NAMES 16          /* one round of lookups beats any listing */
#define STRANGERS_PER_NAME 10 /* a page takes about as long as a hundred parallel lookups */
#define STRANGERS_FREE 2000
#define GROUPS_MAX 64
#define BATCH_NAMES 1024

/* The names in one bucket. */
struct group {
    char *prefix; /* which they all begin with */
    size_t count;
};

struct search {
    struct stg_collector *collector;
    const struct stg_source *source;
    struct stg_wanted wanted;
    struct group groups[GROUPS_MAX];
    size_t group_count;
    uint64_t strangers_left; /* keys of no interest that the scan may still meet */
    bool whole_folders;      /* the scan goes to any depth */
    bool scanned_all;        /* so what is still open is missing */
    struct stg_strings batch;
    size_t open_count;
};

static void clear_search(struct search *search)
{
    for (size_t i = 0; i < search->group_count; i++)
        free(search->groups[i].prefix);
    stg_wanted_clear(&search->wanted);
    stg_strings_clear(&search->batch);
}

static bool has_wildcard(const struct stg_source *source)
{
    return source->pattern && source->pattern->has_star;
}

static bool mark(struct search *search, const char *url, size_t size, enum stg_wanted_state state)
{
    size_t index = stg_wanted_find(&search->wanted, url, size);
    if (index != STG_WANTED_NONE && search->wanted.states[index] < state)
        search->wanted.states[index] = state;
    return index != STG_WANTED_NONE;
}

static bool is_in_named_folder(struct search *search, const char *url)
{
    bool named = false;
    for (const char *at = url + search->collector->top_size - 1; (at = strchr(at, '/')); at++) {
        size_t size = (size_t)(at - url);
        named |= mark(search, url, size, STG_WANTED_GLIMPSED);
        named |= mark(search, url, size + 1, STG_WANTED_GLIMPSED);
    }
    return named;
}

static int take_scanned(void *context, const struct stg_gw_entry *entry, struct stg_error *err)
{
    struct search *search = context;
    const char *url = entry->url;
    size_t size = strlen(url);
    bool wanted =
        size < STG_URL_MAX && !stg_gw_is_folder(url) && mark(search, url, size, STG_WANTED_SETTLED);
    if (size < STG_URL_MAX && search->whole_folders)
        wanted |= is_in_named_folder(search, url);
    if (!wanted && has_wildcard(search->source))
        wanted = stg_pattern_covers(search->source->pattern, url + search->collector->top_size);
    if (wanted)
        return stg_collector_take(search->collector, entry, err);
    return search->strangers_left-- > 0 ? 0 : STG_GW_STOP;
}

/* A folder counts as found only if the scan that met it ran to its end. */
static int scan(struct search *search, const char *prefix, unsigned depth, struct stg_error *err)
{
    struct stg_gw_survey *survey = &search->collector->survey;
    search->whole_folders = depth == 0;
    int rc = survey->store->backend->list(survey, prefix, depth, take_scanned, search, err);
    for (size_t i = 0; i < search->source->count; i++)
        if (search->wanted.states[i] == STG_WANTED_GLIMPSED)
            search->wanted.states[i] = rc == 0 ? STG_WANTED_SETTLED : STG_WANTED_OPEN;
    return rc;
}

static int scan_for_wildcard(struct search *search, struct stg_error *err)
{
    const struct stg_pattern_node *pattern = search->source->pattern;
    STG_AUTO_FREE char *prefix =
        stg_format("%s%s", search->source->scope, pattern->children[0]->text);
    search->strangers_left = UINT64_MAX;
    return scan(search, prefix, stg_pattern_names_folders(pattern) ? 0 : pattern->slashes + 1, err);
}

/* Names in further buckets than the table holds are simply looked up. */
static void add_to_group(struct search *search, const char *url)
{
    size_t origin_size = stg_gw_url_origin_size(url);
    for (size_t i = 0; i < search->group_count; i++) {
        struct group *group = &search->groups[i];
        size_t shared = stg_gw_shared_size(group->prefix, url, SIZE_MAX);
        if (shared >= origin_size) {
            group->prefix[shared] = '\0';
            group->count++;
            return;
        }
    }
    if (search->group_count < GROUPS_MAX)
        search->groups[search->group_count++] = (struct group){ stg_copy(url), 1 };
}

/* Returns 1 if the scan ran to its end. */
static int scan_group(struct search *search, struct group *group, struct stg_error *err)
{
    if (group->count <= FEW_NAMES)
        return 0;
    /* Stores refuse a prefix that ends in half a UTF-8 character, or in a dot after a slash. */
    size_t size = strlen(group->prefix);
    while ((group->prefix[size - 1] & 0x80) || group->prefix[size - 1] == '.')
        group->prefix[--size] = '\0';
    search->strangers_left = STRANGERS_FREE + STRANGERS_PER_NAME * (uint64_t)group->count;
    int rc = scan(search, group->prefix, 0, err);
    if (rc == STG_GW_STOP || rc == -EACCES)
        return 0;
    return rc < 0 ? rc : 1;
}

static int scan_groups(struct search *search, struct stg_error *err)
{
    for (size_t i = 0; i < search->source->count; i++) {
        struct stg_gw_url name;
        if (search->wanted.states[i] == STG_WANTED_OPEN &&
            stg_source_name(search->source, i, &name))
            add_to_group(search, name.text);
    }
    search->scanned_all = search->group_count < GROUPS_MAX;
    for (size_t i = 0; i < search->group_count; i++) {
        int rc = scan_group(search, &search->groups[i], err);
        if (rc < 0)
            return rc;
        search->scanned_all &= rc == 1;
    }
    return 0;
}

static int missing(const struct search *search, const char *url, struct stg_error *err)
{
    const char *form = search->source->pattern ? "pattern" : "list";
    size_t others = search->scanned_all ? search->open_count - 1 : 0;
    STG_AUTO_FREE char *more = others ? stg_format(" (and %zu more)", others) : stg_copy("");
    return stg_fail(err, ENOENT,
                    search->source->pattern ? "check the pattern's ranges and their leading zeros"
                                            : "correct that line of the list, or remove it",
                    "the %s names %.400s, which does not exist%s", form, url, more);
}

static int take_named_folder(struct search *search, const char *url, struct stg_error *err)
{
    int rc = stg_collector_take_folder(search->collector, url, err);
    bool no_object = !stg_gw_is_folder(url);
    if (rc == 0 || (rc == -EACCES && no_object && !stg_starts_with(url, STG_FILE_SCHEME)))
        return missing(search, url, err);
    return STG_MIN(rc, 0);
}

static int take_looked_up(void *context, const struct stg_gw_entry *entry, struct stg_error *err)
{
    struct search *search = context;
    int rc = entry->missing ? take_named_folder(search, entry->url, err)
                            : stg_collector_take_named(search->collector, entry, err);
    search->open_count--;
    return rc;
}

static int look_up_batch(struct search *search, struct stg_error *err)
{
    struct stg_gw_survey *survey = &search->collector->survey;
    int rc = survey->store->backend->stat(survey, search->batch.items, search->batch.count,
                                          take_looked_up, search, err);
    stg_strings_clear(&search->batch);
    return rc;
}

static int look_up(struct search *search, const char *url, struct stg_error *err)
{
    /* The store is not asked for what could not be shown: it might resolve the dots. */
    const struct stg_gw_entry unfit = {
        .url = url,
        .unusable = stg_gw_path_problem(url + search->collector->top_size),
    };
    if (unfit.unusable)
        return take_looked_up(search, &unfit, err);
    if (stg_gw_is_folder(url))
        return take_looked_up(search, &(struct stg_gw_entry){ .url = url, .missing = true }, err);
    stg_strings_add(&search->batch, url);
    return search->batch.count == BATCH_NAMES ? look_up_batch(search, err) : 0;
}

static int look_up_open_names(struct search *search, struct stg_error *err)
{
    const uint8_t *states = search->wanted.states;
    for (size_t i = 0; i < search->source->count; i++)
        search->open_count += states[i] == STG_WANTED_OPEN;
    int rc = 0;
    for (size_t i = 0; i < search->source->count && rc == 0; i++) {
        struct stg_gw_url name;
        if (states[i] == STG_WANTED_OPEN && stg_source_name(search->source, i, &name))
            rc = look_up(search, name.text, err);
    }
    return rc < 0 ? rc : look_up_batch(search, err);
}

static int stop_at_once(void *context, const struct stg_gw_entry *entry, struct stg_error *err)
{
    (void)context, (void)entry, (void)err;
    return STG_GW_STOP;
}

/* Where folders are real, the source's own must exist and lie within bounds. */
static int check_top(struct search *search, struct stg_error *err)
{
    struct stg_gw_survey *survey = &search->collector->survey;
    const char *top = search->source->scope;
    int rc = survey->store->backend->list(survey, top, 0, stop_at_once, NULL, err);
    if (rc == 0)
        return stg_fail(err, ENOENT, "check the path, as the orchestrator's host sees it",
                        "there is no such folder: %s", top + strlen(STG_FILE_SCHEME));
    return STG_MIN(rc, 0);
}

int stg_collector_take_names(struct stg_collector *collector, const struct stg_source *source,
                             struct stg_error *err)
{
    struct search search STG_AUTO(clear_search) = { .collector = collector, .source = source };
    bool has_folders = collector->survey.store->backend->has_folders;
    int rc = has_folders ? check_top(&search, err) : 0;
    if (rc == 0)
        rc = stg_wanted_init(&search.wanted, source, err);
    if (rc == 0 && has_wildcard(source))
        rc = scan_for_wildcard(&search, err);
    else if (rc == 0 && !has_folders)
        rc = scan_groups(&search, err);
    return rc < 0 ? rc : look_up_open_names(&search, err);
}
