#include "bench/writing.h"

#include "shardstage/object.h"
#include "shardstage/system.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

enum { WORDS_IN_BLOCK = 4096 / sizeof(uint64_t) };

int cli_scratch_make(struct cli_bench *bench, struct stg_error *err)
{
    uint64_t name;
    stg_random(&name, sizeof name);
    if (cli_team_sum(&bench->team, &name, 1, err) < 0)
        return -err->code;
    STG_AUTO_FREE char *path = stg_format("%s/shardstage-bench-%016" PRIx64, bench->dir, name);
    /* Where the tasks share the directory, one of them is first. */
    uint64_t failure = mkdir(path, 0777) == 0 || errno == EEXIST ? 0 : (uint64_t)errno;
    if (!failure)
        stg_strings_add(&bench->made, path);
    if (cli_team_max(&bench->team, &failure, 1, err) < 0)
        return -err->code;
    if (failure)
        return stg_fail(err, (int)failure, "name a folder that you may write in, such as an output",
                        "cannot write in %s: %m", bench->dir);
    bench->scratch = STG_TAKE(path);
    return 0;
}

int cli_writing_folder(struct cli_bench *bench, const char *path, struct stg_error *err)
{
    if (mkdir(path, 0777) < 0)
        return stg_fail(
            err, errno,
            errno == EEXIST ? "nothing is overwritten: remove it, or name another folder" : NULL,
            "cannot make %s: %m", path);
    stg_strings_add(&bench->made, path);
    return 0;
}

int cli_writing_top_folder(struct cli_bench *bench, struct stg_error *err)
{
    for (const char *end = bench->dir; *end;) {
        end = strchrnul(end + 1, '/');
        STG_AUTO_FREE char *path = stg_format("%.*s", (int)(end - bench->dir), bench->dir);
        if (cli_writing_folder(bench, path, err) < 0 && err->code != EEXIST)
            return -err->code;
    }
    return 0;
}

int cli_writing_check_room(const char *folder, uint64_t bytes, struct stg_error *err)
{
    struct statvfs status;
    if (statvfs(folder, &status) < 0 || status.f_blocks == 0 ||
        status.f_bavail >= bytes / STG_MAX(status.f_frsize, 1UL))
        return 0;
    return stg_fail(err, ENOSPC, "give a smaller --size or fewer --files",
                    "%s has %s free, and %s is to be written", folder,
                    stg_size_text(status.f_bavail * status.f_frsize).text,
                    stg_size_text(bytes).text);
}

static void note_made(struct cli_hand *hand, const char *path)
{
    STG_HOLD(&hand->crew->lock);
    stg_strings_add(&hand->crew->bench->made, path);
}

/* SplitMix64. */
static uint64_t mix(uint64_t value)
{
    value *= UINT64_C(0x9e3779b97f4a7c15);
    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    return value ^ value >> 31;
}

static void fill(uint64_t *words, size_t size, uint64_t offset, const struct cli_content *content)
{
    uint64_t first = mix(content->seed) + offset / sizeof *words;
    size_t stride = content->quick && offset > 0 ? WORDS_IN_BLOCK : 1;
    for (size_t i = 0; i * sizeof *words < size; i += stride)
        words[i] = mix(first + i);
}

int cli_writing_file(struct cli_hand *hand, const struct cli_file *file,
                     struct cli_content *content, struct stg_error *err)
{
    STG_AUTO_CLOSE int fd = open(file->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        return stg_fail(err, errno, NULL, "cannot create %s: %m", file->path);
    note_made(hand, file->path);
    int rc = 0;
    content->crc = 0;
    for (uint64_t offset = 0; rc == 0 && offset < file->size; offset += CLI_BUFFER_BYTES) {
        size_t size = STG_MIN(file->size - offset, CLI_BUFFER_BYTES);
        fill((void *)hand->buffer, size, offset, content);
        content->crc = stg_crc32c(content->crc, hand->buffer, size);
        rc = hand->crew->stopping ? -ECANCELED : stg_write_all(fd, hand->buffer, size);
        hand->crew->bytes += size;
    }
    if (rc == 0 && ((content->synced && fsync(fd) < 0) || close(stg_take_fd(&fd)) < 0))
        rc = -errno;
    return rc < 0 ? stg_fail(err, -rc, NULL, "cannot write %s: %m", file->path) : 0;
}

int cli_writing_rename(struct cli_hand *hand, struct cli_file *file, const char *suffix,
                       struct stg_error *err)
{
    STG_AUTO_FREE char *path = stg_format("%s%s", file->path, suffix);
    int rc = renameat2(AT_FDCWD, file->path, AT_FDCWD, path, RENAME_NOREPLACE);
    /* NFS and many mounts lack the flag, but the kernel has already found the name free. */
    if (rc < 0 && errno == EINVAL)
        rc = rename(file->path, path);
    if (rc < 0)
        return stg_fail(err, errno, NULL, "cannot rename %s: %m", file->path);
    note_made(hand, path);
    free(file->path);
    file->path = STG_TAKE(path);
    return 0;
}

void cli_writing_keep(struct cli_bench *bench, size_t count)
{
    while (bench->made.count > count)
        free(bench->made.items[--bench->made.count]);
}

void cli_writing_remove(struct cli_bench *bench, size_t count)
{
    struct stg_error ignored; /* the next meeting of the team brings it up again */
    bool warned = false;
    while (bench->made.count > count) {
        const char *path = bench->made.items[bench->made.count - 1];
        /* The last task to finish finds the scratch folder empty. */
        bool shared = bench->made.count == 1 && bench->team.place.world > 1;
        if (remove(path) < 0 && errno != ENOENT && !(shared && errno == ENOTEMPTY) && !warned) {
            cli_warn("cannot remove %s: %s", path, strerror(errno));
            warned = true;
        }
        cli_writing_keep(bench, bench->made.count - 1);
        cli_team_pulse(&bench->team, &ignored);
    }
}
