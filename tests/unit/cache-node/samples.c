#include "samples.h"

#include "shardstage/wire.h"

#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

static char *scratch;
static struct sample *samples;
static uint64_t samples_made;

int scratch_open(void **state)
{
    (void)state;
    char pattern[] = "/tmp/stg-unit-XXXXXX";
    assert_non_null(mkdtemp(pattern));
    scratch = realpath(pattern, NULL);
    return mkdir(scratch_path("store").text, 0700);
}

int scratch_close(void **state)
{
    (void)state;
    for (struct sample *sample; (sample = samples);) {
        samples = sample->next;
        free((char *)sample->object.url);
        free((char *)sample->object.etag);
        free(sample->bytes);
        free(sample);
    }
    MUST(stg_remove_tree(scratch, &err));
    free(scratch);
    return 0;
}

struct path scratch_path(const char *name)
{
    struct path path;
    snprintf(path.text, sizeof path.text, "%s/%s", scratch, name);
    return path;
}

const char *sample_source(const struct sample *sample)
{
    return sample->object.url + strlen("file://");
}

struct sample *sample_new(uint64_t size, uint32_t stripe_size)
{
    struct sample *sample = stg_alloc(1, sizeof *sample);
    uint64_t seed = ++samples_made;
    *sample = (struct sample){
        .object = { .store = "default",
                    .url = stg_format("file://%s/store/%" PRIu64, scratch, seed),
                    .size = size,
                    .stripe_size = stripe_size },
        .bytes = aligned_alloc(STG_IO_ALIGN, stg_io_round_up(size)),
        .stripes = stg_stripe_count(size, stripe_size),
        .slots = stg_slots_all(size, stripe_size),
        .next = samples,
    };
    samples = sample;
    for (uint64_t at = 0; at < size; at += sizeof(uint32_t))
        memcpy(sample->bytes + at, &(uint32_t){ next_random(&seed) }, sizeof(uint32_t));
    STG_AUTO_CLOSE int fd = MUST(open(sample_source(sample), O_WRONLY | O_CREAT | O_EXCL, 0600));
    MUST(stg_write_all(fd, sample->bytes, size));
    MUST(futimens(fd, (struct timespec[]){ { .tv_sec = 1 }, { .tv_sec = 1 } }));
    sample->object.etag = stg_format("%" PRIu64 "-1.000000000", size);
    sample->object.id = stg_object_identify(&sample->object);
    return sample;
}

struct path sample_path(const struct stg_drive *drive, const struct sample *sample,
                        const char *suffix)
{
    struct path path;
    struct stg_id_text id = stg_id_text(&sample->object.id);
    snprintf(path.text, sizeof path.text, "%s/objects/%.2s/%s%s", drive->path, id.text, id.text,
             suffix);
    return path;
}

static int write_and_commit(struct stg_drive *drive, const struct sample *sample, uint64_t slots,
                            const struct stg_draft *draft, struct stg_error *err)
{
    const struct stg_object *object = &sample->object;
    STG_AUTO_FREE uint32_t *sums = stg_alloc(stg_wire_blocks(0, object->size), sizeof *sums);
    STG_AUTO_FREE struct stg_written *written = stg_alloc(sample->stripes, sizeof *written);
    stg_wire_sum(0, sample->bytes, object->size, sums);
    struct stg_io *io = stg_io_new(false);
    struct stg_write write = { 0 };
    size_t count = 0;
    for (uint64_t stripe = 0; stripe < sample->stripes && write.result == 0; stripe++) {
        uint64_t offset = stripe * object->stripe_size;
        if (!(slots & stg_slot_of(stripe)))
            continue;
        write = (struct stg_write){ draft, sample->bytes + offset,
                                    stg_stripe_length(object->size, object->stripe_size, stripe),
                                    offset, 0 };
        stg_draft_write(io, &write, 1);
        written[count++] = (struct stg_written){ object, draft, stripe, &sums[offset / BLOCK] };
    }
    stg_io_free(io);
    if (write.result < 0)
        return stg_drive_blame(drive, -write.result, "write a file", err);
    return stg_drive_commit(drive, written, count, err);
}

int sample_store(struct stg_drive *drive, const struct sample *sample, uint64_t slots,
                 struct stg_error *err)
{
    struct stg_draft draft = { -1, -1 };
    int rc = stg_draft_open(drive, &sample->object, &draft, err);
    if (rc == 0)
        rc = write_and_commit(drive, sample, slots, &draft, err);
    stg_draft_close(drive, &sample->object.id, &draft);
    return rc;
}

static uint32_t compare_stripe(struct stg_drive *drive, const struct stg_record *record, int fd,
                               const struct sample *sample, uint64_t stripe)
{
    uint64_t offset = stripe * record->stripe_size;
    uint32_t length = stg_stripe_length(record->size, record->stripe_size, stripe);
    uint32_t blocks = stg_wire_blocks(0, length);
    STG_AUTO_FREE uint8_t *bytes = stg_alloc(length, 1);
    STG_AUTO_FREE uint32_t *sums = stg_alloc(blocks, 2 * sizeof *sums);
    assert_int_equal(stg_pread_all(fd, bytes, length, offset), length);
    assert_true(memcmp(bytes, sample->bytes + offset, length) == 0);
    assert_true(stg_drive_sums(drive, record, offset / BLOCK, blocks, sums));
    stg_wire_sum(0, bytes, length, sums + blocks);
    assert_memory_equal(sums, sums + blocks, blocks * sizeof *sums);
    return length;
}

uint64_t sample_held(struct stg_drive *drive, const struct sample *sample)
{
    struct stg_record record;
    if (!stg_drive_find(drive, &sample->object.id, &record))
        return 0;
    STG_AUTO_CLOSE int fd = MUST(stg_drive_open_file(drive, &record, O_RDONLY, &err));
    uint64_t bytes = 0;
    for (uint64_t stripe = 0; stripe < stg_stripe_count(record.size, record.stripe_size); stripe++)
        if (stg_drive_holds(drive, &record, stripe))
            bytes += compare_stripe(drive, &record, fd, sample, stripe);
    assert_int_equal(bytes, record.bytes);
    return record.slots;
}

void flip_byte(const char *path, uint64_t offset)
{
    struct stat status = { 0 };
    MUST(stat(path, &status));
    MUST(chmod(path, 0600));
    STG_AUTO_CLOSE int fd = MUST(open(path, O_RDWR));
    uint8_t byte = 0;
    assert_int_equal(stg_pread_all(fd, &byte, 1, offset), 1);
    MUST(stg_pwrite_all(fd, &(uint8_t){ ~byte }, 1, offset));
    MUST(fchmod(fd, status.st_mode));
}

static size_t files_seen;

static int see_file(const char *path, const struct stat *status, int type)
{
    (void)path, (void)status;
    files_seen += type == FTW_F;
    return 0;
}

size_t count_files(const char *folder)
{
    files_seen = 0;
    MUST(ftw(folder, see_file, 8));
    return files_seen;
}

static void on_damage(void *context, const struct stg_id *id, uint64_t stripes)
{
    (void)id;
    ((struct alarms *)context)->damaged_stripes += stripes;
}

static void on_failure(void *context)
{
    ((struct alarms *)context)->failures++;
}

struct stg_drive_watcher alarms_watcher(struct alarms *alarms)
{
    *alarms = (struct alarms){ 0 };
    return (struct stg_drive_watcher){ on_damage, on_failure, alarms };
}
