/* Reading a drive through, slowly, in the order of its objects' ids. */
#include "base/pace.h"
#include "base/threads.h"
#include "health/state.h"
#include "shardstage/api.h"
#include "shardstage/system.h"

#include <string.h>

#define BOOKMARK_FILE "shardstage-drive.scrub"
#define SAVE_INTERVAL_MS 10000
#define IDLE_MS 1000
#define READERS_FACTOR 8 /* while readers are about, a byte costs this many */

struct scrub {
    struct stg_health *health;
    struct stg_drive *drive;
    struct stg_scrub_tally *tally;
    struct stg_io *io;
    struct stg_pace pace;
    char *path;
    int64_t began_ms;     /* the last pass; at first, when the drive was new */
    struct stg_id object; /* that it is in, or has last finished */
    uint64_t offset;
    int64_t saved_ms;
    uint64_t saved_damage;
};

static void save(struct scrub *scrub)
{
    const struct stg_scrub_tally *tally = scrub->tally;
    scrub->saved_ms = stg_now_ms();
    scrub->saved_damage = tally->damaged_stripes;
    STG_AUTO_JSON json_t *bookmark = stg_scrub_tally_to_json(tally);
    json_object_set_new(bookmark, "began_ms", json_integer(scrub->began_ms));
    json_object_set_new(bookmark, "object", json_string(stg_id_text(&scrub->object).text));
    json_object_set_new(bookmark, "offset", json_integer((json_int_t)scrub->offset));
    STG_AUTO_FREE char *text = json_dumps(bookmark, JSON_COMPACT);
    struct stg_error ignored; /* costs only reading some bytes again after a restart */
    if (text && !scrub->drive->failed)
        stg_write_file(scrub->path, text, strlen(text), 0600, &ignored);
}

static void load(struct scrub *scrub)
{
    STG_AUTO_JSON json_t *bookmark = json_load_file(scrub->path, 0, NULL);
    struct stg_scrub_tally *tally = scrub->tally;
    scrub->began_ms = stg_json_int(bookmark, "began_ms");
    scrub->offset =
        STG_MAX(stg_json_int(bookmark, "offset"), 0) / STG_BLOCK_BYTES * STG_BLOCK_BYTES;
    tally->running = stg_json_bool(bookmark, "running") &&
                     stg_id_parse(stg_json_string(bookmark, "object"), &scrub->object);
    tally->checked_bytes = stg_json_int(bookmark, "checked_bytes");
    tally->finished_ms = stg_json_int(bookmark, "finished_ms");
    scrub->saved_damage = stg_json_int(bookmark, "damaged_stripes");
    tally->damaged_stripes += scrub->saved_damage;
    scrub->saved_ms = stg_now_ms();
}

/* A new drive, or one whose clock was set back, counts its interval from now. */
static void start_clock(struct scrub *scrub)
{
    if (scrub->began_ms > 0 && scrub->began_ms <= stg_wall_ms())
        return;
    scrub->began_ms = stg_wall_ms();
    save(scrub);
}

/* Moves to the next bytes that the drive holds, and returns how many to check; 0 at the end. */
static uint64_t seek(struct scrub *scrub)
{
    struct stg_record record;
    if (!stg_drive_find(scrub->drive, &scrub->object, &record))
        record.size = 0;
    for (;;) {
        while (scrub->offset < record.size) {
            uint64_t stripe = scrub->offset / record.stripe_size;
            uint64_t end = STG_MIN((stripe + 1) * record.stripe_size, record.size);
            if (stg_drive_holds(scrub->drive, &record, stripe))
                return STG_MIN(end - scrub->offset, STG_DRIVE_READ_MAX);
            scrub->offset = end;
        }
        if (stg_drive_scan(scrub->drive, &scrub->object, &record, 1) == 0)
            return 0;
        scrub->object = record.id;
        scrub->offset = 0;
    }
}

static void end_pass(struct scrub *scrub)
{
    scrub->tally->finished_ms = stg_wall_ms();
    scrub->tally->running = false;
    save(scrub);
}

/* These two return how long to pause. */
static int64_t check_next(struct scrub *scrub)
{
    uint64_t length = seek(scrub);
    if (length == 0) {
        if (!scrub->drive->failed)
            end_pass(scrub);
        return 0;
    }
    bool yielding = stg_stager_has_readers(scrub->health->stager);
    uint64_t cost = STG_MAX(length, STG_BLOCK_BYTES) * (yielding ? READERS_FACTOR : 1);
    scrub->pace.rate = scrub->health->scrub_rate;
    int64_t delay_ms = stg_pace_delay_ms(&scrub->pace, cost, stg_now_ms());
    if (delay_ms > 0)
        return STG_MIN(delay_ms, IDLE_MS);
    stg_pace_spend(&scrub->pace, cost);
    struct stg_error error;
    if (stg_drive_check(scrub->drive, scrub->io, &scrub->object, scrub->offset, length, &error) < 0)
        return IDLE_MS;
    scrub->offset += length;
    scrub->tally->checked_bytes += length;
    return 0;
}

static int64_t advance(struct scrub *scrub)
{
    int64_t interval_ms = scrub->health->scrub_interval_ms;
    if (interval_ms == 0)
        return IDLE_MS;
    if (scrub->tally->running)
        return check_next(scrub);
    int64_t due_ms = scrub->began_ms + interval_ms - stg_wall_ms();
    if (due_ms > 0)
        return STG_MIN(due_ms, IDLE_MS);
    scrub->began_ms = stg_wall_ms();
    scrub->object = (struct stg_id){ 0 };
    scrub->offset = 0;
    scrub->tally->checked_bytes = 0;
    scrub->tally->running = true;
    return 0;
}

static bool has_news(const struct scrub *scrub)
{
    return scrub->tally->running || scrub->tally->damaged_stripes != scrub->saved_damage;
}

static void work(struct scrub *scrub)
{
    stg_thread_yield_disk();
    scrub->io = stg_io_new(false); /* one request at a time, so that none waits behind several */
    start_clock(scrub);
    while (!scrub->drive->failed && stg_health_pause(scrub->health, advance(scrub))) {
        if (has_news(scrub) && stg_now_ms() - scrub->saved_ms >= SAVE_INTERVAL_MS)
            save(scrub);
    }
    if (has_news(scrub))
        save(scrub);
    stg_io_free(scrub->io);
}

static void *run(void *argument)
{
    STG_AUTO_FREE struct scrub *scrub = argument;
    if (!scrub->drive->failed)
        work(scrub);
    free(scrub->path);
    return NULL;
}

pthread_t stg_scrubber_start(struct stg_ward *ward)
{
    struct scrub *scrub = stg_alloc(1, sizeof *scrub);
    *scrub = (struct scrub){
        .health = ward->health,
        .drive = ward->drive,
        .tally = &ward->drive->scrub,
        .path = stg_format("%s/" BOOKMARK_FILE, ward->drive->path),
    };
    if (!ward->drive->failed)
        load(scrub);
    return stg_thread_start("scrubber", run, scrub);
}
