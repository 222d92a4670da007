/* simulated-nodes.c - many cache nodes as the orchestrator sees them, with no data behind them.
 *
 *   simulated-nodes CONFIG COUNT
 *
 * Each has a connection of its own, proves the cluster key, and calls when a real node would; see
 * cache-node/control/sync.c. They all start at the same moment. Each pretends to stage 512 MiB a
 * second, and commits four times a second. Any failed call ends the program. Each line on stdin is
 * answered with the counts so far. */
#include "probe.h"

#include "shardstage/api.h"
#include "shardstage/object.h"
#include "shardstage/shard.h"
#include "shardstage/system.h"
#include "shardstage/text.h"

#include <err.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

/* As in a real node. */
enum { ORDERS_MAX = 4096, HOLD_MS = 1000, BUSY_POLL_MS = 200, COMMIT_MS = 250, TIMEOUT_MS = 15000 };
#define BACKLOG_BYTES ((json_int_t)(4 * STG_GIB))

#define DRIVE_BYTES ((json_int_t)(4096 * STG_GIB))
#define COMMIT_BYTES ((json_int_t)(128 * STG_MIB))

static struct stg_config *config;
static struct stg_key key;
static atomic_long calls, orders_done;
static pthread_barrier_t all_started;

struct node {
    char name[32];
    char drive[2 * STG_ID_BYTES + 1];
    const char *inventory; /* the part that is due, or NULL */
    json_t *backlog;       /* of orders */
    json_int_t backlog_bytes;
    json_int_t used_bytes;
    int64_t commit_ms;
};

static json_int_t bytes_of(const json_t *order)
{
    return (json_int_t)stg_slots_bytes(stg_json_int(order, "size"),
                                       stg_json_int(order, "stripe_size"),
                                       stg_json_slots(order, "slots"));
}

static json_t *carry_out(struct node *node, const json_t *order)
{
    node->used_bytes += bytes_of(order);
    node->backlog_bytes -= bytes_of(order);
    orders_done++;
    static const struct stg_shard_result shard = {
        .format = STG_SHARD_WEBDATASET,
        .samples = 1000,
        .field_count = 2,
        .fields = { { "jpg", 1000 }, { "cls", 1000 } },
    };
    json_t *verdict = stg_json_bool(order, "inspect") ? stg_shard_result_to_json(&shard) : NULL;
    return json_pack("{s:s, s:s, s:s, s:I, s:I, s:o*}", "id", stg_json_string(order, "id"), "drive",
                     node->drive, "slots", stg_json_string(order, "slots"), "bytes",
                     bytes_of(order), "order", (json_int_t)stg_json_int(order, "order"), "verdict",
                     verdict);
}

/* The reports of the commits that have fallen due. */
static json_t *commit(struct node *node)
{
    json_t *reports = json_array();
    for (; node->commit_ms <= stg_now_ms(); node->commit_ms += COMMIT_MS) {
        json_int_t goal_bytes = node->used_bytes + COMMIT_BYTES;
        while (json_array_size(node->backlog) > 0 && node->used_bytes < goal_bytes) {
            json_array_append_new(reports, carry_out(node, json_array_get(node->backlog, 0)));
            json_array_remove(node->backlog, 0);
        }
    }
    return reports;
}

static json_t *compose(struct node *node)
{
    json_t *reports = commit(node);
    json_t *drive = json_pack("{s:s, s:s, s:I, s:I}", "id", node->drive, "path", "/nvme",
                              "capacity_bytes", DRIVE_BYTES, "used_bytes", node->used_bytes);
    int taken = (int)json_array_size(node->backlog);
    return json_pack("{s:i, s:i, s:i, s:s, s:s, s:s, s:i, s:I, s:i, s:[o], s:s*, s:o}", "protocol",
                     1, "boot", 1, "session", 1, "address", "127.0.0.1:7471", "host", node->name,
                     "io", "io_uring", "room", ORDERS_MAX - taken, "room_bytes",
                     STG_MAX(BACKLOG_BYTES - node->backlog_bytes, 0), "wait_ms",
                     taken > 0 || node->inventory ? 0 : HOLD_MS, "drives", drive, "inventory",
                     node->inventory, "reports", reports);
}

/* The inventory is empty, which is true only of the first. */
static void take_reply(struct node *node, const json_t *reply)
{
    if (!node->inventory && stg_json_bool(reply, "inventory"))
        errx(1, "%s was asked for a second inventory", node->name);
    node->inventory = node->inventory && strcmp(node->inventory, "first") == 0 ? "done" : NULL;
    if (json_array_size(node->backlog) == 0)
        node->commit_ms = stg_now_ms() + COMMIT_MS;
    json_t *orders = json_object_get(reply, "orders");
    for (size_t i = 0; i < json_array_size(orders); i++)
        node->backlog_bytes += bytes_of(json_array_get(orders, i));
    json_array_extend(node->backlog, orders);
}

static void *run_node(void *argument)
{
    struct node *node = argument;
    struct stg_api *api = stg_api_new(config, &key);
    STG_AUTO_FREE char *route = stg_format("/v1/nodes/%s/sync", node->name);
    pthread_barrier_wait(&all_started);
    for (;; calls++) {
        STG_AUTO_JSON json_t *request = compose(node);
        STG_AUTO_JSON json_t *reply = NULL;
        struct stg_error error;
        or_exit(stg_api_call(api, "POST", route, request, TIMEOUT_MS, &reply, &error), &error);
        take_reply(node, reply);
        if (json_array_size(node->backlog) == 0)
            continue;
        stg_sleep_ms(stg_json_int(reply, "pause_ms"));
        if (json_array_size(json_object_get(reply, "orders")) == 0)
            stg_sleep_ms(STG_MAX(STG_MIN(node->commit_ms - stg_now_ms(), BUSY_POLL_MS), 0));
    }
    return NULL;
}

static void start_node(unsigned number)
{
    struct node *node = stg_alloc(1, sizeof *node);
    snprintf(node->name, sizeof node->name, "sim%04u", number);
    snprintf(node->drive, sizeof node->drive, "%032x", number + 1);
    node->inventory = "first";
    node->backlog = json_array();
    node->commit_ms = stg_now_ms();
    pthread_t thread;
    if (pthread_create(&thread, NULL, run_node, node) != 0)
        errx(1, "cannot start a thread for %s", node->name);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: simulated-nodes CONFIG COUNT");
    struct stg_error error;
    struct stg_config_request request = { .path = argv[1] };
    or_exit(stg_config_load(&request, &config, &error), &error);
    or_exit(stg_key_load(config->cluster.key_file, &key, &error), &error);
    int64_t count = 0;
    or_exit(stg_number_parse(argv[2], 1, 9999, &count, &error), &error);
    pthread_barrier_init(&all_started, NULL, count);
    for (unsigned i = 0; i < count; i++)
        start_node(i);
    for (char line[16]; fgets(line, sizeof line, stdin); fflush(stdout))
        printf("{\"calls\": %ld, \"orders\": %ld}\n", (long)calls, (long)orders_done);
    _exit(0); /* the threads are still inside libcurl, so no exit handler may run */
}
