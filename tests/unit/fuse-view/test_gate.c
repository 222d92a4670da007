#include "unit.h"

#include "gate.h"
#include "shardstage/cursor.h"

#include <linux/posix_acl.h>

enum { OWNER = 1, IDS = 4 };

/* What the kernel decides for a user who is not root, by the rules of acl(5). */
static bool kernel_admits(const struct stg_known_dataset *dataset, uint32_t uid, uint32_t gid)
{
    const struct stg_gate gate = stg_gate_of(dataset);
    size_t size = 0;
    STG_AUTO_FREE uint8_t *acl = stg_gate_acl(&gate, &dataset->readers, &size);
    if (uid == gate.uid)
        return gate.mode & 0100;
    if (!acl || !(gate.mode & 0070))
        return gate.mode & (gid == gate.gid ? 0010 : 0001);
    bool admitted = false;
    for (struct stg_cursor in = { .buf = acl, .len = size, .pos = 4 }; in.pos < size;) {
        uint64_t tag = stg_take_le(&in, 2);
        bool enters = stg_take_le(&in, 2) & ACL_EXECUTE;
        uint64_t id = stg_take_le(&in, 4);
        admitted |= enters && ((tag == ACL_USER && id == uid) || (tag == ACL_GROUP && id == gid) ||
                               (tag == ACL_GROUP_OBJ && gid == gate.gid) || tag == ACL_OTHER);
    }
    return admitted;
}

static struct stg_numbers numbers_in(unsigned mask, uint32_t *room)
{
    struct stg_numbers numbers = { room, 0 };
    for (uint32_t id = 0; id < IDS; id++) {
        if (mask & 1U << id)
            room[numbers.count++] = id;
    }
    return numbers;
}

static void the_kernel_admits_exactly_the_readers(void **state)
{
    (void)state;
    for (unsigned choice = 0; choice < 2U << 2 * IDS; choice++) {
        uint32_t uids[IDS];
        uint32_t gids[IDS];
        const struct stg_known_dataset dataset = {
            .owner = OWNER,
            .readers = { choice >> 2 * IDS, numbers_in(choice, uids),
                         numbers_in(choice >> IDS, gids) },
        };
        for (uint32_t uid = 1; uid <= IDS; uid++) {
            for (uint32_t gid = 0; gid <= IDS; gid++)
                assert_int_equal(kernel_admits(&dataset, uid, gid),
                                 stg_readers_admit(&dataset.readers, uid, &gid, 1));
        }
    }
}

static void the_usual_ways_of_sharing_need_no_acl(void **state)
{
    (void)state;
    uint32_t uids[] = { 0, OWNER };
    uint32_t gid = 50;
    struct stg_known_dataset dataset = { .owner = OWNER, .readers.uids = { uids, 2 } };
    assert_int_equal(stg_gate_of(&dataset).mode, 0500);
    assert_int_equal(stg_gate_of(&dataset).uid, OWNER);

    dataset.readers.gids = (struct stg_numbers){ &gid, 1 };
    assert_int_equal(stg_gate_of(&dataset).mode, 0550);
    assert_int_equal(stg_gate_of(&dataset).gid, gid);
    assert_false(stg_gate_of(&dataset).needs_acl);

    dataset.readers.all = true;
    assert_int_equal(stg_gate_of(&dataset).mode, 0555);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_kernel_admits_exactly_the_readers),
        cmocka_unit_test(the_usual_ways_of_sharing_need_no_acl),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
