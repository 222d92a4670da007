/* meter.h - the rate of long work, the line that describes it, and when to give up on it.
 *
 * Pure functions: the time is an argument. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CLI_METER_SAMPLES 20

/* Start it zeroed. */
struct cli_meter {
    struct cli_sample {
        int64_t at_ms;
        int64_t bytes;
    } samples[CLI_METER_SAMPLES]; /* a ring over the last ten seconds or so */
    size_t sample_count;
    struct cli_sample latest;
    int64_t total_bytes;
    int64_t moving_ms; /* when work last moved, or had nothing to wait for */
};

/* blocked says that the work is waiting for something, such as a node that is down. */
void cli_meter_update(struct cli_meter *meter, int64_t now_ms, int64_t done_bytes,
                      int64_t total_bytes, bool blocked);

int64_t cli_meter_rate(const struct cli_meter *meter);     /* bytes a second; 0 if unknown */
int64_t cli_meter_left_ms(const struct cli_meter *meter);  /* -1 if unknown */
int64_t cli_meter_stuck_ms(const struct cli_meter *meter); /* time blocked with no progress */

/* "LABEL [====>   ] 45%  1.2 GiB of 2.6 GiB, 310 MiB/s, 5s left", for the caller to free. A narrow
 * width shortens the label and then drops the bar. remark, unless empty, replaces bar, rate and
 * time. */
char *cli_meter_line(const struct cli_meter *meter, const char *label, const char *remark,
                     int width);
