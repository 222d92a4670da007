#include "read/policy.h"

#include "shardstage/scope.h"
#include "shardstage/text.h"

#include <errno.h>
#include <string.h>

/* The kernel keeps two windows of 4 MiB in flight, and reads one around each fault in a mapping.
 * So requests may be this far out of order, and a shorter run may still be random access. */
#define KERNEL_SPAN_BYTES (8 * STG_MIB)
/* The window reaches eight nodes' stripes once the kernel has asked for its first 4 MiB. */
#define WINDOW_GROWTH 16
#define HEADER_BYTES (64 * STG_KIB) /* a look at a file's start is not a scan */

/* Within this, a stripe stays with one node, whose drive then reads it in order. */
#define BACKLOG_STEP_BYTES (2 * STG_MIB)

#define PROBE_INTERVAL_MS 250
#define LAG_MS 200 /* 20 MiB/s: a store would hardly be faster than a node above this */
#define LAG_FACTOR 8
#define FIRST_REST_MS 5000
#define LONGEST_REST_MS 60000
#define STRIKE_MEMORY_MS 300000

static bool continues(const struct stg_run *run, uint64_t offset, uint32_t length)
{
    uint64_t slack = STG_MAX(4 * (uint64_t)length, STG_MIN(run->followed, KERNEL_SPAN_BYTES));
    return run->turn > 0 && offset + slack >= run->next && offset <= run->next + slack;
}

struct stg_run *stg_pattern_note(struct stg_pattern *pattern, size_t readers, uint64_t offset,
                                 uint32_t length)
{
    struct stg_run *oldest = pattern->runs;
    size_t usable = STG_MIN(readers + 1, STG_RUNS_MAX);
    for (size_t i = 0; i < STG_RUNS_MAX; i++) {
        struct stg_run *run = &pattern->runs[i];
        if (i >= usable) {
            run->turn = 0;
        } else if (continues(run, offset, length)) {
            run->start = STG_MIN(run->start, offset);
            run->next = STG_MAX(run->next, offset + length);
            run->followed = STG_MIN(run->followed + length, run->next - run->start);
            run->turn = ++pattern->turns;
            return run;
        } else if (run->turn < oldest->turn) {
            oldest = run;
        }
    }
    *oldest = (struct stg_run){
        .start = offset, .next = offset + length, .issued = offset, .turn = ++pattern->turns
    };
    return oldest;
}

static uint64_t appetite(const struct stg_run *run)
{
    if (run->turn == 0 || run->followed <= HEADER_BYTES)
        return 0;
    if (run->start == 0 || run->followed > KERNEL_SPAN_BYTES)
        return WINDOW_GROWTH * (run->next - run->start);
    return run->followed / 4;
}

uint64_t stg_pattern_window(const struct stg_pattern *pattern, const struct stg_run *run,
                            uint64_t limit_bytes)
{
    uint64_t sharers = 1;
    for (size_t i = 0; i < STG_RUNS_MAX; i++) {
        const struct stg_run *other = &pattern->runs[i];
        bool active = pattern->turns - other->turn < UINT64_C(4) * STG_RUNS_MAX;
        sharers += other != run && active && appetite(other) > 0;
    }
    return STG_MIN(appetite(run), limit_bytes / sharers);
}

bool stg_pattern_expects(const struct stg_pattern *pattern, uint64_t offset, uint32_t length)
{
    for (size_t i = 0; i < STG_RUNS_MAX; i++) {
        const struct stg_run *run = &pattern->runs[i];
        if (run->turn > 0 && offset < run->issued && offset + length > run->start &&
            offset + length + KERNEL_SPAN_BYTES > run->next)
            return true;
    }
    return false;
}

void stg_scans_add(struct stg_scans *scans, const void *volume, uint64_t entry, uint64_t bytes)
{
    size_t index = scans->count++ % STG_COUNT(scans->files);
    scans->files[index].volume = (uintptr_t)volume;
    scans->files[index].entry = entry;
    scans->files[index].bytes = bytes;
}

uint64_t stg_scans_before(const struct stg_scans *scans, const void *volume, uint64_t entry)
{
    for (size_t i = 0; i < STG_COUNT(scans->files); i++) {
        if (scans->files[i].volume == (uintptr_t)volume && scans->files[i].entry + 1 == entry)
            return scans->files[i].bytes;
    }
    return 0;
}

void stg_health_fail(struct stg_health *health, bool silent, int64_t now_ms)
{
    if (health->gone) {
        health->silent |= silent;
        return;
    }
    health->gone = true;
    health->silent = silent;
    health->probe_at_ms = now_ms;
    if (!silent)
        return;
    /* A slow node passes every probe, so it also rests, and for longer each time. */
    if (now_ms - health->struck_ms > STRIKE_MEMORY_MS)
        health->strikes = 0;
    int64_t rest_ms = (int64_t)FIRST_REST_MS << STG_MIN(health->strikes, 8U);
    health->rest_until_ms = now_ms + STG_MIN(rest_ms, LONGEST_REST_MS);
    health->struck_ms = now_ms;
    health->strikes++;
}

void stg_health_probed(struct stg_health *health, int code, int64_t now_ms)
{
    health->gone = code != 0;
    health->silent = health->frozen = code == ETIMEDOUT;
    health->probe_at_ms = now_ms + PROBE_INTERVAL_MS;
    if (health->gone) /* not slow but stopped: once it answers, it may be as fast as ever */
        health->rest_until_ms = 0;
}

enum stg_standing stg_health_standing(const struct stg_health *health, int64_t now_ms)
{
    if (health->gone)
        return STG_NODE_GONE;
    return now_ms < health->rest_until_ms ? STG_NODE_RESTING : STG_NODE_WELL;
}

bool stg_pace_lags(int64_t took_ms, const int64_t *others_ms, size_t count)
{
    size_t far_ahead = 0;
    for (size_t i = 0; i < count; i++)
        far_ahead += others_ms[i] * LAG_FACTOR <= took_ms;
    return took_ms >= LAG_MS && far_ahead > count / 2;
}

/* The finaliser of SplitMix64. Hosts agree on a fetcher only while they all use this one. */
static uint64_t mix(uint64_t value)
{
    value = (value ^ (value >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ (value >> 27)) * UINT64_C(0x94d049bb133111eb);
    return value ^ (value >> 31);
}

static uint64_t mix_bytes(uint64_t key, const uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        key = mix(key + bytes[i] + 1);
    return key;
}

uint64_t stg_name_key(const char *name)
{
    return mix_bytes(0, (const uint8_t *)name, strlen(name));
}

uint64_t stg_stripe_key(const struct stg_id *object, uint64_t stripe)
{
    return mix_bytes(mix(stripe), object->bytes, sizeof object->bytes);
}

/* Rendezvous hashing within a rank; the lowest score wins. */
static uint64_t score(unsigned rank, uint64_t node_key, uint64_t key)
{
    return (uint64_t)rank << 48 | mix(node_key ^ key) >> 16;
}

int stg_choose_holder(const struct stg_candidate *candidates, size_t count, enum stg_standing worst,
                      uint64_t spread)
{
    int best = -1;
    uint64_t lowest = UINT64_MAX;
    for (size_t i = 0; i < count; i++) {
        const struct stg_candidate *node = &candidates[i];
        unsigned rank = node->standing * 16U + !node->holder * 8U + !node->up * 4U + node->distance;
        rank = rank << 8 | (unsigned)STG_MIN(node->backlog_bytes / BACKLOG_STEP_BYTES, 255);
        if (node->standing <= worst && score(rank, node->key, spread) < lowest) {
            lowest = score(rank, node->key, spread);
            best = (int)i;
        }
    }
    return best;
}

int stg_choose_fetcher(const struct stg_candidate *candidates, size_t count, uint64_t stripe_key)
{
    int best = -1;
    uint64_t lowest = UINT64_MAX;
    for (size_t i = 0; i < count; i++) {
        const struct stg_candidate *node = &candidates[i];
        uint64_t points = score(!node->holder, node->key, stripe_key);
        if (node->up && node->standing == STG_NODE_WELL && points < lowest) {
            lowest = points;
            best = (int)i;
        }
    }
    return best;
}

bool stg_allowance_take(int64_t *clock_ms, int burst, int64_t interval_ms, int64_t now_ms)
{
    int64_t spent_until_ms = STG_MAX(*clock_ms, now_ms) + interval_ms;
    if (spent_until_ms > now_ms + burst * interval_ms)
        return false;
    *clock_ms = spent_until_ms;
    return true;
}
