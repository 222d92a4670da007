#include "shards/deal.h"
#include "shards/locality.h"
#include "shards/select.h"
#include "version.h"

#include "shardstage/hostlist.h"

enum { WORLD_MAX = 1 << 20 };

struct request {
    int64_t rank;
    int64_t world;
    enum cli_even even;
    struct stg_strings hosts;
};

static void request_clear(struct request *request)
{
    stg_strings_clear(&request->hosts);
}

static int parse_hosts(const struct cli_args *args, struct stg_strings *hosts,
                       struct stg_error *err)
{
    const char *given = cli_args_value(args, "hosts");
    const char *list = given ? given : getenv("SLURM_JOB_NODELIST");
    if (list && list[0] && stg_hostlist_expand(list, hosts, err) < 0)
        return stg_error_wrap(err, "%s", given ? "--hosts" : "$SLURM_JOB_NODELIST");
    return 0;
}

static int parse_request(const struct cli_args *args, struct request *request,
                         struct stg_error *err)
{
    static const char *const evens[] = { [CLI_EVEN_DROP] = "drop", [CLI_EVEN_PAD] = "pad", NULL };
    if (cli_args_has(args, "rank") != cli_args_has(args, "world"))
        return stg_fail(err, EINVAL, "give both, or neither for all shards",
                        "--rank and --world go together");
    if (cli_args_number(args, "world", 1, WORLD_MAX, &request->world, err) < 0 ||
        cli_args_number(args, "rank", 0, request->world - 1, &request->rank, err) < 0)
        return -EINVAL;
    const char *even = cli_args_value(args, "even");
    int choice = even ? cli_choose("--even", even, evens, err) : CLI_EVEN_NO;
    if (choice < 0)
        return choice;
    request->even = (enum cli_even)choice;
    return parse_hosts(args, &request->hosts, err);
}

static int get_placement(struct cli *cli, const struct stg_ref *ref,
                         const struct cli_shards *shards, struct stg_hints **hints, json_t **nodes,
                         struct stg_error *err)
{
    if (cli_version_hints(cli, ref, hints, err) < 0 || cli_get(cli, "/v1/nodes", nodes, err) < 0)
        return -err->code;
    const struct stg_manifest_info *info = stg_manifest_info(shards->manifest);
    if (!stg_id_equal(&stg_hints_info(*hints)->uid, &info->uid) ||
        stg_hints_info(*hints)->entries != info->entries)
        return stg_fail(err, EPROTO, "try again", "the placement of %s is of another listing",
                        cli_ref_text(ref).text);
    return 0;
}

/* Gives each shard its rank. */
static int deal_out(struct cli *cli, const struct stg_ref *ref, const struct request *request,
                    const struct cli_shards *shards, uint32_t **ranks, struct stg_error *err)
{
    STG_AUTO(stg_hints_closep) struct stg_hints *hints = NULL;
    STG_AUTO_JSON json_t *nodes = NULL;
    if (request->hosts.count > 1 && request->world > 1 &&
        get_placement(cli, ref, shards, &hints, &nodes, err) < 0)
        return -err->code;
    STG_AUTO(cli_locality_clear) struct cli_locality locality = { 0 };
    cli_locality_init(&locality, &request->hosts, request->world, nodes);
    STG_AUTO(cli_deal_freep)
    struct cli_deal *deal =
        cli_deal_new(locality.host_of_rank, request->world, locality.host_count);
    for (uint32_t i = 0; i < shards->count; i++) {
        struct stg_entry entry = stg_manifest_entry(shards->manifest, shards->entries[i]);
        uint32_t percent = 0;
        uint32_t homes =
            hints ? cli_locality_find(&locality, hints, shards->entries[i], &entry.object, &percent)
                  : 0;
        cli_deal_add(deal, locality.homes, homes, percent);
    }
    *ranks = cli_deal_finish(deal, request->even);
    return 0;
}

static int refuse_line_breaks(const struct cli_shards *shards, struct stg_error *err)
{
    for (uint32_t i = 0; i < shards->count; i++) {
        const char *path = stg_manifest_entry(shards->manifest, shards->entries[i]).path;
        if (strchr(path, '\n'))
            return stg_fail(err, EIO, "use --json", "a shard has a line break in its name: %s",
                            path);
    }
    return 0;
}

static void print_share(const struct cli *cli, const struct request *request, const char *folder,
                        const struct cli_shards *shards, const uint32_t *ranks)
{
    uint32_t count;
    STG_AUTO_FREE uint32_t *share =
        cli_deal_share(ranks, shards->count, request->rank, request->world, request->even, &count);
    STG_AUTO_JSON json_t *paths = json_array();
    for (uint32_t i = 0; i < count; i++) {
        STG_AUTO_FREE char *path = stg_format(
            "%s/%s", folder, stg_manifest_entry(shards->manifest, shards->entries[share[i]]).path);
        if (cli->json)
            json_array_append_new(paths, stg_json_from_text(path));
        else
            cli_print_path(path);
    }
    if (cli->json)
        cli_print_json(paths);
    if (count == 0)
        cli_warn("rank %" PRId64 " gets nothing, with %s for %s", request->rank,
                 cli_count_text(shards->count, "shard").text,
                 cli_count_text(request->world, "rank").text);
}

static int run(struct cli *cli, struct stg_error *err)
{
    STG_AUTO(request_clear) struct request request = { .world = 1 };
    STG_AUTO_JSON json_t *dataset = NULL;
    STG_AUTO_FREE char *folder = NULL;
    if (parse_request(&cli->args, &request, err) < 0 || cli_get_operand(cli, &dataset, err) < 0 ||
        cli_version_path(cli, dataset, &folder, err) < 0)
        return -err->code;
    struct stg_ref ref = cli_ref_of(dataset);
    STG_AUTO(cli_shards_clear) struct cli_shards shards = { 0 };
    int rc = cli_shards_select(cli, dataset, cli_args_has(&cli->args, "good"), &shards, err);
    if (rc < 0)
        return rc;
    STG_AUTO_FREE uint32_t *ranks = NULL;
    rc = cli->json ? 0 : refuse_line_breaks(&shards, err);
    if (rc == 0)
        rc = deal_out(cli, &ref, &request, &shards, &ranks, err);
    if (rc == 0)
        print_share(cli, &request, folder, &shards, ranks);
    return rc;
}

const struct cli_command cli_command_shards = {
    .name = "shards",
    .operands = "NAME",
    .summary = "Print the paths of a dataset's shards, or one rank's share",
    .details =
        "Shares are disjoint, the same whichever host asks, and differ by at most one shard. "
        "Ranks fill the hosts in blocks, and get shards that are cached on their own host "
        "where possible. Files such as _SUCCESS or *.json beside the shards are left out.",
    .options =
        (const struct cli_option[]){
            { "rank", "R", "print the share of this rank, counted from 0", false },
            { "world", "W", "the number of ranks", false },
            { "hosts", "LIST",
              "the job's hosts, as in a,b or gpu[01-04] (default $SLURM_JOB_NODELIST)", false },
            { "even", "drop|pad", "make shares equal, by leaving shards out or repeating some",
              false },
            { "good", NULL, "leave out files that have an error", false },
            CLI_OPTION_DIRECT,
            { 0 },
        },
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
