#include "outputs/rights.h"

#include "outputs/leases.h"
#include "shardstage/text.h"
#include "work/quotas.h"

#include <errno.h>

#define AHEAD_MAX_BYTES (256 * STG_MIB)
#define AHEAD_PART 16 /* of the room, so that many writers all get some */

struct stg_principals stg_output_writers(struct stg_service *service,
                                         const struct stg_dataset *dataset)
{
    return stg_writers_of(stg_people_rules(service->people), &dataset->sharing,
                          stg_people_person(service->people, dataset->sharing.owner));
}

bool stg_output_may_write(struct stg_service *service, const struct stg_dataset *dataset,
                          const struct stg_person *person)
{
    STG_AUTO(stg_principals_clear)
    struct stg_principals writers = stg_output_writers(service, dataset);
    return stg_principals_include(&writers, person);
}

int stg_output_check_caller(struct stg_service *service, const struct stg_dataset *dataset,
                            const struct stg_caller *caller, struct stg_error *err)
{
    if (caller->admin || stg_output_may_write(service, dataset, &caller->person))
        return 0;
    return stg_fail(err, EACCES, "ask the administrator for an allow_write rule",
                    "no rule lets %s write to %s",
                    stg_people_name(service->people, caller->person.uid), dataset->name);
}

/* An output's claim goes by the negative of its id, which no version has. */
void stg_output_claims(struct stg_service *service, struct stg_claims *claims)
{
    STG_EACH_ROW (service->catalog->db,
                  "SELECT owner, d.id, o.id, copies, unflushed + (SELECT total(max(0, allowed -"
                  "  coalesce((SELECT b.size FROM inodes i JOIN blobs b ON b.id = i.blob"
                  "    WHERE i.ino = w.ino AND b.state = 0 AND NOT b.stored), 0)))"
                  "  FROM writes w WHERE w.output = o.id AND w.state = 1) AS taken"
                  " FROM outputs o JOIN datasets d ON d.id = o.dataset WHERE taken > 0") {
        claims->items = stg_resize(claims->items, claims->count + 1, sizeof *claims->items);
        claims->items[claims->count++] = (struct stg_claim){
            .person = stg_people_person(service->people, (uid_t)stg_row_int(&row, 0)),
            .dataset = stg_row_int(&row, 1),
            .version = -stg_row_int(&row, 2),
            .copies = (int)stg_row_int(&row, 3),
            .bytes = stg_row_int(&row, 4),
        };
    }
}

/* A wish for nothing that is claimed yet is left what no claim has taken. */
static struct stg_allowance room_of(struct stg_service *service, const struct stg_output *output,
                                    const struct stg_claims *claims)
{
    const struct stg_claim wish = {
        .person = stg_people_person(service->people, output->dataset.sharing.owner),
    };
    return stg_quota_allowance(stg_people_quotas(service->people), claims, &wish);
}

bool stg_output_has_quota(struct stg_service *service, const struct stg_output *output)
{
    return room_of(service, output, &(struct stg_claims){ 0 }).room_bytes != UINT64_MAX;
}

int stg_output_allow(struct stg_service *service, const struct stg_output *output,
                     const struct stg_inode *inode, int64_t size, int64_t *allowed_bytes,
                     struct stg_error *err)
{
    struct stg_db *db = service->catalog->db;
    int64_t charged = stg_db_number(
        db,
        "SELECT max(coalesce((SELECT allowed FROM writes WHERE ino = ?1), 0),"
        " coalesce((SELECT size FROM blobs WHERE id = ?2 AND state = 0 AND NOT stored), 0))",
        inode->ino, inode->blob);
    STG_AUTO_CLAIMS claims = stg_claims_gather(service);
    struct stg_allowance allowance = room_of(service, output, &claims);
    uint64_t room_bytes = allowance.room_bytes / output->dataset.copies;
    uint64_t needed_bytes = STG_MAX(size - charged, 0);
    if (needed_bytes > room_bytes) {
        STG_AUTO_FREE char *name = stg_quota_name(service, allowance.who);
        return stg_fail(err, EDQUOT, "wait for uploads with `shardstage flush`, or unpin something",
                        "a file in %s cannot grow to %s: %s of the %s quota of %s are taken",
                        output->dataset.name, stg_size_text(size).text,
                        stg_size_text(allowance.other_bytes).text,
                        stg_size_text(allowance.limit_bytes).text, name);
    }
    uint64_t ahead_bytes = STG_MIN((room_bytes - needed_bytes) / AHEAD_PART, AHEAD_MAX_BYTES);
    *allowed_bytes = STG_MAX(size + (int64_t)ahead_bytes, charged);
    stg_db_run(db, "UPDATE writes SET allowed = ? WHERE ino = ? AND state = ?", *allowed_bytes,
               inode->ino, STG_LEASE_HELD);
    return 0;
}
