#include "control/describe.h"

#include "shardstage/api.h"

#define SCAN_BATCH 256

static json_t *describe_drive(const struct stg_drive *drive, int64_t reserve_percent)
{
    bool failed = drive->failed;
    return json_pack("{s:s, s:o, s:I, s:I, s:I, s:o, s:o}", "id", drive->id.text, "path",
                     stg_json_from_text(drive->path), "capacity_bytes",
                     (json_int_t)drive->capacity_bytes, "used_bytes",
                     (json_int_t)stg_drive_used(drive), "reserve_bytes",
                     (json_int_t)(drive->capacity_bytes * reserve_percent / 100), "error",
                     stg_json_from_text(failed ? drive->failure.cause : NULL), "scrub",
                     stg_scrub_tally_to_json(&drive->scrub));
}

json_t *stg_describe_drives(const struct stg_shelf *shelf, int64_t reserve_percent)
{
    json_t *drives = json_array();
    for (size_t i = 0; i < shelf->count; i++)
        json_array_append_new(drives, describe_drive(&shelf->drives[i], reserve_percent));
    return drives;
}

static json_t *describe_record(const struct stg_drive *drive, const struct stg_record *record)
{
    return json_pack("{s:s, s:s, s:o, s:I, s:I}", "id", stg_id_text(&record->id).text, "drive",
                     drive ? drive->id.text : "", "slots", stg_json_from_slots(record->slots),
                     "bytes", (json_int_t)record->bytes, "stripe_size",
                     (json_int_t)record->stripe_size);
}

json_t *stg_describe_report(const struct stg_shelf *shelf, const struct stg_report *report)
{
    struct stg_record record;
    const struct stg_drive *drive = stg_shelf_find(shelf, &report->id, &record);
    if (!drive)
        record = (struct stg_record){ .id = report->id };
    json_t *json = describe_record(drive, &record);
    if (report->order)
        json_object_set_new(json, "order", json_integer(report->order));
    if (report->damaged_stripes)
        json_object_set_new(json, "damaged_stripes",
                            json_integer((json_int_t)report->damaged_stripes));
    if (report->verdict)
        json_object_set(json, "verdict", report->verdict);
    if (report->error)
        json_object_set_new(json, "error", stg_json_from_error(report->error));
    return json;
}

void stg_describe_inventory(const struct stg_shelf *shelf, struct stg_inventory *inventory,
                            size_t max, json_t *reports)
{
    while (max > 0 && inventory->drive < shelf->count) {
        struct stg_drive *drive = &shelf->drives[inventory->drive];
        struct stg_record records[SCAN_BATCH];
        int count = stg_drive_scan(drive, inventory->has_last ? &inventory->last : NULL, records,
                                   (int)STG_MIN(max, SCAN_BATCH));
        for (int i = 0; i < count; i++)
            json_array_append_new(reports, describe_record(drive, &records[i]));
        max -= count;
        inventory->has_last = count > 0;
        if (count > 0)
            inventory->last = records[count - 1].id;
        else
            inventory->drive++;
    }
}
