/* Manifests and hints. Once one opens, no later call may fail or read past it. */
#include "../fuzz.h"

#include "shardstage/cursor.h"
#include "shardstage/hints.h"
#include "shardstage/manifest.h"

#include <sys/mman.h>

/* Where table.h puts the fields of the header. */
enum { ROWS_CRC = 12, HEAP_CRC = 16, HEAP_BYTES = 28, HEADER_CRC = 60, HEADER_BYTES = 64 };

static void put_crc(uint8_t *at, const uint8_t *bytes, size_t size)
{
    stg_put_le(&(struct stg_writer){ .buf = at, .len = 4 }, stg_crc32c(0, bytes, size), 4);
}

/* Makes the checksums right, so that what lies behind them is reached. */
static void seal_table(uint8_t *file, size_t size)
{
    if (size < HEADER_BYTES)
        return;
    uint64_t heap = stg_take_le(&(struct stg_cursor){ .buf = file + HEAP_BYTES, .len = 8 }, 8);
    heap = STG_MIN(heap, size - HEADER_BYTES);
    put_crc(file + ROWS_CRC, file + HEADER_BYTES, size - HEADER_BYTES - heap);
    put_crc(file + HEAP_CRC, file + size - heap, heap);
    put_crc(file + HEADER_CRC, file, HEADER_CRC);
}

static void walk(const struct stg_manifest *manifest, const struct stg_place *folder)
{
    struct stg_place child, found;
    char name[256];
    for (uint64_t at = 0; stg_manifest_child(manifest, folder, at, &child, name); at = child.end) {
        assert_true(child.end > at && child.end <= folder->end);
        assert_true(name[0] && !strchr(name, '/'));
        assert_true(strcmp(name, ".") != 0 && strcmp(name, "..") != 0);
        assert_true(stg_manifest_lookup(manifest, folder, name, &found));
        assert_true(found.first == child.first || found.is_folder != child.is_folder);
        if (child.is_folder)
            walk(manifest, &child);
    }
}

static void open_manifest(int fd)
{
    STG_AUTO(stg_manifest_closep) struct stg_manifest *manifest = NULL;
    struct stg_error err;
    if (!fuzz_accepted(stg_manifest_open(fd, &manifest, &err), &err))
        return;
    assert_true(strlen(stg_manifest_info(manifest)->store) <= STG_NAME_MAX);
    for (uint64_t i = 0; i < stg_manifest_info(manifest)->entries; i++) {
        struct stg_entry entry = stg_manifest_entry(manifest, i);
        struct stg_object object = entry.object;
        bool is_marker = entry.path[strlen(entry.path) - 1] == '/';
        assert_true(strlen(object.url) <= STG_URL_MAX && strlen(object.etag) <= STG_ETAG_MAX);
        assert_true(object.size <= STG_OBJECT_MAX);
        assert_true(is_marker || stg_stripe_size_valid(object.stripe_size));
    }
    struct stg_place root = stg_manifest_root(manifest);
    walk(manifest, &root);
}

static void open_hints(int fd, size_t size)
{
    STG_AUTO(stg_hints_closep) struct stg_hints *hints = NULL;
    struct stg_error err;
    if (!fuzz_accepted(stg_hints_open(fd, &hints, &err), &err))
        return;
    for (uint64_t entry = 0; entry < stg_hints_info(hints)->entries; entry++) {
        assert_true(stg_hints_count(hints, entry) < size);
        for (size_t i = 0; i < stg_hints_count(hints, entry); i++)
            stg_hints_holder(hints, entry, i);
    }
}

void fuzz_one(char *text, size_t size)
{
    STG_AUTO_CLOSE int fd = memfd_create("table", MFD_CLOEXEC);
    seal_table((uint8_t *)text, size);
    assert_int_equal(stg_write_all(fd, text, size), 0);
    open_manifest(fd);
    open_hints(fd, size);
}

static void seed_file(int fd)
{
    uint8_t bytes[FUZZ_INPUT_MAX];
    fuzz_seed(bytes, (size_t)stg_pread_all(fd, bytes, sizeof bytes, 0));
}

static void seed_manifest(const char *const *paths, size_t count)
{
    STG_AUTO_CLOSE int fd = memfd_create("manifest", MFD_CLOEXEC);
    struct stg_manifest_writer *writer = stg_manifest_writer_new(
        fd, &(struct stg_manifest_info){ .store = "default", .entries = count });
    for (size_t i = 0; i < count; i++) {
        STG_AUTO_FREE char *url = stg_format("s3://b/%s", paths[i]);
        const struct stg_object object = { { { 0 } }, "default", url, "e", i, STG_STRIPE_DEFAULT };
        stg_manifest_writer_add(writer, &(struct stg_entry){ paths[i], 1, object });
    }
    struct stg_error err;
    assert_ok(stg_manifest_writer_finish(writer, &err));
    seed_file(fd);
}

void fuzz_seeds(void)
{
    static const char *const paths[] = { "a", "a.b/c", "b/", "c-", "c/d/e", "c/d/f", "c/g", "c0" };
    for (size_t count = 0; count <= STG_COUNT(paths); count += 2)
        seed_manifest(paths, count);

    STG_AUTO_CLOSE int fd = memfd_create("hints", MFD_CLOEXEC);
    struct stg_hints_writer *writer =
        stg_hints_writer_new(fd, &(struct stg_hints_info){ .epoch = 3, .entries = 5 });
    for (uint32_t i = 0; i < 6; i++)
        stg_hints_writer_add(writer, i / 2, (struct stg_holder){ i + 1, 0xf });
    struct stg_error err;
    assert_ok(stg_hints_writer_finish(writer, &err));
    seed_file(fd);
}
