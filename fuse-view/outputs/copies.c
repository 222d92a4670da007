#include "outputs/copies.h"

#include "outputs/ask.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static bool is_among(const char *name, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (names[i] && strcmp(names[i], name) == 0)
            return true;
    }
    return false;
}

static const struct stg_known_node *node_named(const struct stg_namespace *names, const char *name)
{
    for (size_t i = 0; name && i < names->node_count; i++) {
        if (strcmp(names->nodes[i].name, name) == 0)
            return &names->nodes[i];
    }
    return NULL;
}

const struct stg_known_node *stg_copies_choose(const struct stg_namespace *names,
                                               const struct stg_choice *choice)
{
    const struct stg_known_node *holder = node_named(names, choice->holder);
    const char *rack = holder ? holder->rack : NULL;
    uint64_t seed = stg_crc32c(0, choice->blob.bytes, STG_ID_BYTES);
    const struct stg_known_node *best = NULL;
    uint64_t best_score = 0;
    for (size_t i = 0; i < names->node_count; i++) {
        const struct stg_known_node *node = &names->nodes[i];
        uint64_t luck = (seed << 32 | node->id) * UINT64_C(0x9e3779b97f4a7c15);
        luck = (luck ^ luck >> 31) * UINT64_C(0xbf58476d1ce4e5b9);
        uint64_t merit = (uint64_t)node->up << 2 |
                         (uint64_t)is_among(node->name, choice->earlier, STG_COPIES_MAX) << 1 |
                         (rack && strcmp(node->rack, rack) != 0);
        uint64_t score = merit << 32 | luck >> 32;
        if (!is_among(node->name, choice->tried, choice->tried_count) &&
            (!best || score > best_score)) {
            best = node;
            best_score = score;
        }
    }
    return best;
}

static bool proceeds(void *call, uint32_t bytes)
{
    (void)bytes;
    return !stg_call_abandoned(call);
}

struct addressee {
    struct stg_call *call;
    const char *node;
};

/* A node that syncs a large file is silent for minutes. Its heartbeat tells it from one that hangs
 * or has lost power. */
static bool gives_up(void *context, int64_t silent_ms)
{
    const struct addressee *to = context;
    const struct stg_outputs *outputs = to->call->outputs;
    if (silent_ms < outputs->config->view.node_timeout_ms)
        return false;
    STG_AUTO_NAMESPACE struct stg_namespace *names = stg_mirror_namespace(outputs->view->mirror);
    const struct stg_known_node *node = node_named(names, to->node);
    return !node || !node->up || stg_call_abandoned(to->call);
}

/* The node's own record if it has one, else one that holds nothing of this generation. */
static struct stg_copy *slot_for(const struct stg_shipment *shipment, const char *node)
{
    struct stg_copy *slot = shipment->copies;
    for (struct stg_copy *copy = slot; copy < shipment->copies + STG_COPIES_MAX; copy++) {
        if (strcmp(copy->node, node) == 0)
            return copy;
        if (copy->generation < slot->generation)
            slot = copy;
    }
    return slot;
}

static int push(struct stg_call *call, const struct stg_shipment *shipment,
                const struct stg_known_node *node)
{
    struct stg_outputs *outputs = call->outputs;
    pthread_mutex_lock(&outputs->lock);
    struct stg_copy *copy = slot_for(shipment, node->name);
    const struct stg_copy before = *copy;
    copy->same_bytes = shipment->content.size; /* from now on, writes lower it */
    pthread_mutex_unlock(&outputs->lock);
    bool based = strcmp(before.node, node->name) == 0 && !shipment->whole;
    const struct stg_blob_push request = {
        .blob = shipment->content.blob,
        .generation = shipment->content.generation,
        .size = shipment->content.size,
        .mtime_ns = shipment->mtime_ns,
        .label = &shipment->label,
        .base_generation = based ? before.generation : 0,
        .base_bytes = based ? STG_MIN(before.same_bytes, shipment->content.size) : 0,
        .proceed = proceeds,
        .context = call,
    };
    struct stg_line line = {
        .call = call, .address = node->address, .timeout_ms = STG_SYNC_TIMEOUT_MS, .brief = true
    };
    struct addressee addressee = { call, node->name };
    int rc = 0;
    while (stg_line_next(&line, &rc)) {
        stg_link_on_silence(line.link, gives_up, &addressee);
        rc = stg_blob_push(line.link, &request, shipment->fd, &call->err);
        stg_link_on_silence(line.link, NULL, NULL);
    }
    STG_HOLD(&outputs->lock);
    if (rc < 0) {
        copy->same_bytes = STG_MIN(copy->same_bytes, before.same_bytes);
        return rc;
    }
    snprintf(copy->node, sizeof copy->node, "%s", node->name);
    copy->generation = request.generation;
    return 0;
}

static void add_holder(struct stg_choice *choice, const char *name, uint32_t *held)
{
    choice->holder = choice->tried[choice->tried_count++] = name;
    ++*held;
}

/* Which node to ask next: every new one before those that had no room yet, and those in turn. */
struct round {
    size_t asked;
    const struct stg_known_node *crowded[STG_TRIES_MAX];
    size_t crowded_count;
};

static const struct stg_known_node *next_node(const struct stg_namespace *names,
                                              struct stg_choice *choice, struct round *round)
{
    const struct stg_known_node *node =
        round->asked < STG_TRIES_MAX ? stg_copies_choose(names, choice) : NULL;
    if (node) {
        round->asked++;
        choice->tried[choice->tried_count++] = node->name;
    } else if (round->crowded_count > 0) {
        node = round->crowded[0];
        round->crowded_count--;
        for (size_t i = 0; i < round->crowded_count; i++)
            round->crowded[i] = round->crowded[i + 1];
    }
    return node;
}

/* A node with no room is asked until it says ENOSPC, and any other once. Leaves the most telling
 * failure in call->err. */
static int try_nodes(struct stg_call *call, const struct stg_shipment *shipment, bool at_home,
                     uint32_t wanted)
{
    STG_AUTO_NAMESPACE struct stg_namespace *names =
        stg_mirror_namespace(call->outputs->view->mirror);
    struct stg_choice choice = { .blob = shipment->content.blob };
    struct stg_copy copies[STG_COPIES_MAX];
    pthread_mutex_lock(&call->outputs->lock);
    memcpy(copies, shipment->copies, sizeof copies);
    pthread_mutex_unlock(&call->outputs->lock);
    uint32_t held = 0;
    if (at_home)
        add_holder(&choice, call->outputs->config->view.node, &held);
    for (size_t i = 0; i < STG_COPIES_MAX; i++) {
        if (copies[i].node[0] && copies[i].generation == shipment->content.generation)
            add_holder(&choice, copies[i].node, &held);
        else
            choice.earlier[i] = copies[i].node;
    }
    struct stg_error cause = { .code = EIO, .cause = "there is no such node" };
    const struct stg_known_node *node;
    for (struct round round = { 0 }; held < wanted && (node = next_node(names, &choice, &round));) {
        int rc = push(call, shipment, node);
        if (rc == 0) {
            choice.holder = node->name;
            held++;
        } else if (rc == -EAGAIN && !stg_call_abandoned(call)) {
            stg_call_progress(call);
            round.crowded[round.crowded_count++] = node;
        } else if (cause.code != ENOSPC) {
            cause = call->err;
        }
    }
    if (held >= wanted)
        return 0;
    return stg_fail(&call->err, cause.code == ENOSPC && held == 0 ? ENOSPC : EIO,
                    "see `shardstage nodes`", "no %scache node took %s: %s", held ? "second " : "",
                    shipment->label.path, cause.cause);
}

int stg_copies_make(struct stg_call *call, const struct stg_shipment *shipment, bool at_home,
                    uint32_t wanted, bool patient)
{
    int rc;
    do
        rc = try_nodes(call, shipment, at_home, wanted);
    while (rc == -EIO && patient && stg_call_pause(call));
    if (rc == 0)
        stg_call_progress(call);
    return rc;
}
