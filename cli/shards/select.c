#include "shards/select.h"

#include "shards/kind.h"
#include "version.h"

/* What the orchestrator says of an entry. */
enum { IS_SHARD = 1, IS_DAMAGED = 2, HAS_FAILED = 4 };

void cli_shards_clear(struct cli_shards *shards)
{
    stg_manifest_close(shards->manifest);
    free(shards->entries);
}

static void mark_all(uint8_t *marks, uint64_t entries, const json_t *listed, uint8_t mark)
{
    for (size_t i = 0; i < json_array_size(listed); i++) {
        uint64_t entry = json_integer_value(json_array_get(listed, i));
        if (entry < entries)
            marks[entry] |= mark;
    }
}

static int get_marks(struct cli *cli, const struct stg_ref *ref, uint8_t *marks, uint64_t entries,
                     struct stg_error *err)
{
    for (int64_t from = 0;;) {
        STG_AUTO_FREE char *path = stg_format("/shards?from=%" PRId64, from);
        STG_AUTO_JSON json_t *page = NULL;
        int rc = cli_call(cli, &(struct cli_request){ .ref = ref, .path = path }, &page, err);
        if (rc < 0)
            return rc;
        mark_all(marks, entries, json_object_get(page, "shards"), IS_SHARD);
        mark_all(marks, entries, json_object_get(page, "damaged"), IS_DAMAGED);
        mark_all(marks, entries, json_object_get(page, "failed"), HAS_FAILED);
        if (stg_json_int(page, "next") <= from)
            return 0;
        from = stg_json_int(page, "next");
    }
}

/* A damaged file stays among the shards, since only --good may drop data. */
static enum cli_file_kind kind_by_verdict(enum cli_file_kind by_name, uint8_t mark)
{
    if (by_name <= CLI_FILE_HIDDEN)
        return by_name;
    return mark & (IS_SHARD | IS_DAMAGED) ? CLI_FILE_SHARD : STG_MIN(by_name, CLI_FILE_DATA);
}

/* marks is NULL to go by names. */
static void take_best_kind(struct cli_shards *shards, const char *format, const uint8_t *marks)
{
    uint64_t entries = stg_manifest_info(shards->manifest)->entries;
    shards->entries = stg_alloc(entries + 1, sizeof *shards->entries);
    enum cli_file_kind best = CLI_FILE_HIDDEN;
    for (uint32_t i = 0; i < entries; i++) {
        enum cli_file_kind kind =
            cli_file_kind(stg_manifest_entry(shards->manifest, i).path, format);
        if (marks)
            kind = kind_by_verdict(kind, marks[i]);
        if (kind > best)
            shards->count = 0;
        if (kind >= best)
            shards->entries[shards->count++] = i;
        best = STG_MAX(best, kind);
    }
}

static void leave_out_bad(struct cli_shards *shards, const uint8_t *marks)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < shards->count; i++)
        if (!(marks[shards->entries[i]] & (IS_DAMAGED | HAS_FAILED)))
            shards->entries[kept++] = shards->entries[i];
    shards->count = kept;
}

int cli_shards_select(struct cli *cli, const json_t *dataset, bool only_good,
                      struct cli_shards *out, struct stg_error *err)
{
    struct stg_ref ref = cli_ref_of(dataset);
    int rc = cli_version_manifest(cli, &ref, &out->manifest, err);
    if (rc < 0)
        return rc;
    uint64_t entries = stg_manifest_info(out->manifest)->entries;
    STG_AUTO_FREE uint8_t *marks = stg_alloc(entries + 1, 1);
    bool counted = json_is_integer(json_object_get(dataset, "samples"));
    bool troubled = only_good && json_array_size(json_object_get(dataset, "problems")) > 0;
    if ((counted || troubled) && get_marks(cli, &ref, marks, entries, err) < 0)
        return -err->code;
    take_best_kind(out, stg_json_string(dataset, "format"), counted ? marks : NULL);
    if (!only_good)
        return 0;
    leave_out_bad(out, marks);
    const json_t *contents = json_object_get(dataset, "contents");
    int64_t unchecked = stg_json_int(dataset, "files") - stg_json_int(contents, "checked_files");
    if (json_is_object(contents) && unchecked > 0)
        cli_warn("%s of %s had no check yet, so --good may miss some bad ones; staging checks them",
                 cli_count_text(unchecked, "file").text, cli_title(dataset).text);
    return 0;
}
