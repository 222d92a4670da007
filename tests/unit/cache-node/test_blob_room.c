/* How much of a drive blobs may take, who is evicted, and who waits. */
#include "../memory_cap.h"
#include "blobs.h"
#include "outputs/policy.h"
#include "outputs/state.h"
#include "shardstage/api.h"

static void what_fits_never_needs_more_than_the_clean_blobs_evicted(void **unused)
{
    (void)unused;
    uint64_t seed = 6;
    for (int i = 0; i < 100000; i++) {
        struct stg_space space = { .capacity_bytes = 1000 };
        uint64_t *fields[] = { &space.share_bytes, &space.dataset_bytes, &space.dirty_bytes,
                               &space.clean_bytes, &space.free_bytes,    &space.awaited_bytes };
        for (size_t field = 0; field < STG_COUNT(fields); field++)
            *fields[field] = next_random(&seed) % 700;
        uint64_t room = stg_space_for_clean(&space);
        uint64_t dirty_room = stg_space_for_dirty(&space);
        assert_true(room == 0 || stg_space_excess(&space, room) <= space.clean_bytes);
        assert_true(stg_space_excess(&space, room + 1) > space.clean_bytes);
        assert_true(dirty_room <= room);
        assert_true(dirty_room == 0 || space.dirty_bytes + dirty_room <= space.share_bytes);
        assert_true(stg_grant_extra(next_random(&seed), room << 20) <= room << 17);
    }
}

/* Both drives have 8 MiB, and datasets have all of the second. */
static struct rig *start(const char *settings)
{
    struct rig *rig = rig_start("n", "8M", settings);
    stg_vault_reserve(rig->vault, rig->shelf.drives[1].id.text, 8 * STG_MIB);
    return rig;
}

static void reserve(struct rig *rig, uint64_t mebibytes)
{
    stg_vault_reserve(rig->vault, rig->shelf.drives[0].id.text, mebibytes * STG_MIB);
}

static int64_t described(struct rig *rig, const char *key)
{
    STG_AUTO_JSON json_t *drives = stg_vault_describe_drives(rig->vault);
    return stg_json_int(json_array_get(drives, 0), key);
}

static bool is_closed(struct stg_vault *vault, const struct stg_id *id)
{
    STG_LOCKED(&vault->lock);
    struct stg_blob *blob = stg_blob_find(vault, id);
    struct stg_error err;
    STG_AUTO_CLOSE int fd = blob ? stg_blob_open(vault, blob, O_RDONLY, &err) : -1;
    return fd < 0 || stg_blob_users(fd) != STG_USERS_SOME;
}

/* The vault's syncer may still have the file open, which would keep it from eviction. */
static void make_evictable(struct rig *rig, const struct stg_id *id, uint64_t generation)
{
    AWAIT(is_closed(rig->vault, id));
    MUST(stg_vault_set_clean(rig->vault, id, generation, true, &err));
}

static void write_clean(struct rig *rig, uint8_t number, const struct sample *sample)
{
    struct stg_id id = blob_id(number);
    uint64_t generation = blob_write(rig, number, "a", sample);
    MUST_FAIL(stg_vault_set_clean(rig->vault, &id, generation - 1, true, &err), EAGAIN, "now");
    make_evictable(rig, &id, generation);
}

static void eviction_takes_the_least_recently_used_that_is_clean_and_closed(void **unused)
{
    (void)unused;
    struct rig *rig = start("");
    const struct sample *sample = sample_new(STG_MIB, BLOCK);
    blob_write(rig, 0, "dirty", sample);
    for (uint8_t number = 1; number <= 4; number++)
        write_clean(rig, number, sample);
    struct stg_id first = blob_id(1);
    struct stg_blob_state state;
    int fd = MUST(stg_vault_open_read(rig->vault, &first, 0, &state, &err));
    assert_true(blob_holds(rig->vault, 2, sample->bytes, STG_MIB));
    reserve(rig, 4);
    AWAIT(!blob_report(rig->vault, 3));
    assert_int_equal(described(rig, "clean_bytes"), 3 * STG_MIB);
    reserve(rig, 8);
    AWAIT(!blob_report(rig->vault, 2));
    assert_true(blob_report(rig->vault, 1) && !blob_report(rig->vault, 4));
    close(fd);
    AWAIT(!blob_report(rig->vault, 1));
    assert_true(blob_holds(rig->vault, 0, sample->bytes, STG_MIB));
    assert_int_equal(described(rig, "dirty_bytes"), STG_MIB);
    rig_stop(rig);
}

static void a_writer_evicts_clean_blobs_and_waits_for_dirty_ones(void **unused)
{
    (void)unused;
    struct rig *rig = start("");
    const struct sample *sample = sample_new(3 * STG_MIB, BLOCK);
    write_clean(rig, 1, sample);
    write_clean(rig, 2, sample);
    uint64_t generation = blob_write(rig, 3, "a", sample);
    assert_true(!blob_report(rig->vault, 1) && blob_report(rig->vault, 2));
    struct stg_id dirty = blob_id(3);
    struct stg_id id = blob_id(4);
    struct stg_blob_state state;
    STG_AUTO_CLOSE int fd =
        MUST(stg_vault_create(rig->vault, &id, 0, blob_label("b"), &state, &err));
    MUST_FAIL(stg_vault_grant(rig->vault, &id, 5 * STG_MIB, &state, &err), ENOSPC, "cannot fit");
    MUST_FAIL(stg_vault_grant(rig->vault, &id, 2 * STG_MIB, &state, &err), EAGAIN, "no room");
    assert_int_equal(described(rig, "wanted_bytes"), 0); /* datasets are not what is in the way */
    make_evictable(rig, &dirty, generation);
    MUST(stg_vault_grant(rig->vault, &id, 2 * STG_MIB, &state, &err));
    assert_in_range(state.granted_bytes, 2 * STG_MIB, 3 * STG_MIB);
    rig_stop(rig);
}

static void a_writer_that_datasets_crowd_out_says_so_and_gives_up(void **unused)
{
    (void)unused;
    struct rig *rig = start("output_wait = 50ms");
    reserve(rig, 7);
    struct stg_id id = blob_id(1);
    struct stg_blob_state state;
    STG_AUTO_CLOSE int fd =
        MUST(stg_vault_create(rig->vault, &id, 0, blob_label("a"), &state, &err));
    MUST_FAIL(stg_vault_grant(rig->vault, &id, 2 * STG_MIB, &state, &err), ENOSPC,
              "datasets have 7");
    assert_in_range(described(rig, "wanted_bytes"), 2 * STG_MIB, 4 * STG_MIB);
    reserve(rig, 5);
    MUST(stg_vault_grant(rig->vault, &id, 2 * STG_MIB, &state, &err));
    MUST(stg_vault_discard(rig->vault, &id, &err));
    assert_int_equal(described(rig, "dirty_bytes"), 0);
    rig_stop(rig);
}

/* As a start would find them in the journal, but with no files, which would take minutes. */
static void add_waiting(struct stg_vault *vault, uint32_t count)
{
    STG_LOCKED(&vault->lock);
    for (uint32_t number = 0; number < count; number++) {
        struct stg_blob_record record = { .synced = true };
        memcpy(&record.id.bytes[1], &(uint32_t){ htobe32(number) }, sizeof number);
        stg_blob_add(vault, vault->depots, &record);
    }
}

static void a_million_files_may_wait_and_then_only_an_upload_makes_room(void **unused)
{
    (void)unused;
    struct rig *rig = rig_start("n", "1T", "");
    const struct sample *sample = sample_new(BLOCK, BLOCK);
    write_clean(rig, 1, sample);
    STG_AUTO(memory_uncap) struct rlimit cap = memory_cap(320 * STG_MIB);
    add_waiting(rig->vault, 1000000 - 1);
    struct stg_id last = blob_id(2);
    struct stg_id more = blob_id(3);
    struct stg_blob_state state;
    uint64_t generation = blob_write(rig, 2, "last", sample);
    assert_false(blob_holds(rig->vault, 1, sample->bytes, BLOCK));

    MUST_FAIL(stg_vault_create(rig->vault, &more, 0, blob_label("more"), &state, &err), ENOSPC,
              "1000000 files that wait");

    assert_true(blob_holds(rig->vault, 2, sample->bytes, BLOCK));
    make_evictable(rig, &last, generation);
    blob_write(rig, 3, "more", sample);
    rig_stop(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_fits_never_needs_more_than_the_clean_blobs_evicted),
        SCRATCH_TEST(eviction_takes_the_least_recently_used_that_is_clean_and_closed),
        SCRATCH_TEST(a_writer_evicts_clean_blobs_and_waits_for_dirty_ones),
        SCRATCH_TEST(a_writer_that_datasets_crowd_out_says_so_and_gives_up),
        SCRATCH_TEST(a_million_files_may_wait_and_then_only_an_upload_makes_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
