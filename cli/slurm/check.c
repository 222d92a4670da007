/* `shardstage slurm check SCRIPT`: finds the directives that Slurm would silently ignore. */
#include "slurm/hooks.h"

#include "outputs/report.h"

#include "shardstage/directive.h"
#include "shardstage/system.h"

#include <strings.h>

/* Whether a comment such as "#STAEG dataset=a" or "# stage dataset=a" was meant as a directive. */
static bool is_attempt(const char *comment)
{
    const char *start = comment + strspn(comment, "# \t");
    size_t length = strcspn(start, " \t:");
    STG_AUTO_FREE char *word = stg_format("%.*s", (int)length, start);
    struct stg_suggestion suggestion = { .word = word };
    stg_suggestion_offer(&suggestion, "STAGE");
    const char *rest = start + length + strspn(start + length, " \t:");
    bool has_key = rest[strcspn(rest, " \t=")] == '=';
    return has_key && (*suggestion.best || strcasecmp(word, "STAGE") == 0);
}

static int check_lines(const char *path, const char *script, struct stg_error *err)
{
    STG_AUTO_FREE char *copy = stg_copy(script);
    bool after_command = false;
    unsigned number = 1;
    for (char *rest = copy; rest; number++) {
        char *line = strsep(&rest, "\n");
        bool exact = stg_starts_with(line, "#STAGE") && strchr(" \t\r", line[strlen("#STAGE")]);
        line = stg_trim(line);
        after_command |= *line && *line != '#';
        if (exact && after_command)
            return stg_fail(err, EINVAL, "move it up, beside the #SBATCH lines",
                            "%s:%u: Slurm ignores a #STAGE after the first command", path, number);
        if (!exact && *line == '#' && !stg_starts_with(line, "##") && is_attempt(line))
            return stg_fail(err, EINVAL, "start the line with #STAGE, or with ## to turn it off",
                            "%s:%u: Slurm ignores '%s'", path, number, line);
    }
    return 0;
}

static int check_output(struct cli *cli, const char *name, json_t *found, struct stg_error *err)
{
    struct stg_ref ref;
    STG_AUTO_JSON json_t *output = NULL;
    if (stg_ref_parse(name, &ref, err) < 0 || cli_get_dataset(cli, &ref, &output, err) < 0)
        return -err->code;
    if (!cli_is_output(output))
        return stg_fail(err, EINVAL, "`shardstage add NAME URL --output` makes one",
                        "%s is a dataset, not an output", name);
    json_array_append(found, output);
    if (!cli->json)
        cli_say("%s: an output, to %s", name, stg_json_string(output, "source"));
    return 0;
}

int cli_slurm_check(struct cli *cli, const char **operands, struct stg_error *err)
{
    const char *path = operands[0];
    STG_AUTO_FREE char *script = NULL;
    if (stg_read_file(path, 16 * STG_MIB, &script, NULL, err) < 0 ||
        check_lines(path, script, err) < 0)
        return -err->code;
    STG_AUTO_FREE char *words = stg_directive_of_script(script);
    struct stg_directive directive;
    if (!words)
        return stg_fail(err, EINVAL, "add `#STAGE dataset=NAME` before its first command",
                        "%s has no #STAGE line", path);
    if (stg_directive_parse(words, &directive, err) < 0)
        return stg_error_wrap(err, "%s", path);
    STG_AUTO_JSON json_t *datasets = json_array();
    for (size_t i = 0; i < directive.count; i++) {
        json_t *dataset = NULL;
        if (cli_get_dataset(cli, &directive.datasets[i], &dataset, err) < 0)
            return -err->code;
        json_array_append_new(datasets, dataset);
        if (cli_is_output(dataset))
            return stg_fail(err, EINVAL,
                            "ask for it with output=", "%s is an output, not a dataset",
                            directive.datasets[i].name);
        if (!cli->json)
            cli_say("%s: %s, %s", cli_title(dataset).text, cli_bytes_text(dataset, "bytes").text,
                    stg_json_string(dataset, "state"));
    }
    if (*directive.output && check_output(cli, directive.output, datasets, err) < 0)
        return -err->code;
    if (cli->json)
        cli_print_json(datasets);
    return 0;
}
