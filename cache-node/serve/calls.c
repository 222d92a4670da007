/* The requests other than reads. */
#include "serve/session.h"
#include "shardstage/term.h"

#include <errno.h>
#include <fcntl.h>

static int send_done(struct stg_session *session, int passed_fd, struct stg_error *err)
{
    uint8_t bytes[STG_WIRE_HEADER_BYTES];
    struct stg_writer out = { .buf = bytes, .len = sizeof bytes };
    stg_wire_put_header(&out, STG_WIRE_DONE, 0);
    return stg_session_send(session, &out, passed_fd, err);
}

static struct stg_drive *find(const struct stg_session *session, const struct stg_object *object,
                              struct stg_record *out)
{
    struct stg_drive *drive = stg_shelf_find(session->service->shelf, &object->id, out);
    return drive && out->size == object->size ? drive : NULL;
}

static int answer_open(struct stg_session *session, const struct stg_wire_request *request,
                       struct stg_error *err)
{
    struct stg_error refusal;
    if (!session->is_local) {
        stg_error_set(&refusal, EOPNOTSUPP, NULL, "a file can be opened only on the Unix socket");
        return stg_session_refuse(session, &refusal, err);
    }
    struct stg_record record;
    struct stg_drive *drive = find(session, &request->object, &record);
    if (!drive || !stg_record_whole(&record))
        return stg_session_deny(session, request, err);
    stg_stager_note_read(session->service->stager);
    STG_AUTO_CLOSE int fd = stg_drive_open_file(drive, &record, O_RDONLY, &refusal);
    if (fd < 0)
        return stg_session_refuse(session, &refusal, err);
    return stg_record_whole(&record) ? send_done(session, fd, err)
                                     : stg_session_deny(session, request, err);
}

static int answer_sums(struct stg_session *session, const struct stg_wire_request *request,
                       struct stg_error *err)
{
    struct stg_record record;
    struct stg_drive *drive = find(session, &request->object, &record);
    STG_AUTO_FREE uint32_t *sums = stg_alloc(request->length, sizeof *sums);
    if (!drive || !stg_drive_sums(drive, &record, request->offset, request->length, sums))
        return stg_session_deny(session, request, err);
    size_t size = STG_WIRE_HEADER_BYTES + 4 * (size_t)request->length;
    STG_AUTO_FREE uint8_t *bytes = stg_alloc(size, 1);
    struct stg_writer out = { .buf = bytes, .len = size };
    stg_wire_put_header(&out, STG_WIRE_CHECKSUMS, 4 * request->length);
    for (uint32_t i = 0; i < request->length; i++)
        stg_put_le(&out, sums[i], 4);
    return stg_session_send(session, &out, -1, err);
}

static int answer_term(struct stg_session *session, struct stg_error *err)
{
    uint8_t bytes[STG_WIRE_HEADER_BYTES + STG_TERM_FRAME_BYTES];
    struct stg_writer out = { .buf = bytes, .len = sizeof bytes };
    stg_wire_put_header(&out, STG_WIRE_TERM, STG_TERM_FRAME_BYTES);
    stg_term_sign(session->service->key, stg_witness_knows().number, bytes + out.pos);
    out.pos = sizeof bytes;
    return stg_session_send(session, &out, -1, err);
}

int stg_check_suspect(const struct stg_service *service, const struct stg_id *id, uint64_t offset,
                      struct stg_error *err)
{
    struct stg_record record;
    struct stg_drive *drive = stg_shelf_find(service->shelf, id, &record);
    if (!drive)
        return 0;
    /* If the disk proves right, it was the page cache that was wrong. */
    STG_AUTO_CLOSE int fd = stg_drive_open_file(drive, &record, O_RDONLY, err);
    posix_fadvise(fd, (off_t)(offset - offset % STG_BLOCK_BYTES), STG_LINK_READ_MAX,
                  POSIX_FADV_DONTNEED);
    struct stg_lane *lane = stg_lane_take(service->lanes);
    int rc = stg_drive_check(drive, lane->io, id, offset, STG_LINK_READ_MAX, err);
    stg_lane_give_back(service->lanes, lane);
    return rc;
}

int stg_answer_call(struct stg_session *session, const struct stg_wire_request *request,
                    struct stg_error *err)
{
    if (request->type == STG_WIRE_OPEN)
        return answer_open(session, request, err);
    if (request->type == STG_WIRE_TERM)
        return answer_term(session, err);
    if (request->type == STG_WIRE_SUMS)
        return answer_sums(session, request, err);
    struct stg_error refusal;
    if (stg_check_suspect(session->service, &request->object.id, request->offset, &refusal) < 0)
        return stg_session_refuse(session, &refusal, err);
    return send_done(session, -1, err);
}
