#include "rig_node.h"

#include "shardstage/net.h"
#include "shardstage/system.h"
#include "shardstage/wire.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>

#define SLOW_BLOCK_MS 50
#define LAGGING_BLOCK_MS 5

struct frame {
    enum stg_wire_type type;
    struct stg_cursor in;
    uint8_t bytes[STG_WIRE_FRAME_MAX];
};

/* Waits while the node is frozen. False if it is to hang up. */
static bool is_running(const struct rig_node *node)
{
    while (node->fault == RIG_FROZEN && !node->stopping)
        stg_sleep_ms(2);
    return node->fault != RIG_DEAD && !node->stopping;
}

static bool receive(const struct rig_connection *peer, struct frame *frame)
{
    struct stg_wire_header header;
    struct stg_error err;
    if (recv(peer->fd, frame->bytes, STG_WIRE_HEADER_BYTES, MSG_WAITALL) != STG_WIRE_HEADER_BYTES ||
        stg_wire_take_header(frame->bytes, &header, &err) < 0 ||
        recv(peer->fd, frame->bytes, header.length, MSG_WAITALL) != header.length)
        return false;
    frame->type = header.type;
    frame->in = (struct stg_cursor){ .buf = frame->bytes, .len = header.length };
    return is_running(peer->node);
}

static bool transmit(const struct rig_connection *peer, const void *data, size_t size, bool more)
{
    return stg_wire_send(peer->fd, data, size, -1, more) == 0;
}

static bool greet(const struct rig_connection *peer)
{
    struct frame frame;
    struct stg_wire_greeting greeting = { 0 };
    struct stg_error err;
    if (!receive(peer, &frame) || stg_wire_take_hello(&frame.in, &greeting, &err) < 0)
        return false;
    struct stg_writer out = { .buf = frame.bytes, .len = sizeof frame.bytes };
    stg_wire_put_challenge(&out, &greeting, peer->node->key);
    return transmit(peer, out.buf, out.pos, false) && receive(peer, &frame) &&
           stg_wire_take_proof(&frame.in, &greeting, peer->node->key, &err) == 0;
}

static bool send_block(const struct rig_connection *peer, uint64_t offset, uint32_t length)
{
    uint8_t header[64];
    uint8_t block[STG_BLOCK_BYTES];
    uint32_t sum;
    struct stg_writer out = { .buf = header, .len = sizeof header };
    memcpy(block, peer->node->data + offset, length);
    stg_wire_sum(offset, block, length, &sum);
    stg_wire_put_data(&out, offset, length, &sum);
    block[0] ^= peer->node->fault == RIG_CORRUPT;
    if (peer->node->fault == RIG_SLOW)
        stg_sleep_ms(SLOW_BLOCK_MS);
    if (peer->node->fault == RIG_LAGGING)
        stg_sleep_ms(LAGGING_BLOCK_MS);
    return is_running(peer->node) && transmit(peer, header, out.pos, true) &&
           transmit(peer, block, length, false);
}

static bool send_range(const struct rig_connection *peer, uint64_t offset, uint64_t end)
{
    for (uint32_t step; offset < end; offset += step) {
        step = (uint32_t)STG_MIN(end - offset, STG_BLOCK_BYTES - offset % STG_BLOCK_BYTES);
        if (!send_block(peer, offset, step))
            return false;
    }
    return true;
}

static bool answer(const struct rig_connection *peer, const struct stg_wire_request *request)
{
    struct rig_node *node = peer->node;
    uint8_t bytes[STG_WIRE_FRAME_MAX];
    struct stg_writer out = { .buf = bytes, .len = sizeof bytes };
    bool held = node->slots & stg_slot_of(request->offset / request->object.stripe_size);
    bool late = node->fault == RIG_LATE && (request->flags & STG_READ_FETCH || !node->late_reads++);
    if (request->type == STG_WIRE_SUSPECT) {
        node->suspicions++;
        stg_wire_put_header(&out, STG_WIRE_DONE, 0);
    } else if (node->fault == RIG_EMPTY || late || !(held || request->flags & STG_READ_FETCH)) {
        stg_wire_put_error(&out, &(struct stg_error){ .code = ENOENT, .cause = "not here" });
    } else {
        *(held ? &node->served_bytes : &node->fetched_bytes) += request->length;
        return send_range(peer, request->offset, request->offset + request->length);
    }
    return transmit(peer, bytes, out.pos, false);
}

static void *converse(void *argument)
{
    const struct rig_connection *peer = argument;
    struct frame frame;
    struct stg_wire_request request;
    struct stg_error err;
    for (bool going = greet(peer); going;)
        going = receive(peer, &frame) &&
                stg_wire_take_request(&frame.in, frame.type, &request, &err) == 0 &&
                answer(peer, &request);
    shutdown(peer->fd, SHUT_RDWR);
    return NULL;
}

static void *accept_all(void *argument)
{
    struct rig_node *node = argument;
    while (node->connection_count < RIG_CONNECTIONS_MAX) {
        struct rig_connection *peer = &node->connections[node->connection_count];
        *peer = (struct rig_connection){ .node = node, .fd = accept(node->listener, NULL, NULL) };
        if (peer->fd < 0 || pthread_create(&peer->thread, NULL, converse, peer) != 0)
            break;
        node->connection_count++;
    }
    return NULL;
}

void rig_node_start(struct rig_node *node)
{
    struct stg_error err;
    node->listener = stg_listen("127.0.0.1:0", &err);
    if (node->listener < 0 || fcntl(node->listener, F_SETFL, 0) < 0 ||
        pthread_create(&node->acceptor, NULL, accept_all, node) != 0)
        abort();
    node->port = stg_socket_port(node->listener);
}

void rig_node_stop(struct rig_node *node)
{
    node->stopping = true;
    shutdown(node->listener, SHUT_RDWR);
    pthread_join(node->acceptor, NULL);
    for (size_t i = 0; i < node->connection_count; i++) {
        shutdown(node->connections[i].fd, SHUT_RDWR);
        pthread_join(node->connections[i].thread, NULL);
        close(node->connections[i].fd);
    }
    close(node->listener);
}
