/* policy.h - the read path's decisions, as pure functions: when to read ahead, whom to ask, and
 * when to trust a node again. */
#pragma once

#include "shardstage/object.h"

/* ---- Read-ahead ---- */

#define STG_RUNS_MAX 16

/* Reads that follow one another through a file. */
struct stg_run {
    uint64_t start;
    uint64_t next;     /* where the furthest read ended */
    uint64_t followed; /* bytes read after the first read */
    uint64_t issued;   /* read-ahead has been started up to here */
    uint64_t turn;     /* of its last read; 0 for an unused run */
};

/* Several readers may share a file, and the kernel's requests arrive out of order. Start zeroed. */
struct stg_pattern {
    struct stg_run runs[STG_RUNS_MAX];
    uint64_t turns;
};

/* Adds a read to the run that it continues, or starts one in place of the oldest. */
struct stg_run *stg_pattern_note(struct stg_pattern *pattern, size_t readers, uint64_t offset,
                                 uint32_t length);

/* How far past run->next to read, when the whole file may have limit_bytes ahead. */
uint64_t stg_pattern_window(const struct stg_pattern *pattern, const struct stg_run *run,
                            uint64_t limit_bytes);

/* Whether a run is likely to read any of those bytes. */
bool stg_pattern_expects(const struct stg_pattern *pattern, uint64_t offset, uint32_t length);

/* The last files that were read from start to end: few, so that shuffled files are seldom taken
 * for files in order. Start zeroed. */
struct stg_scans {
    struct {
        uintptr_t volume; /* only compared */
        uint64_t entry;
        uint64_t bytes; /* with those of the files that led up to it */
    } files[4];
    uint64_t count;
};

void stg_scans_add(struct stg_scans *scans, const void *volume, uint64_t entry, uint64_t bytes);
/* The bytes of the scan of the entry before this one, or 0. */
uint64_t stg_scans_before(const struct stg_scans *scans, const void *volume, uint64_t entry);

/* ---- The health of a node ---- */

enum stg_standing {
    STG_NODE_WELL,
    STG_NODE_RESTING, /* it answers, but was too slow a short while ago */
    STG_NODE_GONE,
};

/* Start zeroed, which is well. */
struct stg_health {
    bool gone;
    bool silent; /* it went by keeping us waiting, so asking it is costly */
    bool frozen; /* and a probe has timed out since, so it is not merely slow */
    unsigned strikes;
    int64_t struck_ms;
    int64_t rest_until_ms;
    int64_t probe_at_ms;
};

void stg_health_fail(struct stg_health *health, bool silent, int64_t now_ms);
/* code is 0, or the errno with which a probe failed. */
void stg_health_probed(struct stg_health *health, int code, int64_t now_ms);
enum stg_standing stg_health_standing(const struct stg_health *health, int64_t now_ms);

/* A node that delivers this much in each view.node_timeout is busy, not broken. */
#define STG_PACE_BYTES (UINT64_C(4) << 20)

/* Whether a node that took took_ms for STG_PACE_BYTES is far behind most others. When they are all
 * slow the cause lies elsewhere, and turning to the store would add to it. */
bool stg_pace_lags(int64_t took_ms, const int64_t *others_ms, size_t count);

/* ---- The choice of a node ---- */

enum stg_distance { STG_THIS_NODE, STG_THIS_HOST, STG_THIS_RACK, STG_ELSEWHERE };

struct stg_candidate {
    uint64_t key; /* stg_name_key of its name */
    enum stg_distance distance;
    enum stg_standing standing;
    bool up;                /* in the orchestrator's opinion */
    bool holder;            /* according to the hints */
    uint64_t backlog_bytes; /* that this reader has asked of it and not yet got */
};

uint64_t stg_name_key(const char *name);
uint64_t stg_stripe_key(const struct stg_id *object, uint64_t stripe);

/* The nearest candidate whose standing is no worse than worst, or -1. Equals are told apart by
 * their backlog and then by spread, which should differ from stripe to stripe and from host to
 * host. */
int stg_choose_holder(const struct stg_candidate *candidates, size_t count, enum stg_standing worst,
                      uint64_t spread);

/* The node that should fetch a stripe, the same on every host: a holder if one is well. Or -1. */
int stg_choose_fetcher(const struct stg_candidate *candidates, size_t count, uint64_t stripe_key);

/* ---- Rates ---- */

/* Allows a burst of events, and then one every interval_ms. Start *clock_ms at 0. */
bool stg_allowance_take(int64_t *clock_ms, int burst, int64_t interval_ms, int64_t now_ms);
