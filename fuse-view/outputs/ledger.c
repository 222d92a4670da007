#include "outputs/ledger.h"

#include "ids.h"
#include "shardstage/system.h"
#include "shared.h"

#include <string.h>

#define LEDGER_FORMAT 1
#define INDEX_BITS 24
#define BUCKETS (UINT32_C(1) << 18)

/* Index 0 of each array is unused, so that 0 can end a chain. */
struct shared {
    uint32_t format;
    uint64_t identity;
    uint64_t serial;
    uint32_t used[STG_KINDS];
    uint32_t free[STG_KINDS];
    uint32_t buckets[BUCKETS]; /* of inodes, by ino */
    struct stg_handle handles[STG_OUTPUT_HANDLES_MAX];
    struct stg_file files[STG_FILES_MAX];
    struct stg_inode inodes[STG_INODES_MAX];
};

static const struct {
    size_t offset;
    size_t size;
    uint32_t limit;
} kinds[STG_KINDS] = {
    [STG_INODES] = { offsetof(struct shared, inodes), sizeof(struct stg_inode), STG_INODES_MAX },
    [STG_FILES] = { offsetof(struct shared, files), sizeof(struct stg_file), STG_FILES_MAX },
    [STG_HANDLES] = { offsetof(struct shared, handles), sizeof(struct stg_handle),
                      STG_OUTPUT_HANDLES_MAX },
};

struct stg_ledger {
    struct stg_shared mapping;
    struct shared *shared;
};

int stg_ledger_attach(int fd, struct stg_ledger **out, struct stg_error *err)
{
    static const struct stg_shared_spec spec = { "shardstage-outputs", LEDGER_FORMAT,
                                                 sizeof(struct shared) };
    struct stg_shared mapping;
    int rc = stg_shared_map(&spec, fd, &mapping, err);
    if (rc < 0)
        return rc;
    *out = stg_alloc(1, sizeof **out);
    **out = (struct stg_ledger){ mapping, mapping.memory };
    return 0;
}

int stg_ledger_new(struct stg_ledger **out, struct stg_error *err)
{
    int rc = stg_ledger_attach(-1, out, err);
    if (rc == 0)
        stg_random(&(*out)->shared->identity, sizeof(uint64_t));
    return rc;
}

void stg_ledger_free(struct stg_ledger *ledger)
{
    if (ledger)
        stg_shared_unmap(&ledger->mapping);
    free(ledger);
}

int stg_ledger_fd(const struct stg_ledger *ledger)
{
    return ledger->mapping.fd;
}

uint64_t stg_ledger_identity(const struct stg_ledger *ledger)
{
    return ledger->shared->identity;
}

uint32_t stg_ledger_index(uint64_t id)
{
    return id & ((UINT32_C(1) << INDEX_BITS) - 1);
}

static struct stg_record *record_at(struct stg_ledger *ledger, enum stg_kind kind, size_t index)
{
    return (void *)((char *)ledger->shared + kinds[kind].offset + index * kinds[kind].size);
}

void *stg_ledger_add(struct stg_ledger *ledger, enum stg_kind kind)
{
    struct shared *shared = ledger->shared;
    if (!shared->free[kind] && shared->used[kind] + 1 == kinds[kind].limit)
        return NULL;
    uint32_t index = shared->free[kind] ? shared->free[kind] : ++shared->used[kind];
    struct stg_record *record = record_at(ledger, kind, index);
    shared->free[kind] = record->next;
    memset(record, 0, kinds[kind].size);
    record->id = STG_OUTPUT_ID_BIT | ++shared->serial << INDEX_BITS | index;
    return record;
}

void *stg_ledger_find(struct stg_ledger *ledger, enum stg_kind kind, uint64_t id)
{
    uint32_t index = stg_ledger_index(id);
    if (index == 0 || index > ledger->shared->used[kind])
        return NULL;
    struct stg_record *record = record_at(ledger, kind, index);
    return record->id == id ? record : NULL;
}

static uint32_t *bucket_of(struct shared *shared, uint64_t ino)
{
    return &shared->buckets[(ino * UINT64_C(0x9e3779b97f4a7c15) >> 40) % BUCKETS];
}

void stg_ledger_remove(struct stg_ledger *ledger, enum stg_kind kind, void *record)
{
    struct shared *shared = ledger->shared;
    struct stg_record *head = record;
    uint32_t index = stg_ledger_index(head->id);
    if (kind == STG_INODES) {
        uint32_t *link = bucket_of(shared, shared->inodes[index].attr.ino);
        while (*link != index)
            link = &shared->inodes[*link].record.next;
        *link = head->next;
    }
    *head = (struct stg_record){ .next = shared->free[kind] };
    shared->free[kind] = index;
}

void *stg_ledger_next(struct stg_ledger *ledger, enum stg_kind kind, const void *after)
{
    const char *first = (const char *)record_at(ledger, kind, 0);
    size_t index = after ? (size_t)((const char *)after - first) / kinds[kind].size : 0;
    while (++index <= ledger->shared->used[kind]) {
        if (record_at(ledger, kind, index)->id)
            return record_at(ledger, kind, index);
    }
    return NULL;
}

struct stg_inode *stg_ledger_inode(struct stg_ledger *ledger, uint64_t output, uint64_t ino,
                                   bool add)
{
    struct shared *shared = ledger->shared;
    uint32_t *bucket = bucket_of(shared, ino);
    for (uint32_t index = *bucket; index; index = shared->inodes[index].record.next) {
        struct stg_inode *inode = &shared->inodes[index];
        if (inode->attr.ino == ino && inode->output == output && !inode->retired)
            return inode;
    }
    struct stg_inode *inode = add ? stg_ledger_add(ledger, STG_INODES) : NULL;
    if (!inode)
        return NULL;
    inode->output = output;
    inode->attr.ino = ino;
    inode->record.next = *bucket;
    *bucket = stg_ledger_index(inode->record.id);
    return inode;
}

void stg_ledger_mend(struct stg_ledger *ledger)
{
    struct shared *shared = ledger->shared;
    memset(shared->buckets, 0, sizeof shared->buckets);
    for (enum stg_kind kind = 0; kind < STG_KINDS; kind++) {
        shared->free[kind] = 0;
        for (uint32_t index = shared->used[kind]; index > 0; index--) {
            struct stg_record *record = record_at(ledger, kind, index);
            if (record->id && kind != STG_INODES)
                continue;
            uint32_t *chain = record->id ? bucket_of(shared, shared->inodes[index].attr.ino)
                                         : &shared->free[kind];
            record->next = *chain;
            *chain = index;
        }
    }
}
