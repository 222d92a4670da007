#include "upload/s3_parts.h"

#include "shardstage/system.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define LANDING_MS 2000

struct lane {
    struct sending *sending;
    enum { IDLE, SUMMING, SUMMED, CALLING } stage;
    size_t index;
    uint64_t offset, length;
    struct stg_gw_work work;
    struct stg_up_digest digest;
    struct stg_error error; /* of summing */
    char number[24], range[64];
    struct stg_up_call call;
};

struct sending {
    struct stg_up_job *job;
    struct stg_up_parts *parts;
    struct lane *lanes;
    size_t lane_count, started, finished;
    _Atomic bool stop;
};

uint64_t stg_up_part_length(const struct stg_up_parts *parts, uint64_t size, size_t index)
{
    return STG_MIN(parts->part_size, size - index * parts->part_size);
}

static bool by_md5(const struct stg_up_job *job)
{
    return job->store->settings->upload_checksum == STG_UPLOAD_MD5;
}

static void sum(struct stg_gw_work *work)
{
    struct lane *lane = STG_GW_OWNER(work, struct lane, work);
    struct stg_up_job *job = lane->sending->job;
    stg_up_source_digest(&job->source, lane->offset, lane->length,
                         job->store->settings->upload_checksum, &lane->sending->stop, &lane->digest,
                         &lane->error);
}

static void on_summed(struct stg_gw_work *work)
{
    STG_GW_OWNER(work, struct lane, work)->stage = SUMMED;
}

static void keep(struct stg_gw_work *work)
{
    (void)work;
}

static void take_part(struct lane *lane)
{
    struct sending *sending = lane->sending;
    struct stg_up_job *job = sending->job;
    lane->index = sending->started++;
    lane->offset = lane->index * sending->parts->part_size;
    lane->length = stg_up_part_length(sending->parts, job->source.size, lane->index);
    lane->work = (struct stg_gw_work){ .run = sum, .ended = on_summed, .discard = keep };
    lane->stage = SUMMED;
    if (sending->parts->origin)
        return;
    if (!job->source.object && stg_gw_pool_submit(stg_gw_loop_pool(job->loop), &lane->work))
        lane->stage = SUMMING;
    else
        sum(&lane->work);
}

static bool store_has(const struct lane *lane)
{
    const struct stg_up_part *part = &lane->sending->parts->items[lane->index];
    if (!part->etag.text[0] || lane->sending->parts->origin)
        return part->etag.text[0];
    return by_md5(lane->sending->job) ? strcasecmp(part->etag.text, lane->digest.hex) == 0
                                      : strcmp(part->checksum, lane->digest.base64) == 0;
}

static void start_call(struct lane *lane)
{
    struct stg_up_job *job = lane->sending->job;
    const struct stg_up_origin *origin = lane->sending->parts->origin;
    struct stg_up_call *call = &lane->call;
    *call = (struct stg_up_call){ .job = job,
                                  .action = "write",
                                  .message = { .method = "PUT" },
                                  .offset = lane->offset,
                                  .labour_bytes = lane->length };
    (void)snprintf(lane->number, sizeof lane->number, "%zu", lane->index + 1);
    stg_s3_message_ask(&call->message, "partNumber", lane->number);
    stg_s3_message_ask(&call->message, "uploadId", job->upload_id);
    if (origin) {
        (void)snprintf(lane->range, sizeof lane->range, "bytes=%" PRIu64 "-%" PRIu64, lane->offset,
                       lane->offset + lane->length - 1);
        stg_up_call_copy(call, origin);
        stg_s3_message_tell(&call->message, "x-amz-copy-source-range", lane->range);
        call->root = "CopyPartResult";
    } else {
        call->message.body_size = lane->length;
        stg_up_call_vouch(call, &lane->digest);
    }
    lane->stage = CALLING;
    stg_up_call_start(call);
}

static int end_call(struct lane *lane, struct stg_error *err)
{
    struct stg_up_call *call = &lane->call;
    struct stg_up_part *part = &lane->sending->parts->items[lane->index];
    stg_up_call_clear(call);
    if (call->error.code) {
        *err = call->error;
        return lane->sending->parts->origin ? stg_up_call_explain_copy(call, err) : -err->code;
    }
    if (!call->etag.text[0])
        return stg_fail(err, EIO, "check the store's endpoint",
                        "the store gave no ETag for a part of %s", call->job->upload->url);
    part->etag = call->etag;
    memcpy(part->checksum, lane->digest.base64, sizeof part->checksum);
    return 0;
}

/* Takes the lane as far as it can go without waiting. */
static int advance(struct lane *lane, struct stg_error *err)
{
    struct sending *sending = lane->sending;
    for (;;) {
        if (lane->stage == IDLE && sending->started < sending->parts->count)
            take_part(lane);
        if (lane->stage == SUMMED && lane->error.code) {
            *err = lane->error;
            return -err->code;
        }
        if (lane->stage == SUMMED && !store_has(lane))
            start_call(lane);
        if (lane->stage == IDLE || lane->stage == SUMMING || lane->call.running)
            return 0;
        int rc = lane->stage == CALLING ? end_call(lane, err) : 0;
        if (rc < 0)
            return rc;
        lane->stage = IDLE;
        sending->finished++;
    }
}

static int move_lanes(struct sending *sending, struct stg_error *err)
{
    for (;;) {
        int rc = 0;
        for (size_t i = 0; i < sending->lane_count && rc == 0; i++)
            rc = advance(&sending->lanes[i], err);
        if (rc < 0 || sending->finished == sending->parts->count)
            return rc;
        rc = stg_up_turn(sending->job, err);
        if (rc < 0)
            return rc;
    }
}

/* Cuts off every part but, if patient, those that the store has whole. True if any of them runs. */
static bool cut_calls(struct sending *sending, bool patient)
{
    bool any = false;
    for (size_t i = 0; i < sending->lane_count; i++) {
        struct stg_up_call *call = &sending->lanes[i].call;
        if (patient && call->running && call->attempts == 1 && call->request.attempt.store &&
            call->position == call->message.body_size)
            any = true;
        else
            stg_up_call_clear(call);
    }
    return any;
}

/* A part that the store finishes after an abort may stay there, so those are waited for. */
static void stop_lanes(struct sending *sending)
{
    const _Atomic bool *suspended = sending->job->upload->suspended;
    int64_t deadline_ms = stg_now_ms() + LANDING_MS;
    sending->stop = true;
    while (cut_calls(sending, stg_now_ms() < deadline_ms && !(suspended && *suspended)))
        stg_gw_loop_turn(sending->job->loop, -1, STG_UP_CHECK_MS);
    for (size_t i = 0; i < sending->lane_count; i++)
        while (sending->lanes[i].stage == SUMMING)
            stg_gw_loop_turn(sending->job->loop, -1, STG_UP_CHECK_MS);
}

int stg_up_parts_send(struct stg_up_job *job, struct stg_up_parts *parts, struct stg_error *err)
{
    /* An object that passes through this host has one window to be read through. */
    bool relayed = job->source.object && !parts->origin;
    size_t count = relayed ? 1 : STG_MIN((size_t)job->store->settings->upload_parts, parts->count);
    STG_AUTO_FREE struct lane *lanes = stg_alloc(count, sizeof *lanes);
    struct sending sending = { .job = job, .parts = parts, .lanes = lanes, .lane_count = count };
    for (size_t i = 0; i < count; i++)
        lanes[i].sending = &sending;
    int rc = move_lanes(&sending, err);
    stop_lanes(&sending);
    return rc;
}
