#include "upload/source.h"

#include "shardstage/system.h"
#include "upload/job.h"

#include <endian.h>
#include <errno.h>
#include <openssl/evp.h>
#include <string.h>

/* Holds a part of the default size, which is then fetched once to be both summed and sent. */
#define WINDOW_BYTES (16 * STG_MIB)
#define DIGEST_CHUNK (128 * STG_KIB) /* stays in the CPU's cache */

STG_DEFINE_AUTO(EVP_MD_CTX *, EVP_MD_CTX_free)

struct filling {
    bool ended;
    struct stg_error error;
};

void stg_up_source_clear(struct stg_up_source *source)
{
    stg_fetcher_free(source->fetcher);
    free(source->window);
}

static void on_filled(struct stg_fetch *fetch, const struct stg_error *error)
{
    struct filling *filling = fetch->context;
    filling->ended = true;
    if (error)
        filling->error = *error;
}

static int fill_window(struct stg_up_source *source, uint64_t offset, struct stg_error *err)
{
    int rc = source->fetcher ? 0 : stg_fetcher_new(source->stores, &source->fetcher, err);
    if (rc < 0)
        return rc;
    if (!source->window)
        source->window = malloc(STG_MIN(source->size, WINDOW_BYTES));
    if (!source->window)
        return stg_fail(err, ENOMEM, NULL, "cannot copy %s: %m", source->object->url);
    struct filling filling = { 0 };
    struct stg_fetch fetch = { .object = source->object,
                               .offset = offset,
                               .length = STG_MIN(source->size - offset, WINDOW_BYTES),
                               .buffer = source->window,
                               .done = on_filled,
                               .context = &filling };
    stg_fetcher_start(source->fetcher, &fetch);
    while (!filling.ended) {
        if (stg_up_check_wanted(source->upload, err) < 0)
            stg_fetcher_cancel(source->fetcher, &fetch);
        stg_fetcher_poll(source->fetcher, -1, STG_UP_CHECK_MS);
    }
    source->window_offset = offset;
    source->window_size = filling.error.code ? 0 : fetch.length;
    *err = filling.error;
    return -filling.error.code;
}

static int read_object(struct stg_up_source *source, uint8_t *data, size_t size, uint64_t offset,
                       struct stg_error *err)
{
    while (size > 0) {
        if (offset - source->window_offset >= source->window_size) {
            int rc = fill_window(source, offset, err);
            if (rc < 0)
                return rc;
        }
        size_t skipped = offset - source->window_offset;
        size_t taken = STG_MIN(size, source->window_size - skipped);
        data = mempcpy(data, source->window + skipped, taken);
        offset += taken;
        size -= taken;
    }
    return 0;
}

int stg_up_source_read(struct stg_up_source *source, void *data, size_t size, uint64_t offset,
                       struct stg_error *err)
{
    if (source->text) {
        memcpy(data, source->text + offset, size);
        return 0;
    }
    if (source->object)
        return read_object(source, data, size, offset, err);
    ssize_t got = stg_pread_all(source->fd, data, size, offset);
    if (got < 0)
        return stg_fail(err, (int)-got, "check the drive", "cannot read the file for %s: %m",
                        source->upload->url);
    return (size_t)got < size ? stg_up_fail_changed(source->upload, err) : 0;
}

static struct stg_up_digest spell(const uint8_t *sum, size_t size)
{
    struct stg_up_digest digest;
    EVP_EncodeBlock((unsigned char *)digest.base64, sum, (int)size);
    stg_hex_encode(sum, size, digest.hex);
    return digest;
}

int stg_up_source_digest(struct stg_up_source *source, uint64_t offset, uint64_t length,
                         enum stg_upload_checksum kind, const _Atomic bool *stop,
                         struct stg_up_digest *out, struct stg_error *err)
{
    STG_AUTO(EVP_MD_CTX_freep) EVP_MD_CTX *md5 = kind == STG_UPLOAD_MD5 ? EVP_MD_CTX_new() : NULL;
    if (kind == STG_UPLOAD_MD5 && (!md5 || !EVP_DigestInit_ex(md5, EVP_md5(), NULL)))
        return stg_fail(err, EINVAL, "set the store's upload_checksum to crc32c",
                        "this host's OpenSSL does not offer MD5");
    STG_AUTO_FREE uint8_t *chunk = stg_resize(NULL, STG_MIN(length, DIGEST_CHUNK) + 1, 1);
    uint32_t crc = 0;
    for (uint64_t at = 0; at < length; at += DIGEST_CHUNK) {
        size_t size = STG_MIN(length - at, DIGEST_CHUNK);
        int rc = stop && *stop ? stg_fail(err, ECANCELED, NULL, "the upload has ended")
                               : stg_up_source_read(source, chunk, size, offset + at, err);
        if (rc < 0)
            return rc;
        if (md5)
            EVP_DigestUpdate(md5, chunk, size);
        else
            crc = stg_crc32c(crc, chunk, size);
    }
    uint8_t sum[16];
    crc = htobe32(crc);
    if (md5)
        EVP_DigestFinal_ex(md5, sum, NULL);
    else
        memcpy(sum, &crc, sizeof crc);
    *out = spell(sum, md5 ? sizeof sum : sizeof crc);
    return 0;
}
