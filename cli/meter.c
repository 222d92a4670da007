#include "meter.h"

#include "output.h"

#include "shardstage/scope.h"

#include <string.h>

enum {
    SAMPLE_MS = 500,
    NUMBERS_COLUMNS = 52, /* set aside, so that the bar keeps its length as the numbers change */
    BAR_MIN = 6,
    BAR_MAX = 40,
};

void cli_meter_update(struct cli_meter *meter, int64_t now_ms, int64_t done_bytes,
                      int64_t total_bytes, bool blocked)
{
    if (meter->sample_count == 0 || !blocked || done_bytes != meter->latest.bytes)
        meter->moving_ms = now_ms;
    if (done_bytes < meter->latest.bytes) /* a node was lost, and its bytes with it */
        meter->sample_count = 0;
    meter->latest = (struct cli_sample){ now_ms, done_bytes };
    meter->total_bytes = total_bytes;
    size_t count = meter->sample_count;
    if (count == 0 || now_ms - meter->samples[(count - 1) % CLI_METER_SAMPLES].at_ms >= SAMPLE_MS)
        meter->samples[meter->sample_count++ % CLI_METER_SAMPLES] = meter->latest;
}

int64_t cli_meter_rate(const struct cli_meter *meter)
{
    size_t count = meter->sample_count;
    const struct cli_sample *oldest =
        &meter->samples[count < CLI_METER_SAMPLES ? 0 : count % CLI_METER_SAMPLES];
    int64_t elapsed_ms = meter->latest.at_ms - oldest->at_ms;
    if (elapsed_ms <= 0)
        return 0;
    return (int64_t)((double)(meter->latest.bytes - oldest->bytes) * 1000 / (double)elapsed_ms);
}

int64_t cli_meter_left_ms(const struct cli_meter *meter)
{
    int64_t rate = cli_meter_rate(meter);
    int64_t left_bytes = meter->total_bytes - meter->latest.bytes;
    return rate > 0 && left_bytes > 0 ? (left_bytes + rate - 1) / rate * 1000 : -1;
}

int64_t cli_meter_stuck_ms(const struct cli_meter *meter)
{
    return meter->latest.at_ms - meter->moving_ms;
}

static char *pace_text(const struct cli_meter *meter, const char *remark)
{
    if (remark[0])
        return stg_format(", %s", remark);
    if (cli_meter_left_ms(meter) < 0)
        return stg_copy("");
    return stg_format(", %s/s, %s left", stg_size_text((uint64_t)cli_meter_rate(meter)).text,
                      stg_duration_text(cli_meter_left_ms(meter)).text);
}

char *cli_meter_line(const struct cli_meter *meter, const char *label, const char *remark,
                     int width)
{
    int percent = cli_percent(meter->latest.bytes, meter->total_bytes);
    int length = STG_MIN(width - (int)strlen(label) - NUMBERS_COLUMNS - 3, BAR_MAX);
    char bar[BAR_MAX + 4] = ":";
    if (length >= BAR_MIN && !remark[0]) {
        int filled = length * percent / 100;
        memset(bar, ' ', (size_t)length + 2);
        bar[1] = '[';
        memset(bar + 2, '=', (size_t)filled);
        bar[2 + filled] = '>';
        bar[2 + length] = ']';
    }
    STG_AUTO_FREE char *pace = pace_text(meter, remark);
    return stg_format("%s%s %d%%  %s of %s%s", label, bar, percent,
                      stg_size_text((uint64_t)meter->latest.bytes).text,
                      stg_size_text((uint64_t)meter->total_bytes).text, pace);
}
