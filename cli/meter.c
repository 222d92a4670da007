#include "meter.h"

#include "output.h"

#include "shardstage/scope.h"

#include <string.h>

enum {
    SAMPLE_MS = 500,
    NUMBERS_COLUMNS = 52, /* set aside, so that the bar keeps its length as the numbers change */
    LABEL_MIN = 8,
    BAR_MIN = 10,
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

/* From 100 up a decimal only takes room from the bar. */
static struct stg_label short_size(int64_t bytes)
{
    struct stg_label size = stg_size_text((uint64_t)bytes);
    char *point = strchr(size.text, '.');
    if (point && point - size.text >= 3)
        memmove(point, strchr(point, ' '), strlen(strchr(point, ' ')) + 1);
    return size;
}

/* Drops the words before the last one, and then the end of that. */
static char *shorten(const char *label, int room)
{
    const char *space = strrchr(label, ' ');
    if ((int)strlen(label) > room && space)
        label = space + 1;
    return (int)strlen(label) > room ? stg_format("%.*s...", room - 3, label) : stg_copy(label);
}

static char *pace_text(const struct cli_meter *meter, const char *remark)
{
    if (remark[0])
        return stg_format(", %s", remark);
    if (cli_meter_left_ms(meter) < 0)
        return stg_copy("");
    return stg_format(", %s/s, %s left", short_size(cli_meter_rate(meter)).text,
                      stg_duration_text(cli_meter_left_ms(meter)).text);
}

static char *label_and_bar(const char *label, int percent, int columns)
{
    STG_AUTO_FREE char *shown = shorten(label, columns - BAR_MIN);
    int length = STG_MIN(columns - (int)strlen(shown), BAR_MAX);
    int filled = length * percent / 100;
    char bar[BAR_MAX + 1];
    memset(bar, ' ', sizeof bar);
    memset(bar, '=', (size_t)filled);
    bar[filled] = '>';
    return stg_format("%s [%.*s]", shown, length, bar);
}

char *cli_meter_line(const struct cli_meter *meter, const char *label, const char *remark,
                     int width)
{
    int percent = cli_percent(meter->latest.bytes, meter->total_bytes);
    int columns = width - NUMBERS_COLUMNS - (int)strlen(" []");
    STG_AUTO_FREE char *start = columns >= LABEL_MIN + BAR_MIN && !remark[0]
                                    ? label_and_bar(label, percent, columns)
                                    : stg_format("%s:", label);
    STG_AUTO_FREE char *pace = pace_text(meter, remark);
    return stg_format("%s %d%%  %s of %s%s", start, percent, short_size(meter->latest.bytes).text,
                      short_size(meter->total_bytes).text, pace);
}
