/* The threads that copy pieces from other nodes, so that the store is read once. */
#include "shardstage/log.h"
#include "shardstage/system.h"
#include "stage/state.h"

#include <errno.h>
#include <string.h>

#define CONTACTS 16
#define TIMEOUT_MS 3000
#define SHUN_MS 10000
#define LINGER_MS 5000 /* an unused link would count against the peer's max_clients */

struct contact {
    char *address;
    struct stg_link *link;
    int64_t used_ms;
    int64_t shunned_until_ms;
};

static struct stg_log_limit peer_log;

static void hang_up(struct contact *contact)
{
    stg_link_close(STG_TAKE(contact->link));
}

static struct contact *find_contact(struct contact *contacts, const char *address)
{
    struct contact *oldest = contacts;
    for (struct contact *contact = contacts; contact < contacts + CONTACTS; contact++) {
        if (contact->address && strcmp(contact->address, address) == 0)
            return contact;
        if (contact->used_ms < oldest->used_ms)
            oldest = contact;
    }
    hang_up(oldest);
    free(oldest->address);
    *oldest = (struct contact){ .address = stg_copy(address) };
    return oldest;
}

static int copy_piece(struct stg_link *link, struct stg_piece *piece, struct stg_error *err)
{
    struct stg_link_read reads[STG_PIECE_BYTES / STG_LINK_READ_MAX];
    size_t count = 0;
    for (uint32_t at = 0; at < piece->range.length; at += STG_LINK_READ_MAX, count++) {
        reads[count] = (struct stg_link_read){
            .object = &piece->object,
            .offset = piece->range.offset + at,
            .length = STG_MIN(piece->range.length - at, STG_LINK_READ_MAX),
            .flags = STG_READ_BACKGROUND,
        };
        if (stg_link_send_read(link, &reads[count], err) < 0)
            return -err->code;
    }
    int results[STG_COUNT(reads)];
    for (size_t i = 0; i < count; i++)
        results[i] =
            stg_link_receive_read(link, &reads[i], piece->buffer + i * STG_LINK_READ_MAX, err);
    int rc = 0;
    for (size_t i = 0; i < count; i++) {
        struct stg_error ignored;
        if (results[i] == -EBADMSG)
            stg_link_suspect(link, &piece->object, reads[i].offset, &ignored);
        rc = STG_MIN(rc, results[i]);
    }
    return rc;
}

static bool ask(const struct stg_stager *stager, struct contact *contact, struct stg_piece *piece)
{
    contact->used_ms = stg_now_ms();
    if (contact->used_ms < contact->shunned_until_ms)
        return false;
    struct stg_error err;
    int rc = contact->link ? 0
                           : stg_link_connect(contact->address, stager->key, stager->name,
                                              TIMEOUT_MS, &contact->link, &err);
    if (rc == 0 && copy_piece(contact->link, piece, &err) == 0)
        return true;
    stg_log_limited(&peer_log, "cannot copy from a peer: %s", err.cause);
    if (rc < 0 || stg_link_broken(contact->link)) {
        hang_up(contact);
        contact->shunned_until_ms = stg_now_ms() + SHUN_MS;
    }
    return false;
}

/* Called with the lock, which it releases meanwhile. */
static void load(struct stg_stager *stager, struct contact *contacts, struct stg_piece *piece)
{
    bool loaded = false;
    stg_piece_move(piece, NULL);
    for (size_t i = 0; i < piece->peers.count && !loaded && !stager->stopping; i++) {
        pthread_mutex_unlock(&stager->lock);
        loaded = ask(stager, find_contact(contacts, piece->peers.items[i]), piece);
        if (loaded)
            stg_piece_received(stager, piece, piece->range.length);
        pthread_mutex_lock(&stager->lock);
    }
    if (loaded)
        stg_piece_end(stager, piece, NULL);
    else
        stg_piece_move(piece, &stager->for_store);
    stg_movers_wake(stager);
}

void *stg_peer_run(void *argument)
{
    struct stg_stager *stager = argument;
    struct contact contacts[CONTACTS] = { 0 };
    STG_LOCKED(&stager->lock);
    while (!stager->stopping) {
        for (size_t i = 0; i < CONTACTS; i++) {
            if (stg_now_ms() - contacts[i].used_ms >= LINGER_MS)
                hang_up(&contacts[i]);
        }
        if (TAILQ_EMPTY(&stager->for_peers))
            stg_wait_until(&stager->peer_wanted, &stager->lock, stg_now_ms() + LINGER_MS);
        else
            load(stager, contacts, TAILQ_FIRST(&stager->for_peers));
    }
    for (size_t i = 0; i < CONTACTS; i++) {
        hang_up(&contacts[i]);
        free(contacts[i].address);
    }
    return NULL;
}
