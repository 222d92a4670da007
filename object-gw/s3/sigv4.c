#include "s3/sigv4.h"

#include "io/buffer.h"
#include "shardstage/scope.h"
#include "shardstage/text.h"

#include <ctype.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <string.h>

#define ALGORITHM "AWS4-HMAC-SHA256"

/* A query parameter or header in canonical form. */
struct field {
    char *name;
    char *value;
    size_t order; /* breaks ties: a repeated header keeps the order of its values */
};

struct stg_sigv4_time stg_sigv4_time(time_t seconds)
{
    struct stg_sigv4_time out = { "" };
    struct tm parts;
    if (gmtime_r(&seconds, &parts))
        (void)strftime(out.text, sizeof out.text, "%Y%m%dT%H%M%SZ", &parts);
    return out;
}

struct stg_sigv4_digest stg_sigv4_sha256(const void *data, size_t size)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    struct stg_sigv4_digest out;
    SHA256(data, size, digest);
    stg_hex_encode(digest, sizeof digest, out.text);
    return out;
}

static int compare_fields(const void *left, const void *right)
{
    const struct field *a = left, *b = right;
    int by_name = strcmp(a->name, b->name);
    if (by_name != 0)
        return by_name;
    if (a->order != b->order)
        return a->order < b->order ? -1 : 1;
    return strcmp(a->value, b->value);
}

static void free_fields(struct field *fields, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(fields[i].name);
        free(fields[i].value);
    }
    free(fields);
}

size_t stg_sigv4_keep_given(const struct stg_sigv4_pair *pairs, size_t count,
                            struct stg_sigv4_pair *out)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (pairs[i].value)
            out[kept++] = pairs[i];
    return kept;
}

char *stg_sigv4_path(const char *path)
{
    return stg_percent_encode(path, "/");
}

char *stg_sigv4_query(const struct stg_sigv4_pair *query, size_t count)
{
    struct field *fields = stg_alloc(count + 1, sizeof *fields);
    for (size_t i = 0; i < count; i++) {
        fields[i].name = stg_percent_encode(query[i].name, "");
        fields[i].value = stg_percent_encode(query[i].value, "");
    }
    qsort(fields, count, sizeof *fields, compare_fields);
    struct stg_gw_buffer out = { 0 };
    stg_gw_buffer_cut(&out, 0);
    for (size_t i = 0; i < count; i++) {
        stg_gw_buffer_add_text(&out, i > 0 ? "&" : "");
        stg_gw_buffer_add_text(&out, fields[i].name);
        stg_gw_buffer_add_text(&out, "=");
        stg_gw_buffer_add_text(&out, fields[i].value);
    }
    free_fields(fields, count);
    return out.data;
}

static char *lower_case(const char *text)
{
    char *out = stg_copy(text);
    for (char *at = out; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return out;
}

/* Trims the ends and turns each run of white space into one space. */
static char *squeeze(const char *text)
{
    char *out = stg_copy(text);
    size_t size = 0;
    for (const char *at = text; *at; at++) {
        if (!isspace((unsigned char)*at))
            out[size++] = *at;
        else if (size > 0 && at[1] && !isspace((unsigned char)at[1]))
            out[size++] = ' ';
    }
    out[size] = '\0';
    return out;
}

static void canonical_headers(const struct stg_sigv4_request *request, struct stg_gw_buffer *lines,
                              struct stg_gw_buffer *names)
{
    size_t count = request->header_count;
    struct field *fields = stg_alloc(count + 1, sizeof *fields);
    for (size_t i = 0; i < count; i++)
        fields[i] = (struct field){ lower_case(request->headers[i].name),
                                    squeeze(request->headers[i].value), i };
    qsort(fields, count, sizeof *fields, compare_fields);
    stg_gw_buffer_cut(lines, 0);
    stg_gw_buffer_cut(names, 0);
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || strcmp(fields[i].name, fields[i - 1].name) != 0) {
            stg_gw_buffer_add_text(names, i > 0 ? ";" : "");
            stg_gw_buffer_add_text(names, fields[i].name);
            stg_gw_buffer_add_text(lines, fields[i].name);
            stg_gw_buffer_add_text(lines, ":");
        }
        bool repeats = i + 1 < count && strcmp(fields[i].name, fields[i + 1].name) == 0;
        stg_gw_buffer_add_text(lines, fields[i].value);
        stg_gw_buffer_add_text(lines, repeats ? "," : "\n");
    }
    free_fields(fields, count);
}

static char *canonical_request(const struct stg_sigv4_request *request, struct stg_gw_buffer *names)
{
    STG_GW_AUTO_BUFFER struct stg_gw_buffer lines = { 0 };
    STG_AUTO_FREE char *path = stg_sigv4_path(request->path);
    STG_AUTO_FREE char *query = stg_sigv4_query(request->query, request->query_count);
    canonical_headers(request, &lines, names);
    return stg_format("%s\n%s\n%s\n%s\n%s\n%s", request->method, path, query, lines.data,
                      names->data, request->payload_sha256);
}

char *stg_sigv4_canonical_request(const struct stg_sigv4_request *request)
{
    STG_GW_AUTO_BUFFER struct stg_gw_buffer names = { 0 };
    return canonical_request(request, &names);
}

static char *credential_scope(const struct stg_sigv4_signer *signer)
{
    return stg_format("%.8s/%s/%s/aws4_request", signer->time.text, signer->region,
                      signer->service);
}

char *stg_sigv4_string_to_sign(const struct stg_sigv4_signer *signer, const char *canonical)
{
    STG_AUTO_FREE char *scope = credential_scope(signer);
    return stg_format(ALGORITHM "\n%s\n%s\n%s", signer->time.text, scope,
                      stg_sigv4_sha256(canonical, strlen(canonical)).text);
}

struct stg_sigv4_digest stg_sigv4_signature(const struct stg_sigv4_signer *signer,
                                            const char *string_to_sign)
{
    STG_AUTO_FREE char *secret = stg_format("AWS4%s", signer->secret_key);
    const char *const steps[] = { signer->region, signer->service, "aws4_request", string_to_sign };
    uint8_t key[SHA256_DIGEST_LENGTH], next[SHA256_DIGEST_LENGTH];
    HMAC(EVP_sha256(), secret, (int)strlen(secret), (const uint8_t *)signer->time.text, 8, key,
         NULL);
    OPENSSL_cleanse(secret, strlen(secret));
    for (size_t i = 0; i < STG_COUNT(steps); i++) {
        HMAC(EVP_sha256(), key, sizeof key, (const uint8_t *)steps[i], strlen(steps[i]), next,
             NULL);
        memcpy(key, next, sizeof key);
    }
    struct stg_sigv4_digest out;
    stg_hex_encode(key, sizeof key, out.text);
    return out;
}

char *stg_sigv4_authorization(const struct stg_sigv4_signer *signer,
                              const struct stg_sigv4_request *request)
{
    STG_GW_AUTO_BUFFER struct stg_gw_buffer names = { 0 };
    STG_AUTO_FREE char *canonical = canonical_request(request, &names);
    STG_AUTO_FREE char *text = stg_sigv4_string_to_sign(signer, canonical);
    STG_AUTO_FREE char *scope = credential_scope(signer);
    return stg_format(ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=%s",
                      signer->access_key, scope, names.data,
                      stg_sigv4_signature(signer, text).text);
}
