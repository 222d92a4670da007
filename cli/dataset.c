#include "dataset.h"

#include "list.h"
#include "paths.h"

#include <signal.h>

#define LISTING_TIMEOUT_MS (INT64_C(6) * 3600 * 1000)

const struct cli_option cli_add_options[] = {
    { "store", "STORE", "read it from this [store] of the configuration", false },
    CLI_OPTION_LAYOUT,
    CLI_OPTION_COPIES,
    { "stripe-size", "SIZE", "bytes of an object that go to one node (default 8M)", false },
    CLI_OPTION_FORMAT,
    CLI_OPTION_GROUP,
    CLI_OPTION_PUBLIC,
    { 0 },
};

static int put_text(json_t *body, const char *key, const char *text, struct stg_error *err)
{
    if (text && json_object_set_new(body, key, json_string(text)) < 0)
        return stg_fail(err, EINVAL, NULL, "the %s '%s' is not UTF-8", key, text);
    return 0;
}

static int put_sharing(const struct cli_args *args, json_t *body, struct stg_error *err)
{
    static const char *const ways[] = { "group", "public", "private" };
    for (size_t i = 0; i < STG_COUNT(ways); i++) {
        if (!cli_args_has(args, ways[i]))
            continue;
        if (json_object_get(body, "share"))
            return stg_fail(err, EINVAL, "give one of them", "--%s and --%s exclude each other",
                            stg_json_string(body, "share"), ways[i]);
        json_object_set_new(body, "share", json_string(ways[i]));
    }
    return 0;
}

int cli_dataset_settings(const struct cli_args *args, json_t *body, struct stg_error *err)
{
    static const char *const texts[] = { "store", "layout", "format", "group", "owner" };
    for (size_t i = 0; i < STG_COUNT(texts); i++)
        if (put_text(body, texts[i], cli_args_value(args, texts[i]), err) < 0)
            return -EINVAL;
    int64_t copies = 0;
    uint64_t stripe_size = 0;
    if (cli_args_number(args, "copies", 1, STG_SLOTS, &copies, err) < 0 ||
        cli_args_size(args, "stripe-size", &stripe_size, err) < 0)
        return -EINVAL;
    if (copies > 0)
        json_object_set_new(body, "copies", json_integer(copies));
    if (cli_args_has(args, "stripe-size"))
        json_object_set_new(body, "stripe_size", json_integer((json_int_t)stripe_size));
    if (cli_args_has(args, "output"))
        json_object_set_new(body, "output", json_true());
    return put_sharing(args, body, err);
}

static int put_list(struct cli *cli, const char *file, json_t *body, struct stg_error *err)
{
    STG_AUTO(cli_list_clear) struct cli_list list = { 0 };
    int rc = cli_list_read(file, &list, err);
    if (rc == 0)
        rc = cli_list_upload(cli, &list, body, err);
    return rc < 0 ? rc : put_text(body, "source", list.label, err);
}

static int put_source(struct cli *cli, const char *source, json_t *body, struct stg_error *err)
{
    if (!source[0] || strcmp(source, "@") == 0)
        return stg_fail(err, EINVAL, "give s3://bucket/prefix/, a folder or @FILE",
                        "the source is empty");
    if (source[0] == '@')
        return put_list(cli, source + 1, body, err);
    if (strstr(source, "://"))
        return put_text(body, "source", source, err);
    STG_AUTO_FREE char *base = source[0] == '/' ? stg_copy("/") : cli_current_dir(err);
    if (!base)
        return -EIO;
    STG_AUTO_FREE char *path = cli_path_join(base, source);
    return put_text(body, "source", path, err);
}

static void warn_of_ignored(const json_t *dataset)
{
    const json_t *ignored = json_object_get(dataset, "ignored");
    const char *name = stg_json_string(dataset, "name");
    for (size_t i = 0; i < json_array_size(ignored); i++) {
        const char *key = json_string_value(json_array_get(ignored, i));
        if (!key)
            continue;
        bool stripes = strcmp(key, "stripe_size") == 0;
        bool fixed = stripes || strcmp(key, "store") == 0;
        const char *setting = stripes ? "stripe size" : strcmp(key, "share") == 0 ? "sharing" : key;
        cli_warn("%s exists already and keeps its %s; to change that, use `shardstage %s %s`%s",
                 name, setting, fixed ? "rm" : "set", name, fixed ? " and add it again" : "");
    }
}

int cli_dataset_add(struct cli *cli, json_t **dataset, struct stg_error *err)
{
    struct stg_ref ref;
    STG_AUTO_JSON json_t *body = json_object();
    int rc = cli_name_parse(cli->args.operands[0], &ref, err);
    if (rc == 0)
        rc = cli_dataset_settings(&cli->args, body, err);
    if (rc == 0)
        rc = put_source(cli, cli->args.operands[1], body, err);
    if (rc < 0)
        return rc;
    struct cli_request request = { .method = "PUT", .ref = &ref, .body = body };
    rc = cli_dataset_list(cli, request, dataset, err);
    if (rc == 0)
        warn_of_ignored(*dataset);
    return rc;
}

int cli_dataset_list(struct cli *cli, struct cli_request request, json_t **dataset,
                     struct stg_error *err)
{
    /* A listing may take hours, so first learn within seconds whether anyone answers. */
    int rc = cli_get(cli, "/v1/nodes", NULL, err);
    if (rc < 0)
        return rc;
    STG_AUTO_FREE char *activity = stg_format("listing the source of %s", request.ref->name);
    request.activity = activity;
    request.timeout_ms = LISTING_TIMEOUT_MS;
    cli_catch(SIGINT);
    rc = cli_call(cli, &request, dataset, err);
    if (rc == -ECANCELED)
        return stg_fail(err, ECANCELED, "the same command takes it up again",
                        "stopped waiting for the listing of %s", request.ref->name);
    if (rc < 0)
        return rc;
    int64_t skipped = stg_json_int(*dataset, "skipped_count");
    if (skipped > 0 && (stg_json_bool(*dataset, "created") || stg_json_bool(*dataset, "changed")))
        cli_warn("skipped %s that cannot be shown as files; `shardstage show %s` says why",
                 cli_count_text(skipped, "key").text, request.ref->name);
    return 0;
}

char *cli_dataset_size_text(const json_t *dataset)
{
    return stg_format("%s, %s", cli_count_text(stg_json_int(dataset, "files"), "file").text,
                      cli_bytes_text(dataset, "bytes").text);
}

char *cli_dataset_layout_text(const json_t *dataset)
{
    int64_t copies = stg_json_int(dataset, "copies");
    return stg_format("%s, %" PRId64 " %s", stg_json_string(dataset, "layout"), copies,
                      copies == 1 ? "copy" : "copies");
}

char *cli_dataset_owner_text(const json_t *dataset)
{
    static const struct {
        const char *share;
        const char *readers;
    } meanings[] = {
        { "rule", "readable by those whom its store's rule allows" },
        { "private", "private" },
        { "group", "readable by the group " },
        { "public", "readable by everyone" },
    };
    const char *share = stg_json_string(dataset, "share");
    const char *readers = share;
    for (size_t i = 0; i < STG_COUNT(meanings); i++)
        if (strcmp(meanings[i].share, share) == 0)
            readers = meanings[i].readers;
    return stg_format("%s, %s%s", stg_json_string(dataset, "owner"), readers,
                      strcmp(share, "group") == 0 ? stg_json_string(dataset, "group") : "");
}

bool cli_dataset_claimed(const json_t *dataset)
{
    static const char *const kinds[] = { "pins", "leases" };
    for (size_t i = 0; i < STG_COUNT(kinds); i++) {
        const json_t *claims = json_object_get(dataset, kinds[i]);
        for (size_t j = 0; j < json_array_size(claims); j++)
            if (stg_json_int(json_array_get(claims, j), "version") ==
                stg_json_int(dataset, "version"))
                return true;
    }
    return false;
}
