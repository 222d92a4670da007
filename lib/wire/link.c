#include "exchange.h"

#include "shardstage/metrics.h"
#include "shardstage/net.h"
#include "shardstage/system.h"
#include "shardstage/wire.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define NODE_REMEDY "see `shardstage nodes` and that node's log"
#define WATCH_US 100
#define UNWATCHED_REPLIES 32
#define SILENCE_STEP_MS 250

struct stg_link {
    int fd;
    char *address;
    atomic_int timeout_ms;
    atomic_bool broken;
    stg_link_gives_up *gives_up;
    void *context;
    /* The receiver's. Headers come through ahead, so that a small reply takes one system call. */
    int passed_fd;
    unsigned unwatched; /* replies to sleep for, since one came late */
    size_t ahead_start;
    size_t ahead_end;
    uint8_t ahead[8192];
};

/* For a failure after which the two ends may disagree on where a frame starts. */
static int broke(struct stg_link *link, struct stg_error *err)
{
    stg_link_interrupt(link);
    return stg_error_wrap(err, "cache node %s", link->address);
}

static int lost(struct stg_link *link, int code, struct stg_error *err)
{
    if (code == ETIMEDOUT || code == EAGAIN) {
        stg_error_set(err, ETIMEDOUT, NODE_REMEDY, "no answer for %d ms", link->timeout_ms);
    } else if (code == ECANCELED) {
        stg_error_set(err, ECANCELED, NODE_REMEDY, "it has stopped answering");
    } else {
        stg_error_set(err, code, NODE_REMEDY, "the connection was lost: %m");
        err->code = EHOSTUNREACH;
    }
    return broke(link, err);
}

static int unexpected(struct stg_link *link, struct stg_error *err)
{
    stg_error_set(err, EPROTO, NULL, "its reply does not fit the request");
    return broke(link, err);
}

static int send_frame(struct stg_link *link, const struct stg_writer *frame, struct stg_error *err)
{
    return stg_link_send(link, frame->buf, frame->pos, false, err);
}

/* For a link whose owner has a say while it is silent. */
static int await_socket(struct stg_link *link, short events)
{
    struct pollfd socket = { .fd = link->fd, .events = events };
    int64_t began_ms = stg_now_ms();
    while (poll(&socket, 1, STG_MIN(SILENCE_STEP_MS, link->timeout_ms)) <= 0) {
        int64_t silent_ms = stg_now_ms() - began_ms;
        if (silent_ms >= link->timeout_ms)
            return -ETIMEDOUT;
        if (link->gives_up(link->context, silent_ms))
            return -ECANCELED;
    }
    return 0;
}

static int send_in_steps(struct stg_link *link, const uint8_t *bytes, size_t size, bool more)
{
    int flags = MSG_NOSIGNAL | MSG_DONTWAIT | (more ? MSG_MORE : 0);
    for (size_t done = 0; done < size;) {
        ssize_t sent = TEMP_FAILURE_RETRY(send(link->fd, bytes + done, size - done, flags));
        int rc = sent >= 0 ? 0 : errno == EAGAIN ? await_socket(link, POLLOUT) : -errno;
        if (rc < 0)
            return rc;
        done += STG_MAX(sent, 0);
    }
    return 0;
}

/* Receives up to size bytes into out, and what follows them into the empty look-ahead. */
static ssize_t receive_some(struct stg_link *link, uint8_t *out, size_t size)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct iovec parts[] = { { out, size }, { link->ahead, sizeof link->ahead } };
    struct msghdr message = { .msg_iov = parts,
                              .msg_iovlen = 2,
                              .msg_control = control,
                              .msg_controllen = CMSG_LEN(sizeof(int)) };
    int rc = link->gives_up ? await_socket(link, POLLIN) : 0;
    if (rc < 0)
        return rc;
    ssize_t got = TEMP_FAILURE_RETRY(recvmsg(link->fd, &message, MSG_CMSG_CLOEXEC));
    if (got <= 0)
        return got < 0 ? -errno : -ECONNRESET;
    const struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    if (rights && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS) {
        stg_close_fdp(&link->passed_fd);
        memcpy(&link->passed_fd, CMSG_DATA(rights), sizeof(int));
    }
    link->ahead_start = 0;
    link->ahead_end = (size_t)got > size ? got - size : 0;
    return got - (ssize_t)link->ahead_end;
}

/* Takes at least one byte and at most size. */
static ssize_t take_some(struct stg_link *link, uint8_t *out, size_t size, struct stg_error *err)
{
    if (link->broken)
        return lost(link, ECONNABORTED, err);
    size_t ready = STG_MIN(size, link->ahead_end - link->ahead_start);
    memcpy(out, link->ahead + link->ahead_start, ready);
    link->ahead_start += ready;
    ssize_t got = ready ? (ssize_t)ready : receive_some(link, out, size);
    return got < 0 ? lost(link, (int)-got, err) : got;
}

static int take(struct stg_link *link, uint8_t *out, size_t size, struct stg_error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = take_some(link, out + done, size - done, err);
        if (got < 0)
            return (int)got;
        done += got;
    }
    return 0;
}

static int take_refusal(struct stg_link *link, uint32_t length, struct stg_error *err)
{
    uint8_t body[STG_WIRE_FRAME_MAX];
    int rc = take(link, body, length, err);
    if (rc < 0)
        return rc;
    struct stg_cursor in = { .buf = body, .len = length };
    return stg_wire_take_error(&in, err, err) < 0 ? broke(link, err) : -err->code;
}

/* Takes the header of a frame of that type and returns its length, or the node's error. */
static int expect(struct stg_link *link, enum stg_wire_type type, struct stg_error *err)
{
    uint8_t bytes[STG_WIRE_HEADER_BYTES];
    struct stg_wire_header header;
    int rc = take(link, bytes, sizeof bytes, err);
    if (rc < 0)
        return rc;
    if (stg_wire_take_header(bytes, &header, err) < 0)
        return broke(link, err);
    if (header.type == STG_WIRE_ERROR)
        return take_refusal(link, header.length, err);
    return header.type == type ? (int)header.length : unexpected(link, err);
}

static int greet(struct stg_link *link, const struct stg_key *key, const char *client,
                 struct stg_error *err)
{
    struct stg_wire_greeting greeting = { 0 };
    snprintf(greeting.client, sizeof greeting.client, "%s", client);
    stg_random(greeting.client_nonce, sizeof greeting.client_nonce);
    uint8_t bytes[STG_WIRE_FRAME_MAX];
    struct stg_writer out = { .buf = bytes, .len = sizeof bytes };
    stg_wire_put_hello(&out, &greeting);
    int rc = send_frame(link, &out, err);
    int length = rc < 0 ? rc : expect(link, STG_WIRE_CHALLENGE, err);
    rc = length < 0 ? length : take(link, bytes, length, err);
    if (rc < 0)
        return rc;
    struct stg_cursor in = { .buf = bytes, .len = length };
    if (stg_wire_take_challenge(&in, &greeting, key, err) < 0)
        return broke(link, err);
    out.pos = 0;
    stg_wire_put_proof(&out, &greeting, key);
    return send_frame(link, &out, err);
}

int stg_link_connect(const char *address, const struct stg_key *key, const char *client,
                     int timeout_ms, struct stg_link **out, struct stg_error *err)
{
    int fd = stg_connect(address, timeout_ms, err);
    if (fd < 0)
        return fd;
    STG_AUTO(stg_link_closep) struct stg_link *link = stg_alloc(1, sizeof *link);
    link->fd = fd;
    link->passed_fd = -1;
    link->address = stg_copy(address);
    stg_link_set_timeout(link, timeout_ms);
    int rc = greet(link, key, client, err);
    if (rc == 0)
        *out = STG_TAKE(link);
    return rc;
}

void stg_link_close(struct stg_link *link)
{
    if (!link)
        return;
    close(link->fd);
    stg_close_fdp(&link->passed_fd);
    free(link->address);
    free(link);
}

void stg_link_set_timeout(struct stg_link *link, int timeout_ms)
{
    if (atomic_exchange(&link->timeout_ms, timeout_ms) != timeout_ms || timeout_ms == 0)
        stg_wire_set_timeout(link->fd, timeout_ms);
}

void stg_link_on_silence(struct stg_link *link, stg_link_gives_up *gives_up, void *context)
{
    link->gives_up = gives_up;
    link->context = context;
}

bool stg_link_broken(const struct stg_link *link)
{
    return link->broken;
}

void stg_link_interrupt(struct stg_link *link)
{
    link->broken = true;
    shutdown(link->fd, SHUT_RDWR);
}

static int send_request(struct stg_link *link, const struct stg_wire_request *request,
                        struct stg_error *err)
{
    int rc = stg_wire_check_request(request, err);
    if (rc < 0)
        return rc;
    uint8_t bytes[STG_WIRE_FRAME_MAX];
    struct stg_writer out = { .buf = bytes, .len = sizeof bytes };
    stg_wire_put_request(&out, request);
    return send_frame(link, &out, err);
}

int stg_link_send_read(struct stg_link *link, const struct stg_link_read *read,
                       struct stg_error *err)
{
    struct stg_wire_request request = {
        STG_WIRE_READ, *read->object, read->offset, read->length, read->flags,
    };
    return send_request(link, &request, err);
}

static int take_numbers(struct stg_link *link, uint32_t *out, uint32_t count, struct stg_error *err)
{
    struct stg_cursor in = { .buf = (uint8_t *)out, .len = 4 * (size_t)count };
    int rc = take(link, (uint8_t *)out, in.len, err);
    for (uint32_t i = 0; rc == 0 && i < count; i++)
        out[i] = stg_take_le(&in, 4);
    return rc;
}

/* Takes the bytes of one DATA frame, summing each run while it is still in the CPU's cache.
 * Lowers *bad_offset to the first byte of a block that fails. */
static int take_checked(struct stg_link *link, uint64_t offset, uint8_t *buffer, uint32_t length,
                        const uint32_t *sums, uint64_t *bad_offset, struct stg_error *err)
{
    for (uint32_t received = 0, checked = 0; checked < length;) {
        uint32_t step =
            STG_MIN(length - checked, STG_BLOCK_BYTES - (offset + checked) % STG_BLOCK_BYTES);
        if (received < checked + step) {
            ssize_t got = take_some(link, buffer + received, length - received, err);
            if (got < 0)
                return (int)got;
            received += got;
            continue;
        }
        if (stg_crc32c(0, buffer + checked, step) != *sums++)
            *bad_offset = STG_MIN(*bad_offset, offset + checked);
        checked += step;
    }
    return 0;
}

/* Takes one DATA frame of at most wanted bytes, and returns how many it held. */
static int take_data(struct stg_link *link, uint64_t offset, uint8_t *buffer, uint32_t wanted,
                     uint64_t *bad_offset, struct stg_error *err)
{
    uint32_t length = 0;
    uint32_t sums[STG_WIRE_READ_BLOCKS] = { 0 };
    int body = expect(link, STG_WIRE_DATA, err);
    int rc = body < 0 ? body : take_numbers(link, &length, 1, err);
    if (rc < 0)
        return rc;
    uint32_t blocks = stg_wire_blocks(offset, length);
    if (length == 0 || length > STG_MIN(wanted, STG_LINK_READ_MAX) ||
        (uint32_t)body != 4 + 4 * blocks + length)
        return unexpected(link, err);
    rc = take_numbers(link, sums, blocks, err);
    if (rc == 0)
        rc = take_checked(link, offset, buffer, length, sums, bad_offset, err);
    return rc < 0 ? rc : (int)length;
}

int stg_link_take_range(struct stg_link *link, const struct stg_id *id, uint64_t offset,
                        uint8_t *buffer, uint32_t length, struct stg_error *err)
{
    uint64_t bad_offset = UINT64_MAX;
    for (uint32_t done = 0; done < length;) {
        int got = take_data(link, offset + done, buffer + done, length - done, &bad_offset, err);
        if (got < 0)
            return got;
        done += got;
    }
    if (bad_offset != UINT64_MAX)
        return stg_fail(err, EBADMSG, "run `shardstage verify` on the dataset",
                        "cache node %s: the bytes at %" PRIu64 " of object %s fail their checksum",
                        link->address, bad_offset, stg_id_text(id).text);
    return 0;
}

void stg_link_watch(struct stg_link *link)
{
    if (link->unwatched > 0) {
        link->unwatched--;
        return;
    }
    struct pollfd reply = { .fd = link->fd, .events = POLLIN };
    int64_t until_us = stg_metrics_now_us() + WATCH_US;
    while (link->unwatched == 0 && poll(&reply, 1, 0) == 0)
        link->unwatched = stg_metrics_now_us() < until_us ? 0 : UNWATCHED_REPLIES;
}

int stg_link_receive_read(struct stg_link *link, const struct stg_link_read *read, uint8_t *buffer,
                          struct stg_error *err)
{
    return stg_link_take_range(link, &read->object->id, read->offset, buffer, read->length, err);
}

int stg_link_send(struct stg_link *link, const void *bytes, size_t size, bool more,
                  struct stg_error *err)
{
    int rc = link->gives_up ? send_in_steps(link, bytes, size, more)
                            : stg_wire_send(link->fd, bytes, size, -1, more);
    return rc < 0 ? lost(link, -rc, err) : 0;
}

int stg_link_take_reply(struct stg_link *link, enum stg_wire_type type, uint8_t *body,
                        uint32_t length, struct stg_error *err)
{
    int rc = expect(link, type, err);
    if (rc < 0)
        return rc;
    return (uint32_t)rc == length ? take(link, body, length, err) : unexpected(link, err);
}

int stg_link_take_file(struct stg_link *link, struct stg_error *err)
{
    if (link->passed_fd < 0) /* the kernel drops a descriptor that there is no room for */
        return stg_fail(err, EMFILE, "raise the limit on open files",
                        "cannot take a file from cache node %s: %m", link->address);
    return stg_take_fd(&link->passed_fd);
}

/* Sends request and takes the header of its reply, which must have that type and length. */
static int call(struct stg_link *link, const struct stg_wire_request *request,
                enum stg_wire_type type, uint32_t length, struct stg_error *err)
{
    int rc = send_request(link, request, err);
    if (rc == 0)
        rc = expect(link, type, err);
    if (rc < 0)
        return rc;
    return (uint32_t)rc == length ? 0 : unexpected(link, err);
}

int stg_link_open_whole(struct stg_link *link, const struct stg_object *object,
                        struct stg_error *err)
{
    struct stg_wire_request request = { .type = STG_WIRE_OPEN, .object = *object };
    int rc = call(link, &request, STG_WIRE_DONE, 0, err);
    STG_AUTO_CLOSE int fd = rc < 0 ? rc : stg_link_take_file(link, err);
    if (fd < 0)
        return fd;
    struct stat status;
    if (fstat(fd, &status) < 0 || (uint64_t)status.st_size != object->size)
        return stg_fail(err, ENOENT, NULL, "cache node %s: its copy of %s has the wrong size",
                        link->address, stg_id_text(&object->id).text);
    return stg_take_fd(&fd);
}

int stg_link_sums(struct stg_link *link, const struct stg_object *object, uint64_t first_block,
                  uint32_t count, uint32_t *sums, struct stg_error *err)
{
    struct stg_wire_request request = { STG_WIRE_SUMS, *object, first_block, count, 0 };
    int rc = call(link, &request, STG_WIRE_CHECKSUMS, 4 * count, err);
    return rc < 0 ? rc : take_numbers(link, sums, count, err);
}

int stg_link_suspect(struct stg_link *link, const struct stg_object *object, uint64_t offset,
                     struct stg_error *err)
{
    struct stg_wire_request request = { STG_WIRE_SUSPECT, *object, offset, 0, 0 };
    return call(link, &request, STG_WIRE_DONE, 0, err);
}
