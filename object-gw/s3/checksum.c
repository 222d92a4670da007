#include "s3/checksum.h"

#include "shardstage/object.h"
#include "shardstage/scope.h"

#include <isa-l/crc.h>
#include <openssl/evp.h>
#include <string.h>

#define BASE64 "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
#define HEADER_START "x-amz-checksum-"

static uint64_t crc32c(uint64_t crc, const void *data, size_t size)
{
    return stg_crc32c((uint32_t)crc, data, size);
}

static uint64_t crc32(uint64_t crc, const void *data, size_t size)
{
    return crc32_gzip_refl((uint32_t)crc, data, size);
}

static const struct algorithm {
    const char *name;
    size_t size;
    uint64_t (*crc)(uint64_t crc, const void *data, size_t size);
    const EVP_MD *(*digest)(void);
} algorithms[] = {
    [STG_S3_NO_CHECKSUM] = { "", 0, NULL, NULL },
    [STG_S3_CRC32C] = { "CRC32C", 4, crc32c, NULL },
    [STG_S3_CRC32] = { "CRC32", 4, crc32, NULL },
    [STG_S3_CRC64NVME] = { "CRC64NVME", 8, stg_crc64nvme, NULL },
    [STG_S3_SHA1] = { "SHA1", 20, NULL, EVP_sha1 },
    [STG_S3_SHA256] = { "SHA256", 32, NULL, EVP_sha256 },
};

/* A checksum of parts that says so ends in "-N", and is not well formed here. */
static bool offer(struct stg_s3_checksum *checksum, enum stg_s3_algorithm algorithm,
                  const char *value, size_t size)
{
    size_t bytes = algorithms[algorithm].size;
    size_t digits = (4 * bytes + 2) / 3, padded = (bytes + 2) / 3 * 4;
    if (size != padded || strspn(value, BASE64) != digits ||
        strspn(value + digits, "=") != padded - digits ||
        (checksum->algorithm && checksum->algorithm < algorithm))
        return false;
    checksum->algorithm = algorithm;
    *(char *)mempcpy(checksum->value, value, size) = '\0';
    return true;
}

void stg_s3_checksum_take_header(struct stg_s3_checksum *checksum, const char *name,
                                 const char *value)
{
    const char *google = strcasecmp(name, "x-goog-hash") == 0 ? strstr(value, "crc32c=") : NULL;
    if (google) {
        google += strlen("crc32c=");
        if (offer(checksum, STG_S3_CRC32C, google, strcspn(google, ", ")))
            checksum->scope = STG_S3_SCOPE_OBJECT;
    }
    if (strncasecmp(name, HEADER_START, strlen(HEADER_START)) != 0)
        return;
    name += strlen(HEADER_START);
    if (strcasecmp(name, "type") == 0)
        checksum->scope =
            strcasecmp(value, "FULL_OBJECT") == 0 ? STG_S3_SCOPE_OBJECT : STG_S3_SCOPE_PARTS;
    for (size_t i = STG_S3_CRC32C; i < STG_COUNT(algorithms); i++)
        if (strcasecmp(name, algorithms[i].name) == 0)
            offer(checksum, i, value, strlen(value));
}

/* Garage gives a checksum of parts with no sign that it is one, apart from the ETag's "-N". */
bool stg_s3_checksum_usable(const struct stg_s3_checksum *checksum, const char *etag)
{
    return checksum->algorithm && (checksum->scope == STG_S3_SCOPE_OBJECT ||
                                   (checksum->scope == STG_S3_SCOPE_UNKNOWN && !strchr(etag, '-')));
}

const char *stg_s3_checksum_name(const struct stg_s3_checksum *checksum)
{
    return algorithms[checksum->algorithm].name;
}

void stg_s3_sum_start(struct stg_s3_sum *sum, const struct stg_s3_checksum *expected)
{
    const struct algorithm *algorithm = &algorithms[expected->algorithm];
    stg_s3_sum_clear(sum);
    sum->expected = *expected;
    if (algorithm->digest && (!(sum->digest = EVP_MD_CTX_new()) ||
                              !EVP_DigestInit_ex(sum->digest, algorithm->digest(), NULL)))
        stg_s3_sum_clear(sum);
}

void stg_s3_sum_add(struct stg_s3_sum *sum, const void *data, size_t size)
{
    const struct algorithm *algorithm = &algorithms[sum->expected.algorithm];
    if (algorithm->crc)
        sum->crc = algorithm->crc(sum->crc, data, size);
    else if (sum->digest)
        EVP_DigestUpdate(sum->digest, data, size);
}

bool stg_s3_sum_matches(const struct stg_s3_sum *sum)
{
    size_t size = algorithms[sum->expected.algorithm].size;
    uint8_t bytes[EVP_MAX_MD_SIZE] = { 0 }, text[sizeof sum->expected.value] = "";
    if (sum->digest) {
        EVP_MD_CTX *copy = EVP_MD_CTX_new();
        if (!copy || !EVP_MD_CTX_copy_ex(copy, sum->digest))
            abort(); /* as stg_alloc does */
        EVP_DigestFinal_ex(copy, bytes, NULL);
        EVP_MD_CTX_free(copy);
    }
    for (size_t i = 0; !sum->digest && i < size; i++)
        bytes[i] = (uint8_t)(sum->crc >> (8 * (size - 1 - i)));
    EVP_EncodeBlock(text, bytes, (int)size);
    return strcmp((const char *)text, sum->expected.value) == 0;
}

void stg_s3_sum_clear(struct stg_s3_sum *sum)
{
    EVP_MD_CTX_free(sum->digest);
    *sum = (struct stg_s3_sum){ 0 };
}
