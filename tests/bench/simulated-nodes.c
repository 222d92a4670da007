/* simulated-nodes.c - many cache nodes as the orchestrator sees them, with no data behind them.
 *
 *   simulated-nodes CONFIG COUNT
 *
 * Each has a connection of its own, proves the cluster key, and calls on every whole second, all
 * at the same moment. It takes a few orders and reports them carried out on its next call. Any
 * failed call ends the program. Each line on stdin is answered with the counts so far. */
#include "probe.h"

#include "shardstage/api.h"
#include "shardstage/object.h"
#include "shardstage/system.h"
#include "shardstage/text.h"

#include <err.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

enum { ORDERS_PER_CALL = 4, PERIOD_MS = 1000, TIMEOUT_MS = 30000 };
#define DRIVE_BYTES (4096 * STG_GIB)

static struct stg_config *config;
static struct stg_key key;
static atomic_long calls, orders_done;

struct node {
    char name[32];
    char drive[2 * STG_ID_BYTES + 1];
    json_int_t used_bytes;
    bool inventory;
};

static json_t *carry_out(struct node *node, const json_t *order)
{
    uint64_t slots = stg_json_slots(order, "slots");
    json_int_t bytes = (json_int_t)stg_slots_bytes(stg_json_int(order, "size"),
                                                   stg_json_int(order, "stripe_size"), slots);
    node->used_bytes += bytes;
    orders_done++;
    return json_pack("{s:s, s:s, s:o, s:I, s:I}", "id", stg_json_string(order, "id"), "drive",
                     node->drive, "slots", stg_json_from_slots(slots), "bytes", bytes, "order",
                     (json_int_t)stg_json_int(order, "order"));
}

static json_t *next_request(struct node *node, const json_t *reply)
{
    json_t *reports = json_array();
    const json_t *orders = json_object_get(reply, "orders");
    for (size_t i = 0; i < json_array_size(orders); i++)
        json_array_append_new(reports, carry_out(node, json_array_get(orders, i)));
    json_t *drive =
        json_pack("{s:s, s:s, s:I, s:I}", "id", node->drive, "path", "/nvme", "capacity_bytes",
                  (json_int_t)DRIVE_BYTES, "used_bytes", node->used_bytes);
    return json_pack("{s:i, s:i, s:i, s:s, s:s, s:s, s:i, s:I, s:i, s:[o], s:s*, s:o}", "protocol",
                     1, "boot", 1, "session", 1, "address", "127.0.0.1:7471", "host", node->name,
                     "io", "io_uring", "room", ORDERS_PER_CALL, "room_bytes",
                     (json_int_t)DRIVE_BYTES, "wait_ms", 0, "drives", drive, "inventory",
                     node->inventory ? "done" : NULL, "reports", reports);
}

static void *run_node(void *argument)
{
    struct node *node = argument;
    struct stg_api *api = stg_api_new(config, &key);
    STG_AUTO_FREE char *route = stg_format("/v1/nodes/%s/sync", node->name);
    json_t *reply = NULL;
    for (;; calls++) {
        STG_AUTO_JSON json_t *previous = STG_TAKE(reply);
        STG_AUTO_JSON json_t *request = next_request(node, previous);
        struct stg_error error;
        stg_sleep_ms(PERIOD_MS - stg_now_ms() % PERIOD_MS);
        or_exit(stg_api_call(api, "POST", route, request, TIMEOUT_MS, &reply, &error), &error);
        node->inventory = stg_json_bool(reply, "inventory");
    }
    return NULL;
}

static void start_node(unsigned number)
{
    struct node *node = stg_alloc(1, sizeof *node);
    snprintf(node->name, sizeof node->name, "sim%04u", number);
    snprintf(node->drive, sizeof node->drive, "%032x", number + 1);
    node->inventory = true;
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
    for (unsigned i = 0; i < count; i++)
        start_node(i);
    for (char line[16]; fgets(line, sizeof line, stdin); fflush(stdout))
        printf("{\"calls\": %ld, \"orders\": %ld}\n", (long)calls, (long)orders_done);
    _exit(0); /* the threads are still inside libcurl, so no exit handler may run */
}
