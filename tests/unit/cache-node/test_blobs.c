/* The calls of blob.h, against a node in this process. */
#include "blobs.h"
#include "shardstage/api.h"
#include "shardstage/blob_wire.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>

#define AUTO_LINK STG_AUTO(stg_link_closep) struct stg_link *

static const struct stg_id one = { { 0xb1, 1 } };

static struct stg_blob_state publish(struct stg_link *link, uint32_t flags)
{
    struct stg_blob_state state;
    MUST(stg_blob_publish(link, &one, flags, &state, &err));
    return state;
}

static uint64_t reported_generation(struct rig *rig)
{
    return stg_json_int(blob_report(rig->vault, 1), "generation");
}

static void a_generation_rises_exactly_when_the_bytes_may_have_changed(void **unused)
{
    (void)unused;
    struct rig *rig = rig_start("n", "64M", "");
    AUTO_LINK link = rig_connect(rig, true);
    struct stg_blob_state state;
    int fd = MUST(stg_blob_create(link, &one, 0, blob_label("a"), &state, &err));
    assert_true(state.granted_bytes > 0);
    assert_false(blob_is(rig->vault, 1, "published"));
    MUST(stg_write_all(fd, "first", 5));
    struct stg_blob_state first = publish(link, STG_BLOB_CHANGED | STG_BLOB_SYNC);
    assert_true(first.generation > state.generation && first.size == 5 && first.synced);
    close(fd);
    assert_int_equal(publish(link, STG_BLOB_RELEASE).generation, first.generation);
    assert_false(blob_is(rig->vault, 1, "writing"));

    close(MUST(stg_blob_open_write(link, &one, first.generation, blob_label("a"), &state, &err)));
    assert_int_equal(publish(link, STG_BLOB_RELEASE).generation, first.generation);

    for (uint64_t last = first.generation, round = 0; round < 20; round++) {
        fd = MUST(stg_blob_open_write(link, &one, last, blob_label("a"), &state, &err));
        MUST(stg_pwrite_all(fd, "F", 1, 0)); /* the same size, often in the same tick */
        close(fd);
        uint64_t next = publish(link, STG_BLOB_RELEASE).generation;
        assert_true(next > last);
        last = next;
    }
    AWAIT(blob_is(rig->vault, 1, "synced"));
    MUST_FAIL(stg_blob_open_read(link, &one, INT64_MAX, &state, &err), ESTALE, "generation");
    MUST_FAIL(stg_blob_discard(link, &one, &err), EBUSY, "published");
    assert_true(blob_holds(rig->vault, 1, (const uint8_t *)"First", 5));
    rig_stop(rig);
}

static void stores_through_a_mapping_that_outlives_the_release_are_published(void **unused)
{
    (void)unused;
    struct rig *rig = rig_start("n", "64M", "");
    AUTO_LINK link = rig_connect(rig, true);
    struct stg_blob_state state;
    int fd = MUST(stg_blob_create(link, &one, 0, blob_label("a"), &state, &err));
    MUST(ftruncate(fd, 2));
    char *mapped = mmap(NULL, 2, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    mapped[0] = 'a';
    close(fd);
    uint64_t released = publish(link, STG_BLOB_CHANGED | STG_BLOB_RELEASE).generation;
    struct stg_snapshot snapshot;
    MUST_FAIL(stg_vault_snapshot(rig->vault, &one, released, &snapshot, &err), EAGAIN, "written");
    mapped[1] = 'b'; /* the page is dirty already, so not even the file's time shows this */
    munmap(mapped, 2);
    AWAIT(!blob_is(rig->vault, 1, "writing"));
    assert_true(reported_generation(rig) > released);
    assert_true(blob_holds(rig->vault, 1, (const uint8_t *)"ab", 2));
    rig_stop(rig);
}

static void a_restart_does_not_disturb_a_writer(void **unused)
{
    (void)unused;
    struct rig *rig = rig_start("n", "64M", "");
    struct stg_blob_state state;
    int fd = MUST(stg_vault_create(rig->vault, &one, 0, blob_label("a"), &state, &err));
    MUST(stg_write_all(fd, "before ", 7));
    rig_stop(rig);
    MUST(stg_write_all(fd, "during ", 7));
    rig = rig_start("n", "64M", "");
    AUTO_LINK link = rig_connect(rig, true);
    assert_true(blob_is(rig->vault, 1, "writing"));
    MUST(stg_blob_grant(link, &one, 1 << 20, &state, &err));
    MUST(stg_write_all(fd, "after", 5));
    uint64_t synced = publish(link, STG_BLOB_CHANGED | STG_BLOB_SYNC).generation;
    MUST(stg_write_all(fd, "!", 1));
    close(fd); /* as when the view dies */
    AWAIT(!blob_is(rig->vault, 1, "writing"));
    assert_true(reported_generation(rig) > synced);
    assert_true(blob_holds(rig->vault, 1, (const uint8_t *)"before during after!", 20));
    rig_stop(rig);
}

static void expect_label(struct rig *rig, uint8_t number, const char *path, bool unlinked)
{
    struct stg_blob_label label;
    MUST(stg_blob_label_from_json(json_object_get(blob_report(rig->vault, number), "label"), &label,
                                  &err));
    assert_string_equal(label.path, path);
    assert_int_equal(label.unlinked, unlinked);
    assert_string_equal(label.url, blob_label("")->url);
}

static void labels_follow_renames_and_outlive_a_restart(void **unused)
{
    (void)unused;
    struct rig *rig = rig_start("n", "64M", "");
    const char *const paths[] = { "t\xff/a %", "t\xff/d/b", "t\xff.x", "old", "new", "gone/x" };
    for (size_t i = 0; i < STG_COUNT(paths); i++)
        blob_write(rig, i, paths[i], sample_new(10, BLOCK));
    const struct stg_blob_move moves[] = {
        { 1, 7, "t\xff", "step", false },    { 2, 7, "new", "old", false },
        { 2, 7, "new", "old", false },       { 3, 7, "gone/x", NULL, false },
        { 4, 7, "step/d", "t\xff.x", true }, { 5, 8, "step", "another output", false },
    };
    AUTO_LINK link = rig_connect(rig, true);
    for (size_t i = 0; i < STG_COUNT(moves); i++)
        MUST(stg_blob_note_move(link, &moves[i], &err));
    blob_write(rig, 9, "new", sample_new(10, BLOCK));
    rig_stop(rig);
    rig = rig_start("n", "64M", "");
    expect_label(rig, 0, "step/a %", false);
    expect_label(rig, 1, "t\xff.x/b", false);
    expect_label(rig, 2, "step/d", false);
    expect_label(rig, 3, "old", true);
    expect_label(rig, 4, "old", false);
    expect_label(rig, 5, "gone/x", true);
    expect_label(rig, 9, "new", false);
    rig_stop(rig);
}

static void an_order_that_crossed_a_rename_does_not_undo_it(void **unused)
{
    (void)unused;
    struct rig *rig = rig_start("n", "64M", "");
    blob_write(rig, 1, "a.tmp", sample_new(10, BLOCK));
    stg_vault_relabel(rig->vault, &one, blob_label("b.tmp"));
    AUTO_LINK link = rig_connect(rig, true);
    MUST(stg_blob_note_move(link, &(struct stg_blob_move){ 1, 7, "b.tmp", "b", false }, &err));
    stg_vault_relabel(rig->vault, &one, blob_label("b.tmp"));
    expect_label(rig, 1, "b", false);
    rig_stop(rig);
}

static int read_and_compare(struct stg_link *link, const struct stg_blob_read *read,
                            const struct sample *sample, struct stg_error *err)
{
    STG_AUTO_FREE uint8_t *bytes = stg_alloc(read->length, 1);
    int rc = stg_blob_send_read(link, read, err);
    ssize_t got = rc < 0 ? rc : stg_blob_receive_read(link, read, bytes, err);
    assert_true(got <= 0 || memcmp(bytes, sample->bytes + read->offset, got) == 0);
    return (int)got;
}

#define READ(link, sample, ...)                                                                    \
    read_and_compare(link, &(struct stg_blob_read){ .blob = one, __VA_ARGS__ }, sample, &err)

static void another_host_can_read_a_blob_but_not_open_it(void **unused)
{
    (void)unused;
    struct rig *rig = rig_start("n", "64M", "");
    const struct sample *sample = sample_new(STG_MIB + 77, BLOCK);
    AUTO_LINK link = rig_connect(rig, false);
    MUST_FAIL(READ(link, sample, .length = 1), ENOENT, "does not hold");
    uint64_t generation = blob_write(rig, 1, "a", sample);
    assert_int_equal(MUST(READ(link, sample, .offset = 3, .length = 2 << 20)), STG_MIB + 74);
    assert_int_equal(MUST(READ(link, sample, .offset = BLOCK - 1, .length = 2)), 2);
    assert_int_equal(MUST(READ(link, sample, .offset = 5 << 20, .length = 9)), 0);
    MUST_FAIL(READ(link, sample, .generation = generation + 1, .length = 1), ESTALE, "generation");
    MUST_FAIL(READ(link, sample, .length = 0), EPROTO, "arguments");
    struct stg_blob_state state;
    MUST_FAIL(stg_blob_open_read(link, &one, 0, &state, &err), EOPNOTSUPP, "Unix socket");
    MUST(stg_blob_stat(link, &one, generation, &state, &err));
    assert_int_equal(state.size, sample->object.size);
    rig_stop(rig);
}

struct meter {
    uint64_t bytes;
    bool refuse_at_end;
};

static bool measure(void *context, uint32_t bytes)
{
    struct meter *meter = context;
    meter->bytes += bytes;
    return bytes > 0 || !meter->refuse_at_end;
}

/* Returns the bytes that crossed the wire. */
static int push(struct stg_link *link, const struct sample *sample, struct stg_blob_push terms,
                bool refuse_at_end, struct stg_error *err)
{
    STG_AUTO_CLOSE int fd = open(sample_source(sample), O_RDONLY);
    struct meter meter = { 0, refuse_at_end };
    terms.blob = one;
    terms.label = blob_label("a");
    terms.proceed = measure;
    terms.context = &meter;
    int rc = stg_blob_push(link, &terms, fd, err);
    return rc < 0 ? rc : (int)meter.bytes;
}

#define PUSH(refuse, ...) push(link, sample, (struct stg_blob_push){ __VA_ARGS__ }, refuse, &err)

static void a_push_sends_only_what_is_lacking_and_replaces_nothing_until_it_is_whole(void **unused)
{
    (void)unused;
    struct rig *rig = rig_start("n", "16M", "");
    const struct sample *sample = sample_new(3 * STG_MIB, BLOCK);
    AUTO_LINK link = rig_connect(rig, false);
    assert_int_equal(MUST(PUSH(false, .generation = 5, .size = 1000)), 1000);
    assert_int_equal(MUST(PUSH(false, .generation = 5, .size = 1000)), 0);
    assert_true(blob_is(rig->vault, 1, "synced") && blob_is(rig->vault, 1, "published"));
    for (uint64_t base = 0; base <= 1000; base += 500) {
        MUST_FAIL(
            PUSH(true, .generation = 6, .size = 2 << 20, .base_generation = 5, .base_bytes = base),
            ECANCELED, "abandoned");
        assert_true(blob_holds(rig->vault, 1, sample->bytes, 1000));
    }
    MUST_FAIL(PUSH(false, .generation = 6, .size = 4 << 20), ENODATA, "ends early");
    MUST_FAIL(PUSH(false, .generation = 6, .size = 9 << 20), ENOSPC, "cannot fit");
    assert_int_equal(
        MUST(PUSH(false, .generation = 6, .size = 1500, .base_generation = 5, .base_bytes = 1000)),
        500);
    assert_int_equal(
        MUST(PUSH(false, .generation = 7, .size = 1600, .base_generation = 6, .base_bytes = 1400)),
        200);
    assert_true(blob_holds(rig->vault, 1, sample->bytes, 1600));
    assert_int_equal(
        MUST(PUSH(false, .generation = 9, .size = 3 << 20, .base_generation = 8, .base_bytes = 99)),
        3 << 20);
    struct stg_blob_state state;
    STG_AUTO_CLOSE int fd =
        MUST(stg_vault_open_write(rig->vault, &one, 9, blob_label("a"), &state, &err));
    MUST_FAIL(PUSH(false, .generation = 10, .size = 1), EBUSY, "open for writing");
    assert_true(file_holds(fd, sample->bytes, 3 << 20));
    rig_stop(rig);
}

static void a_drive_that_returns_does_not_undo_what_was_written_without_it(void **unused)
{
    (void)unused;
    struct rig *rig = rig_start("n", "16M", "");
    struct stg_blob_state state;
    int fd = MUST(stg_vault_create(rig->vault, &one, 0, blob_label("a"), &state, &err));
    MUST(stg_write_all(fd, "stale", 5));
    MUST(stg_vault_publish(rig->vault, &one, STG_BLOB_SYNC, &state, &err));
    struct stg_drive *drive = &rig->shelf.drives[0];
    assert_string_equal(stg_json_string(blob_report(rig->vault, 1), "drive"), drive->id.text);
    stg_drive_blame(drive, EIO, "write", &(struct stg_error){ 0 });
    close(fd);
    AWAIT(stg_vault_size(rig->vault, &one) == 0);
    const struct sample *sample = sample_new(1000, BLOCK);
    AUTO_LINK link = rig_connect(rig, false);
    MUST(PUSH(false, .generation = state.generation + 1, .size = 1000));
    rig_stop(rig);
    rig = rig_start("n", "16M", "");
    assert_true(blob_holds(rig->vault, 1, sample->bytes, 1000));
    rig_stop(rig);
}

/* The other node's clock may be behind, so only the generation that both started from counts. */
static void a_node_that_returns_does_not_outrank_what_another_has_written_since(void **unused)
{
    (void)unused;
    struct rig *rig = rig_start("n", "16M", "");
    struct stg_blob_state state;
    int fd = MUST(stg_vault_create(rig->vault, &one, 0, blob_label("a"), &state, &err));
    MUST(stg_write_all(fd, "stale", 5));
    MUST(stg_vault_publish(rig->vault, &one, STG_BLOB_SYNC, &state, &err));
    uint64_t shared = state.generation;
    rig_stop(rig);
    close(fd);

    rig = rig_start("other", "16M", "");
    const struct sample *sample = sample_new(1000, BLOCK);
    AUTO_LINK link = rig_connect(rig, false);
    MUST(PUSH(false, .generation = shared, .size = 1000));
    close(MUST(stg_vault_open_write(rig->vault, &one, shared, blob_label("a"), &state, &err)));
    MUST(stg_vault_publish(rig->vault, &one, STG_BLOB_CHANGED | STG_BLOB_SYNC, &state, &err));
    rig_stop(rig);

    rig = rig_start("n", "16M", "");
    assert_in_range(reported_generation(rig), shared + 1, state.generation - 1);
    rig_stop(rig);
}

static void a_read_that_names_an_object_restores_all_of_it(void **unused)
{
    (void)unused;
    struct rig *rig = rig_start("n", "24M", "");
    const struct sample *sample = sample_new(17 * STG_MIB, BLOCK);
    AUTO_LINK link = rig_connect(rig, false);
    struct stg_object wrong = sample->object;
    wrong.etag = "other";
    MUST_FAIL(READ(link, sample, .generation = 3, .length = 1, .object = &wrong,
                   .label = blob_label("a")),
              ESTALE, "");
    wrong.size = 25 * STG_MIB;
    MUST_FAIL(READ(link, sample, .generation = 4, .length = 1, .object = &wrong,
                   .label = blob_label("a")),
              ENOSPC, "no room");
    assert_int_equal(MUST(READ(link, sample, .generation = 5, .offset = 15 << 20, .length = 4 << 20,
                               .object = &sample->object, .label = blob_label("a"))),
                     2 << 20);
    AWAIT(blob_is(rig->vault, 1, "clean"));
    assert_int_equal(reported_generation(rig), 5);
    assert_true(blob_holds(rig->vault, 1, sample->bytes, sample->object.size));
    rig_stop(rig);
}

static void a_mangled_call_is_refused_or_decodes_to_what_encodes_it(void **unused)
{
    (void)unused;
    const struct stg_blob_label *label = blob_label("a/b");
    const struct stg_blob_request calls[] = {
        { STG_BLOB_CALL_READ, .size = 9, .label = label, .object = &sample_new(9, BLOCK)->object },
        { STG_BLOB_CALL_PUSH, .generation = 3, .size = 9, .offset = 4, .label = label },
        { STG_BLOB_CALL_MOVE, .move = &(struct stg_blob_move){ 1, 2, "a", "b", true } },
        { STG_BLOB_CALL_PUBLISH, .flags = STG_BLOB_SYNC },
    };
    uint64_t seed = 6;
    int accepted = 0;
    for (int round = 0; round < 20000; round++) {
        uint8_t frames[2][STG_WIRE_BLOB_FRAME_MAX];
        struct stg_writer out = { .buf = frames[0], .len = sizeof frames[0] };
        stg_blob_put_request(&out, &calls[round % STG_COUNT(calls)]);
        struct stg_cursor in = { frames[0], out.pos, STG_WIRE_HEADER_BYTES, false };
        frames[0][next_random(&seed) % out.pos] = next_random(&seed) % 3 ? next_random(&seed) : 0;
        in.len -= round % 5 ? 0 : next_random(&seed) % (in.len - in.pos);
        struct stg_blob_parcel parcel;
        struct stg_error err;
        if (stg_blob_take_request(&in, &parcel, &err) < 0) {
            assert_int_equal(err.code, EPROTO);
            continue;
        }
        out = (struct stg_writer){ .buf = frames[1], .len = sizeof frames[1] };
        stg_blob_put_request(&out, &parcel.request);
        assert_int_equal(out.pos, in.len);
        accepted++;
    }
    assert_in_range(accepted, 5000, 16000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_generation_rises_exactly_when_the_bytes_may_have_changed),
        SCRATCH_TEST(stores_through_a_mapping_that_outlives_the_release_are_published),
        SCRATCH_TEST(a_restart_does_not_disturb_a_writer),
        SCRATCH_TEST(labels_follow_renames_and_outlive_a_restart),
        SCRATCH_TEST(an_order_that_crossed_a_rename_does_not_undo_it),
        SCRATCH_TEST(another_host_can_read_a_blob_but_not_open_it),
        SCRATCH_TEST(a_push_sends_only_what_is_lacking_and_replaces_nothing_until_it_is_whole),
        SCRATCH_TEST(a_drive_that_returns_does_not_undo_what_was_written_without_it),
        SCRATCH_TEST(a_node_that_returns_does_not_outrank_what_another_has_written_since),
        SCRATCH_TEST(a_read_that_names_an_object_restores_all_of_it),
        SCRATCH_TEST(a_mangled_call_is_refused_or_decodes_to_what_encodes_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
