#include "gate.h"

#include "shardstage/cursor.h"

#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>

/* Root passes any gate, and the owner has the mode's own bits. */
static bool needs_entry(const struct stg_gate *gate, uint32_t uid)
{
    return uid != 0 && uid != gate->uid;
}

struct stg_gate stg_gate_of(const struct stg_known_dataset *dataset)
{
    const struct stg_readers *readers = &dataset->readers;
    /* An owner whose access was withdrawn must not get the owner's bits. */
    struct stg_gate gate = {
        .uid = stg_readers_admit(readers, dataset->owner, NULL, 0) ? dataset->owner : 0,
        .mode = 0555,
    };
    if (readers->all)
        return gate;
    gate.needs_acl = readers->gids.count > 1;
    for (size_t i = 0; i < readers->uids.count; i++)
        gate.needs_acl |= needs_entry(&gate, readers->uids.items[i]);
    gate.gid = readers->gids.count > 0 ? readers->gids.items[0] : 0;
    gate.mode = readers->gids.count > 0 || gate.needs_acl ? 0550 : 0500;
    return gate;
}

struct stg_gate stg_gate_of_output(const struct stg_known_output *output)
{
    const struct stg_readers *writers = &output->writers;
    struct stg_gate gate = stg_gate_of(&output->dataset);
    bool shared = writers->all || writers->gids.count > 0;
    for (size_t i = 0; i < writers->uids.count; i++)
        shared |= needs_entry(&gate, writers->uids.items[i]);
    gate.mode |= shared ? (gate.mode & 0444) >> 1 : 0200;
    return gate;
}

static void put_entry(struct stg_writer *out, unsigned tag, unsigned rights, uint32_t id)
{
    stg_put_le(out, tag, 2);
    stg_put_le(out, rights, 2);
    stg_put_le(out, id, 4);
}

uint8_t *stg_gate_acl(const struct stg_gate *gate, const struct stg_readers *readers, size_t *size)
{
    if (!gate->needs_acl)
        return NULL;
    const unsigned rights = gate->mode >> 3 & 7;
    size_t entries = readers->uids.count + readers->gids.count + 4;
    struct stg_writer out = { .len = sizeof(struct posix_acl_xattr_header) +
                                     entries * sizeof(struct posix_acl_xattr_entry) };
    out.buf = stg_alloc(1, out.len);
    stg_put_le(&out, POSIX_ACL_XATTR_VERSION, 4);
    put_entry(&out, ACL_USER_OBJ, gate->mode >> 6 & 7, ACL_UNDEFINED_ID);
    for (size_t i = 0; i < readers->uids.count; i++) {
        if (needs_entry(gate, readers->uids.items[i]))
            put_entry(&out, ACL_USER, rights, readers->uids.items[i]);
    }
    put_entry(&out, ACL_GROUP_OBJ, readers->gids.count > 0 ? rights : 0, ACL_UNDEFINED_ID);
    for (size_t i = 1; i < readers->gids.count; i++)
        put_entry(&out, ACL_GROUP, rights, readers->gids.items[i]);
    put_entry(&out, ACL_MASK, rights, ACL_UNDEFINED_ID);
    put_entry(&out, ACL_OTHER, 0, ACL_UNDEFINED_ID);
    *size = out.pos;
    return out.buf;
}
