#include "dataset.h"
#include "local/direct.h"
#include "outputs/report.h"

enum { LISTED_MAX = 20 };

/* Adds how far off it is, since few people think in UTC. */
static char *time_text(const char *rfc3339)
{
    int64_t ahead_s;
    if (!cli_time_ahead(rfc3339, &ahead_s))
        return stg_copy(rfc3339);
    return stg_format(ahead_s > 0 ? "%s (in %s)" : "%s (%s ago)", rfc3339,
                      stg_duration_text(STG_MAX(llabs(ahead_s), 1) * 1000).text);
}

static char *pin_text(const json_t *pin)
{
    STG_AUTO_FREE char *expires = time_text(stg_json_string(pin, "expires"));
    return stg_format("%s, on version %" PRId64 "%s%s%s%s", stg_json_string(pin, "user"),
                      stg_json_int(pin, "version"), stg_json_bool(pin, "follows") ? "" : " only",
                      stg_json_bool(pin, "partial") ? ", partial" : "",
                      expires[0] ? ", until " : "", expires);
}

static char *lease_text(const json_t *lease)
{
    return stg_format("job %s of %s, on version %" PRId64, stg_json_string(lease, "job"),
                      stg_json_string(lease, "user"), stg_json_int(lease, "version"));
}

static char *skipped_text(const json_t *skipped)
{
    return stg_format("%s: %s", stg_json_string(skipped, "key"),
                      stg_json_string(skipped, "reason"));
}

static char *problem_text(const json_t *problem)
{
    const char *file = stg_json_string(problem, "file");
    const char *remedy = stg_json_string(problem, "remedy");
    return stg_format("%s: %s%s%s%s%s", stg_json_string(problem, "severity"), file,
                      file[0] ? ": " : "", stg_json_string(problem, "message"),
                      remedy[0] ? "; " : "", remedy);
}

static char *warning_text(const json_t *warning)
{
    return stg_copy(json_is_string(warning) ? json_string_value(warning) : "");
}

static const struct section {
    const char *key;
    const char *count_key; /* when the array may have been cut short */
    char *(*describe)(const json_t *item);
} sections[] = {
    { "pins", "", pin_text },
    { "leases", "", lease_text },
    { "skipped", "skipped_count", skipped_text },
    { "problems", "", problem_text },
    { "warnings", "", warning_text },
};

static void print_section(const json_t *dataset, const struct section *section)
{
    const json_t *items = json_object_get(dataset, section->key);
    size_t shown = STG_MIN(json_array_size(items), LISTED_MAX);
    for (size_t i = 0; i < shown; i++) {
        STG_AUTO_FREE char *text = section->describe(json_array_get(items, i));
        cli_field(i == 0 ? section->key : "", "%s", text);
    }
    int64_t total =
        STG_MAX(stg_json_int(dataset, section->count_key), (int64_t)json_array_size(items));
    if (total > (int64_t)shown)
        cli_field("", "and %s more; see --json", cli_number_text(total - (int64_t)shown).text);
}

static void print_versions(const json_t *dataset)
{
    const json_t *versions = json_object_get(dataset, "versions");
    STG_AUTO_FREE char *text = json_dumps(versions, 0);
    if (text && json_array_size(versions) > 1)
        cli_field("versions", "%.*s", (int)strlen(text) - 2, text + 1); /* less the brackets */
}

/* Of an array of names, for the caller to free. */
static char *list_text(const json_t *names)
{
    char *text = stg_copy("");
    for (size_t i = 0; i < json_array_size(names); i++) {
        STG_AUTO_FREE char *before = text;
        const char *name = json_string_value(json_array_get(names, i));
        text = stg_format("%s%s%s", before, i > 0 ? ", " : "", name && *name ? name : "\"\"");
    }
    return text;
}

static void print_format(const json_t *dataset, const json_t *contents)
{
    STG_AUTO_FREE char *compression = list_text(json_object_get(contents, "compression"));
    const char *format = stg_json_string(dataset, "format");
    int64_t checked_files = stg_json_int(contents, "checked_files");
    if (!json_is_object(contents))
        cli_field("format", "%s, not checked", format);
    else if (checked_files < stg_json_int(dataset, "files"))
        cli_field("format", "%s (%s of %s checked)", format, cli_number_text(checked_files).text,
                  cli_count_text(stg_json_int(dataset, "files"), "file").text);
    else if (compression[0] && strcmp(compression, "none") != 0)
        cli_field("format", "%s (compression: %s)", format, compression);
    else
        cli_field("format", "%s", format);
}

static void print_contents(const json_t *dataset)
{
    const json_t *contents = json_object_get(dataset, "contents");
    const json_t *sizes = json_object_get(contents, "shard_bytes");
    STG_AUTO_FREE char *fields = list_text(json_object_get(contents, "fields"));
    print_format(dataset, contents);
    if (json_is_object(sizes))
        cli_field("shards", "%s, of %s to %s, on average %s",
                  cli_number_text(stg_json_int(contents, "shards")).text,
                  cli_bytes_text(sizes, "min").text, cli_bytes_text(sizes, "max").text,
                  cli_bytes_text(sizes, "mean").text);
    if (stg_json_int(contents, "damaged_files") > 0)
        cli_field("damaged", "%s",
                  cli_count_text(stg_json_int(contents, "damaged_files"), "file").text);
    if (json_is_integer(json_object_get(dataset, "samples")))
        cli_field("samples", "%s", cli_number_text(stg_json_int(dataset, "samples")).text);
    if (fields[0])
        cli_field("fields", "%s", fields);
}

static void print_dataset(const struct cli *cli, const json_t *dataset)
{
    STG_AUTO_FREE char *size = cli_dataset_size_text(dataset);
    STG_AUTO_FREE char *layout = cli_dataset_layout_text(dataset);
    STG_AUTO_FREE char *owner = cli_dataset_owner_text(dataset);
    cli_say("%s", cli_title(dataset).text);
    cli_field("state", "%s", stg_json_string(dataset, "state"));
    cli_field("source", "%s (store %s)", stg_json_string(dataset, "source"),
              stg_json_string(dataset, "store"));
    if (!cli_direct_wanted(cli, stg_json_string(dataset, "name")))
        cli_field("path", "%s/%s", cli->config->view.mount, cli_title(dataset).text);
    cli_field("size", "%s", size);
    cli_field("cached", "%s (%d%%)", cli_bytes_text(dataset, "cached_bytes").text,
              cli_percent(stg_json_int(dataset, "cached_bytes"), stg_json_int(dataset, "bytes")));
    print_contents(dataset);
    cli_field("layout", "%s, stripes of %s", layout, cli_bytes_text(dataset, "stripe_size").text);
    cli_field("owner", "%s", owner);
    STG_AUTO_FREE char *listed = time_text(stg_json_string(dataset, "created"));
    cli_field("listed", "%s", listed);
    print_versions(dataset);
    for (size_t i = 0; i < STG_COUNT(sections); i++)
        print_section(dataset, &sections[i]);
}

static void print_output(const struct cli *cli, const json_t *output)
{
    STG_AUTO_FREE char *size = cli_dataset_size_text(output);
    STG_AUTO_FREE char *owner = cli_dataset_owner_text(output);
    const char *name = stg_json_string(output, "name");
    cli_say("%s, an output", name);
    cli_field("store", "%s (store %s)", stg_json_string(output, "source"),
              stg_json_string(output, "store"));
    cli_field("path", "%s/%s", cli->config->view.mount, name);
    cli_field("size", "%s", size);
    cli_field("cached", "%s", cli_bytes_text(output, "cached_bytes").text);
    cli_uploads_print(output);
    cli_field("copies", "%" PRId64 " until uploaded", stg_json_int(output, "copies"));
    cli_field("owner", "%s", owner);
    for (size_t i = 0; i < STG_COUNT(sections); i++)
        print_section(output, &sections[i]);
}

static int run(struct cli *cli, struct stg_error *err)
{
    struct stg_ref ref;
    int64_t readers = 0;
    if (cli_args_number(&cli->args, "readers", 1, INT32_MAX, &readers, err) < 0 ||
        cli_ref_resolve(cli->args.operands[0], &ref, err) < 0)
        return -err->code;
    STG_AUTO_FREE char *query = stg_format("?readers=%" PRId64, readers);
    STG_AUTO_JSON json_t *dataset = NULL;
    int rc = cli_call(cli, &(struct cli_request){ .ref = &ref, .path = query }, &dataset, err);
    if (rc == 0 && cli->json)
        cli_print_json(dataset);
    else if (rc == 0)
        (cli_is_output(dataset) ? print_output : print_dataset)(cli, dataset);
    return rc;
}

const struct cli_command cli_command_show = {
    .name = "show",
    .operands = "NAME",
    .summary = "Describe a dataset or an output: its state, contents and problems",
    .options =
        (const struct cli_option[]){
            { "readers", "N",
              "warn if there are fewer shards than N, ranks times workers (default 8)", false },
            { 0 },
        },
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
