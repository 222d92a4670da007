/* The threads that find an inspection's next bytes and feed them to its pass. */
#include "inspect/inspection.h"
#include "shardstage/system.h"
#include "stage/contacts.h"

#include <errno.h>

#define BAD_READS_MAX 64 /* each costs the drive a stripe, which is fetched again */

struct inspector {
    struct stg_stager *stager;
    struct stg_io *io;
    struct stg_contacts contacts;
    struct stg_auditor *auditor;
    uint8_t *buffer; /* of STG_DRIVE_READ_MAX */
};

/* What a thread does for an inspection without the lock. */
struct step {
    enum stg_source source;
    struct stg_drive *drive;
    struct stg_range range;
    const uint8_t *bytes; /* those of range */
    uint64_t next_offset;
    json_t *verdict;
};

static struct stg_range range_to_read(const struct stg_inspection *inspection)
{
    struct stg_range piece = stg_piece_around(&inspection->job->order->object, inspection->offset);
    uint64_t start = inspection->offset - inspection->offset % STG_BLOCK_BYTES;
    return (struct stg_range){ start, STG_MIN(piece.offset + piece.length - start,
                                              inspection->read_bytes) };
}

/* EAGAIN has the orchestrator order it again, with the peers that there are by then. */
static int read_from_peers(struct inspector *inspector, const struct stg_order *order,
                           struct stg_range range, struct stg_error *err)
{
    uint64_t slot = stg_slot_of(range.offset / order->object.stripe_size);
    stg_error_set(err, ENOENT, NULL, "none has them");
    for (size_t i = 0; i < order->peer_count; i++) {
        if ((order->peers[i].slots & slot) &&
            stg_contacts_read(&inspector->contacts, order->peers[i].address, &order->object, range,
                              inspector->buffer, err) == 0)
            return 0;
    }
    return stg_fail(err, EAGAIN,
                    "let the cache nodes reach each other's data ports, or use --format raw",
                    "cannot read the stripes of %s from other nodes to check it: %s",
                    order->object.url, err->cause);
}

/* An object of one piece has come in one fetch, which compared it with the store's checksum. */
static int open_pass(struct inspector *inspector, struct stg_inspection *inspection,
                     struct stg_error *err)
{
    const struct stg_object *object = &inspection->job->order->object;
    STG_AUTO(stg_pass_freep) struct stg_pass *pass = stg_pass_new(object);
    if (stg_piece_around(object, 0).length < object->size &&
        stg_pass_audit(pass, inspector->auditor, object, err) < 0)
        return -err->code;
    inspection->pass = STG_TAKE(pass);
    return 0;
}

static int take_step(struct inspector *inspector, struct stg_inspection *inspection,
                     struct step *step, struct stg_error *err)
{
    const struct stg_job *job = inspection->job;
    const struct stg_object *object = &job->order->object;
    int rc = 0;
    if (step->source == STG_FROM_DRIVE)
        rc = stg_drive_read(step->drive, inspector->io, &job->id, step->range.offset,
                            step->range.length, inspector->buffer, err);
    else if (step->source == STG_FROM_PEER)
        rc = read_from_peers(inspector, job->order, step->range, err);
    if (rc == 0 && !inspection->pass)
        rc = open_pass(inspector, inspection, err);
    if (rc < 0)
        return rc;
    uint64_t within = inspection->offset - step->range.offset;
    step->next_offset =
        stg_pass_feed(inspection->pass, step->bytes + within, step->range.length - within);
    inspection->read_bytes = stg_next_read_bytes(
        inspection->read_bytes, step->next_offset - (step->range.offset + step->range.length));
    if (step->next_offset == object->size)
        step->verdict = stg_pass_verdict(inspection->pass);
    return 0;
}

/* Frees the memory of the pieces that were kept only for the inspection. */
static void leave_behind(struct stg_inspection *inspection, uint64_t offset)
{
    const struct stg_job *job = inspection->job;
    const struct stg_object *object = &job->order->object;
    uint64_t end = STG_MIN(offset, job->cursor * object->stripe_size);
    uint64_t at = inspection->offset;
    inspection->offset = offset;
    while (at < end) {
        struct stg_range range = stg_piece_around(object, at);
        struct stg_piece *piece = stg_piece_find(inspection->stager, object, at);
        at = range.offset + range.length;
        if (piece && piece->kept_for_inspection && at <= offset)
            stg_piece_spend(inspection->stager, piece);
    }
}

/* After ENOENT the job finds that it lacks a stripe, and fetches that again. */
static void note_failure(struct stg_inspection *inspection, struct stg_error *error)
{
    struct stg_job *job = inspection->job;
    stg_job_refresh(job);
    if (error->code == ENOENT && ++inspection->bad_reads < BAD_READS_MAX)
        return;
    error->code = error->code == ENOENT ? EIO : error->code;
    stg_job_fail(inspection->stager, job, error);
}

/* Called with the lock, which it releases meanwhile. */
static void inspect(struct inspector *inspector, struct stg_inspection *inspection)
{
    struct stg_stager *stager = inspector->stager;
    struct step step = { .source = stg_inspection_source(inspection) };
    if (step.source == STG_FROM_NOWHERE)
        return;
    struct stg_piece *piece = NULL;
    if (step.source == STG_FROM_MEMORY)
        piece = stg_piece_hold(stager, &inspection->job->order->object, inspection->offset, false);
    if (step.source == STG_FROM_DRIVE)
        step.drive = inspection->job->bay->drive;
    step.range = piece ? piece->range : range_to_read(inspection);
    step.bytes = piece ? piece->buffer : inspector->buffer;
    pthread_mutex_unlock(&stager->lock);
    struct stg_error error;
    int rc = take_step(inspector, inspection, &step, &error);
    pthread_mutex_lock(&stager->lock);
    if (piece)
        stg_piece_release(stager, piece);
    inspection->verdict = step.verdict;
    if (rc < 0)
        note_failure(inspection, &error);
    else
        leave_behind(inspection, step.next_offset);
}

void *stg_inspector_run(void *argument)
{
    struct stg_stager *stager = argument;
    stg_thread_yield_disk();
    struct inspector inspector = {
        .stager = stager,
        .io = stg_io_new(stager->shelf->uring),
        .contacts = { .key = stager->key, .name = stager->name },
        .auditor = stg_auditor_new(stager->stores, &stager->stopping),
        .buffer = aligned_alloc(STG_IO_ALIGN, STG_DRIVE_READ_MAX),
    };
    if (!inspector.buffer)
        abort(); /* as stg_alloc does */
    STG_LOCKED(&stager->lock);
    while (!stager->stopping) {
        stg_contacts_close_unused(&inspector.contacts);
        struct stg_inspection *inspection = stg_inspections_take(stager);
        if (inspection) {
            inspect(&inspector, inspection);
            stg_inspection_give_back(inspection);
        } else {
            stg_wait_until(&stager->inspector_wanted, &stager->lock,
                           stg_now_ms() + STG_CONTACT_LINGER_MS);
        }
    }
    stg_contacts_clear(&inspector.contacts);
    stg_auditor_free(inspector.auditor);
    stg_io_free(inspector.io);
    free(inspector.buffer);
    return NULL;
}
