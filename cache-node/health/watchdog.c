/* Noticing a drive that neither works nor fails. */
#include "disk/files.h"
#include "health/state.h"
#include "shardstage/bounded.h"
#include "shardstage/system.h"
#include "shardstage/text.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#define PULSE_FILE "shardstage-drive.pulse"
#define PULSE_INTERVAL_MAX_MS 10000

/* A synced write is the least that needs both the file system and the device to answer. */
static int take_pulse(void *dir_fd)
{
    STG_AUTO_CLOSE int fd =
        openat(*(int *)dir_fd, PULSE_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    int rc = stg_pwrite_all(fd, "\n", 1, 0);
    return rc == 0 && fdatasync(fd) < 0 ? -errno : rc;
}

/* False if the drive hangs. */
static bool examine(struct stg_drive *drive, int64_t timeout_ms)
{
    STG_AUTO_FREE void *dir_fd = memcpy(stg_alloc(1, sizeof(int)), &drive->dir_fd, sizeof(int));
    int rc = stg_run_bounded(take_pulse, &dir_fd, timeout_ms);
    struct stg_error error;
    if (dir_fd) {
        if (rc < 0)
            stg_drive_blame(drive, -rc, "write a file", &error);
        return true;
    }
    stg_error_set(&error, EIO, NULL, "cache %s has not answered for %s", drive->path,
                  stg_duration_text(timeout_ms).text);
    stg_drive_fail(drive, &error);
    return false;
}

void *stg_watchdog_run(void *argument)
{
    struct stg_ward *ward = argument;
    struct stg_health *health = ward->health;
    int64_t interval_ms = STG_MIN(health->drive_timeout_ms / 4, PULSE_INTERVAL_MAX_MS);
    while (stg_health_pause(health, interval_ms)) {
        /* A drive that has failed in another way may be holding on to threads as well. */
        if (ward->drive->failed || !examine(ward->drive, health->drive_timeout_ms)) {
            stg_stager_abandon(health->stager, ward->drive);
            break;
        }
    }
    return NULL;
}
