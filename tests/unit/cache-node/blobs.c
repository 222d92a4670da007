#include "blobs.h"

#include "shardstage/api.h"

#include <stdio.h>
#include <sys/stat.h>

struct stg_id blob_id(uint8_t number)
{
    return (struct stg_id){ { 0xb1, number } };
}

const struct stg_blob_label *blob_label(const char *path)
{
    static struct stg_blob_label label;
    label = (struct stg_blob_label){
        .output = 7, .name = "run", .store = "default", .owner = 1000, .ino = 9, .mode = 0644
    };
    snprintf(label.url, sizeof label.url, "file://%.1000s/", scratch_path("store/out").text);
    snprintf(label.path, sizeof label.path, "%s", path);
    return &label;
}

uint64_t blob_write(struct rig *rig, uint8_t number, const char *path, const struct sample *sample)
{
    struct stg_id id = blob_id(number);
    struct stg_blob_state state;
    int fd = MUST(stg_vault_create(rig->vault, &id, 0, blob_label(path), &state, &err));
    MUST(stg_vault_grant(rig->vault, &id, sample->object.size, &state, &err));
    MUST(stg_write_all(fd, sample->bytes, sample->object.size));
    close(fd);
    uint32_t flags = STG_BLOB_CHANGED | STG_BLOB_SYNC | STG_BLOB_RELEASE;
    MUST(stg_vault_publish(rig->vault, &id, flags, &state, &err));
    return state.generation;
}

bool file_holds(int fd, const uint8_t *bytes, uint64_t size)
{
    STG_AUTO_FREE uint8_t *held = stg_alloc(size + 1, 1);
    return stg_pread_all(fd, held, size + 1, 0) == (ssize_t)size && memcmp(held, bytes, size) == 0;
}

bool blob_holds(struct stg_vault *vault, uint8_t number, const uint8_t *bytes, uint64_t size)
{
    struct stg_id id = blob_id(number);
    struct stg_blob_state state;
    struct stg_error err;
    STG_AUTO_CLOSE int fd = stg_vault_open_read(vault, &id, 0, &state, &err);
    return fd >= 0 && state.size == size && file_holds(fd, bytes, size);
}

const json_t *blob_report(struct stg_vault *vault, uint8_t number)
{
    static json_t *reports;
    struct stg_id id = blob_id(number);
    json_decref(reports);
    reports = json_array();
    stg_vault_repeat_news(vault, NULL);
    stg_vault_take_news(vault, SIZE_MAX, reports);
    for (size_t i = 0; i < json_array_size(reports); i++) {
        const json_t *report = json_array_get(reports, i);
        if (strcmp(stg_json_string(report, "blob"), stg_id_text(&id).text) == 0)
            return stg_json_bool(report, "present") ? report : NULL;
    }
    return NULL;
}

bool blob_is(struct stg_vault *vault, uint8_t number, const char *flag)
{
    return stg_json_bool(blob_report(vault, number), flag);
}
