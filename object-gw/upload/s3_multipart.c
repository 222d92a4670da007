#include "upload/s3_multipart.h"

#include "upload/s3_key.h"
#include "upload/s3_parts.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define PART_PAGES_MAX 10000
#define ABORTS_MAX 3

/* ListParts, as it is read. */
struct inventory {
    struct stg_up_parts *parts; /* NULL only to count them */
    uint64_t source_size;
    size_t count;
    bool truncated;
    uint64_t last, number, size;
    struct stg_up_part part;
};

/* ListMultipartUploads, as it is read. */
struct siblings {
    const char *key;
    bool encoded;
    struct stg_strings keys, ids;
};

static bool by_crc32c(const struct stg_up_job *job, const struct stg_up_parts *parts)
{
    return !parts->origin && job->store->settings->upload_checksum == STG_UPLOAD_CRC32C;
}

static bool is_gone(const struct stg_up_call *call)
{
    return stg_up_call_failed_with(call, "NoSuchUpload") ||
           stg_up_call_failed_with(call, "NoSuchKey") ||
           stg_up_call_failed_with(call, "NoSuchBucket");
}

static void file_part(struct inventory *inventory)
{
    struct stg_up_parts *parts = inventory->parts;
    uint64_t index = inventory->number - 1;
    if (parts && index < parts->count &&
        inventory->size == stg_up_part_length(parts, inventory->source_size, index))
        parts->items[index] = inventory->part;
    inventory->count++;
    inventory->last = STG_MAX(inventory->last, inventory->number);
    inventory->part = (struct stg_up_part){ 0 };
    inventory->number = inventory->size = 0;
}

static void take_part_element(void *context, const char *path, const char *text)
{
    struct inventory *inventory = context;
    if (strcmp(path, "IsTruncated") == 0)
        inventory->truncated = strcmp(text, "true") == 0;
    else if (strcmp(path, "Part/PartNumber") == 0)
        stg_s3_take_number(&text, &inventory->number);
    else if (strcmp(path, "Part/Size") == 0)
        stg_s3_take_number(&text, &inventory->size);
    else if (strcmp(path, "Part/ETag") == 0)
        inventory->part.etag = stg_s3_etag_parse(text);
    else if (strcmp(path, "Part/ChecksumCRC32C") == 0)
        (void)snprintf(inventory->part.checksum, sizeof inventory->part.checksum, "%s", text);
    else if (strcmp(path, "Part") == 0)
        file_part(inventory);
}

/* ENOENT if there is no such upload. */
static int list_parts(struct stg_up_job *job, const char *id, struct inventory *inventory,
                      struct stg_error *err)
{
    for (unsigned page = 0; page < PART_PAGES_MAX; page++) {
        uint64_t after = inventory->last;
        STG_AUTO_FREE char *marker = stg_format("%ju", (uintmax_t)after);
        STG_UP_AUTO_CALL call = { .job = job,
                                  .action = "list the parts of",
                                  .message.method = "GET",
                                  .root = "ListPartsResult",
                                  .element = take_part_element,
                                  .context = inventory };
        stg_s3_message_ask(&call.message, "uploadId", id);
        if (after > 0)
            stg_s3_message_ask(&call.message, "part-number-marker", marker);
        inventory->truncated = false;
        int rc = stg_up_call_run(&call, err);
        if (rc < 0)
            return is_gone(&call) ? -(err->code = ENOENT) : rc;
        if (!inventory->truncated || inventory->last == after)
            break;
    }
    return 0;
}

static int drop_once(struct stg_up_job *job, const char *id, struct stg_error *err)
{
    STG_UP_AUTO_CALL call = { .job = job,
                              .action = "abort the upload of",
                              .message.method = "DELETE" };
    stg_s3_message_ask(&call.message, "uploadId", id);
    int rc = stg_up_call_run(&call, err);
    return is_gone(&call) ? 0 : rc;
}

/* S3 asks for an abort to be repeated until the parts that were in flight are gone too. */
static int drop(struct stg_up_job *job, const char *id, struct stg_error *err)
{
    for (unsigned round = 1;; round++) {
        struct inventory left = { 0 };
        int rc = drop_once(job, id, err);
        if (rc < 0 || round == ABORTS_MAX || list_parts(job, id, &left, err) < 0)
            return rc;
    }
}

static void take_upload_element(void *context, const char *path, const char *text)
{
    struct siblings *siblings = context;
    if (strcmp(path, "EncodingType") == 0)
        siblings->encoded = strcmp(text, "url") == 0;
    else if (strcmp(path, "Upload/Key") == 0)
        stg_strings_add(&siblings->keys, text);
    else if (strcmp(path, "Upload/UploadId") == 0)
        stg_strings_add(&siblings->ids, text);
}

static void clear_siblings(struct siblings *siblings)
{
    stg_strings_clear(&siblings->keys);
    stg_strings_clear(&siblings->ids);
}

static bool is_own_key(const struct siblings *siblings, char *listed)
{
    if (!siblings->encoded)
        return strcmp(listed, siblings->key) == 0;
    for (char *plus = listed; (plus = strchr(plus, '+'));)
        *plus = ' ';
    STG_AUTO_FREE char *key = stg_percent_decode(listed);
    return key && strcmp(key, siblings->key) == 0;
}

/* An upload whose id never reached us has no parts, which tells it from someone else's. The key
 * itself sorts before all else that it is a prefix of, so one page will do. */
static int drop_nameless(struct stg_up_job *job, const char *spared_id, struct stg_error *err)
{
    const char *url = job->upload->url;
    struct siblings siblings STG_AUTO(clear_siblings) = { .key = stg_s3_key(url) };
    STG_AUTO_FREE char *bucket = stg_format("%.*s", (int)(siblings.key - url), url);
    STG_UP_AUTO_CALL call = { .job = job,
                              .action = "list the uploads in",
                              .url = bucket,
                              .message.method = "GET",
                              .root = "ListMultipartUploadsResult",
                              .element = take_upload_element,
                              .context = &siblings };
    stg_s3_message_ask(&call.message, "uploads", "");
    stg_s3_message_ask(&call.message, "prefix", siblings.key);
    stg_s3_message_ask(&call.message, "encoding-type", "url");
    int rc = stg_up_call_run(&call, err);
    for (size_t i = 0; rc == 0 && i < STG_MIN(siblings.keys.count, siblings.ids.count); i++) {
        const char *id = siblings.ids.items[i];
        struct inventory inventory = { 0 };
        if (strcmp(id, spared_id) == 0 || !is_own_key(&siblings, siblings.keys.items[i]))
            continue;
        rc = list_parts(job, id, &inventory, err);
        if (rc == 0 && inventory.count == 0)
            rc = drop(job, id, err);
        rc = rc == -ENOENT ? 0 : rc;
    }
    /* Where we may not look, waiting will not help, and such an upload holds no bytes. */
    return rc == -EHOSTUNREACH || rc == -ECANCELED ? rc : 0;
}

int stg_up_s3_abort(struct stg_up_job *job, struct stg_error *err)
{
    return job->upload_id[0] ? drop(job, job->upload_id, err) : drop_nameless(job, "", err);
}

static void take_id(void *context, const char *path, const char *text)
{
    if (strcmp(path, "UploadId") == 0 && strlen(text) <= STG_UPLOAD_ID_MAX)
        memcpy(context, text, strlen(text) + 1);
}

/* Sets *repeated if the store may have made others as well. */
static int request_id(struct stg_up_job *job, const struct stg_up_parts *parts, char *id,
                      bool *repeated, struct stg_error *err)
{
    STG_UP_AUTO_CALL call = { .job = job,
                              .action = "write",
                              .message.method = "POST",
                              .root = "InitiateMultipartUploadResult",
                              .element = take_id,
                              .context = id };
    stg_s3_message_ask(&call.message, "uploads", "");
    stg_s3_message_tell(&call.message, STG_S3_MARK_HEADER, job->mark.text);
    if (by_crc32c(job, parts))
        stg_s3_message_tell(&call.message, "x-amz-checksum-algorithm", "CRC32C");
    call.message.unrepeated = true;
    int rc = stg_up_call_run(&call, err);
    *repeated = call.attempts > 1;
    if (rc == 0 && !id[0])
        return stg_fail(err, EIO, "check the store's endpoint",
                        "the store gave no usable id for the upload of %s", job->upload->url);
    return rc;
}

static int create(struct stg_up_job *job, const struct stg_up_parts *parts, struct stg_error *err)
{
    char id[STG_UPLOAD_ID_MAX + 1] = "";
    bool repeated = false;
    int rc = job->unfinished ? stg_up_s3_abort(job, err) : 0;
    if (rc == 0)
        rc = stg_up_begin(job, "", err);
    if (rc == 0)
        rc = request_id(job, parts, id, &repeated, err);
    if (rc == 0 && repeated)
        rc = drop_nameless(job, id, err);
    return rc < 0 ? rc : stg_up_begin(job, id, err);
}

static int resume_or_create(struct stg_up_job *job, struct stg_up_parts *parts,
                            struct stg_error *err)
{
    struct inventory inventory = { .parts = parts, .source_size = job->source.size };
    if (!job->unfinished || !job->upload_id[0])
        return create(job, parts, err);
    int rc = list_parts(job, job->upload_id, &inventory, err);
    if (rc == 0 || rc == -EHOSTUNREACH || rc == -ECANCELED)
        return rc;
    memset(parts->items, 0, parts->count * sizeof *parts->items);
    return create(job, parts, err);
}

static void add_escaped(struct stg_gw_buffer *xml, const char *text)
{
    for (; *text; text++)
        if (*text == '&' || *text == '<')
            stg_gw_buffer_add_text(xml, *text == '&' ? "&amp;" : "&lt;");
        else
            stg_gw_buffer_add(xml, text, 1);
}

static void spell_parts(const struct stg_up_job *job, const struct stg_up_parts *parts,
                        struct stg_gw_buffer *xml)
{
    stg_gw_buffer_add_text(xml, "<CompleteMultipartUpload>");
    for (size_t i = 0; i < parts->count; i++) {
        STG_AUTO_FREE char *head = stg_format("<Part><PartNumber>%zu</PartNumber><ETag>\"", i + 1);
        stg_gw_buffer_add_text(xml, head);
        add_escaped(xml, parts->items[i].etag.text);
        stg_gw_buffer_add_text(xml, "\"</ETag>");
        if (by_crc32c(job, parts)) {
            stg_gw_buffer_add_text(xml, "<ChecksumCRC32C>");
            add_escaped(xml, parts->items[i].checksum);
            stg_gw_buffer_add_text(xml, "</ChecksumCRC32C>");
        }
        stg_gw_buffer_add_text(xml, "</Part>");
    }
    stg_gw_buffer_add_text(xml, "</CompleteMultipartUpload>");
}

static int complete(struct stg_up_job *job, const struct stg_up_parts *parts, struct stg_error *err)
{
    struct stg_up_found found;
    int rc = stg_up_check_unchanged(job->upload, err);
    if (rc == 0)
        rc = stg_up_s3_clear_way(job, &found, err);
    if (rc != 0)
        return rc < 0 ? rc : 0;
    STG_GW_AUTO_BUFFER struct stg_gw_buffer xml = { 0 };
    spell_parts(job, parts, &xml);
    STG_UP_AUTO_CALL call = { .job = job,
                              .action = "write",
                              .message.method = "POST",
                              .text = xml.data,
                              .labour_bytes = job->source.size / 16,
                              .root = "CompleteMultipartUploadResult" };
    stg_s3_message_ask(&call.message, "uploadId", job->upload_id);
    rc = stg_up_s3_commit(&call, &found, err);
    if (rc == 0 && !call.error.code)
        job->unfinished = false;
    return rc;
}

int stg_up_s3_multipart(struct stg_up_job *job, uint64_t part_size,
                        const struct stg_up_origin *origin, struct stg_error *err)
{
    size_t count = (job->source.size + part_size - 1) / part_size;
    STG_AUTO_FREE struct stg_up_part *items = stg_alloc(count, sizeof *items);
    struct stg_up_parts parts = { part_size, count, items, origin };
    int rc = resume_or_create(job, &parts, err);
    if (rc == 0)
        rc = stg_up_parts_send(job, &parts, err);
    /* Garage drops a key's uploads when someone else writes to it. */
    struct stg_up_found found;
    struct stg_error other;
    if (rc == -EIO && stg_up_s3_clear_way(job, &found, &other) == -EEXIST)
        return stg_up_fail_conflict(job->upload, err);
    return rc < 0 ? rc : complete(job, &parts, err);
}
