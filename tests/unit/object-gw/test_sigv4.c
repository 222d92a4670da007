/* The signer. SHARDSTAGE_TEST_SIGV4 may name a folder of the v4 cases of awslabs/aws-c-auth, which
 * are then checked too. */
#include "../lib/check.h"

#include "s3/sigv4.h"

#include <glob.h>
#include <jansson.h>

#define VECTORS_DEFAULT "../shared/data/sigv4"
#define PAIRS_MAX 16

/* The two signatures below were made by the separate signer in tests/support/s3.py. */
static char *authorise(const char *path, const struct stg_sigv4_pair *query, size_t query_count,
                       size_t header_count)
{
    const struct stg_sigv4_signer signer = { "key", "secret/+", "us-east-1", "s3",
                                             stg_sigv4_time(1767225600) };
    const struct stg_sigv4_pair headers[] = {
        { "X-Amz-Date", signer.time.text },
        { "Host", " store.test:9000 " },
        { "x-amz-content-sha256", "UNSIGNED-PAYLOAD" },
        { "x-amz-copy-source-if-match", "e" },
        { "x-amz-copy-source", "s" },
    };
    const struct stg_sigv4_request request = {
        "GET", path, query, query_count, headers, header_count, "UNSIGNED-PAYLOAD"
    };
    return stg_sigv4_authorization(&signer, &request);
}

TEST(a_key_is_encoded_once_and_never_normalised)
{
    assert_made(stg_sigv4_path("/b/a b+%20é//../x"), "/b/a%20b%2B%2520%C3%A9//../x");
    assert_made(authorise("/b/a b+%20é//../x", NULL, 0, 3),
                "AWS4-HMAC-SHA256 Credential=key/20260101/us-east-1/s3/aws4_request, "
                "SignedHeaders=host;x-amz-content-sha256;x-amz-date, "
                "Signature=e895ce7fa0b9127e5f7163f747975fbe99a0b15b1e392b046c84972168324b20");
}

TEST(parameters_and_headers_are_sorted_by_name_alone)
{
    const struct stg_sigv4_pair query[] = { { "uploads", "" },
                                            { "prefix", "" },
                                            { "continuation-token", "a+b/c=" },
                                            { "list-type", "2" } };
    STG_AUTO_FREE char *header = authorise("/b", query, STG_COUNT(query), 5);
    assert_contains(header, "06fe3f592f6d551fe31e0300a48072874ba284015247a9593100dfa4f6736fbf");
    const struct stg_sigv4_pair twins[] = { { "a-b", "1" }, { "a", "2" }, { "a", "1" } };
    assert_made(stg_sigv4_query(twins, STG_COUNT(twins)), "a=1&a=2&a-b=1");
}

TEST(the_digest_of_no_payload_is_right)
{
    assert_string_equal(stg_sigv4_sha256("", 0).text, STG_SIGV4_EMPTY_SHA256);
}

static char *read_part(const char *folder, const char *name)
{
    STG_AUTO_FREE char *path = stg_format("%s%s", folder, name);
    struct stg_error err;
    char *text = NULL;
    assert_ok(stg_read_file(path, STG_MIB, &text, NULL, &err));
    return text;
}

static void assert_part(const char *folder, const char *name, const char *made)
{
    STG_AUTO_FREE char *expected = read_part(folder, name);
    if (strcmp(stg_trim(expected), made) != 0)
        stop_test("%s%s is not\n%s", folder, name, made);
}

static const char *decode_in_place(char *text)
{
    STG_AUTO_FREE char *decoded = stg_percent_decode(text);
    return decoded ? memcpy(text, decoded, strlen(decoded) + 1) : text;
}

static size_t take_query(char *text, struct stg_sigv4_pair *out)
{
    size_t count = 0;
    while (text && count < PAIRS_MAX) {
        char *value = strsep(&text, "&"), *name = strsep(&value, "=");
        out[count++] =
            (struct stg_sigv4_pair){ decode_in_place(name), value ? decode_in_place(value) : "" };
    }
    return count;
}

/* Leaves *text at the body. */
static size_t take_headers(char **text, struct stg_sigv4_pair *out)
{
    size_t count = 0;
    for (char *fold; (fold = strstr(*text, "\n "));)
        *fold = ' ';
    for (char *value; (value = strsep(text, "\n")) && *value && count < PAIRS_MAX; count++) {
        out[count].name = strsep(&value, ":");
        out[count].value = value;
    }
    return count;
}

static const char *field(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name));
}

static void check_vector(const char *folder)
{
    STG_AUTO_FREE char *settings = read_part(folder, "context.json");
    STG_AUTO_FREE char *text = read_part(folder, "request.txt");
    json_auto_t *context = json_loads(settings, 0, NULL);
    const json_t *keys = json_object_get(context, "credentials");
    struct tm when = { 0 };
    assert_non_null(strptime(field(context, "timestamp"), "%Y-%m-%dT%H:%M:%SZ", &when));
    const struct stg_sigv4_signer signer = { field(keys, "access_key_id"),
                                             field(keys, "secret_access_key"),
                                             field(context, "region"), field(context, "service"),
                                             stg_sigv4_time(timegm(&when)) };

    struct stg_sigv4_pair query[PAIRS_MAX], headers[PAIRS_MAX + 3];
    struct stg_sigv4_request request = { .query = query, .headers = headers };
    char *rest = text, *target = strsep(&rest, "\n");
    request.method = strsep(&target, " ");
    *strrchr(target, ' ') = '\0';
    request.path = strsep(&target, "?");
    request.query_count = take_query(target, query);
    size_t count = take_headers(&rest, headers);
    struct stg_sigv4_digest payload = stg_sigv4_sha256(rest ? rest : "", rest ? strlen(rest) : 0);
    headers[count++] = (struct stg_sigv4_pair){ "x-amz-date", signer.time.text };
    if (json_is_true(json_object_get(context, "sign_body")))
        headers[count++] = (struct stg_sigv4_pair){ "x-amz-content-sha256", payload.text };
    if (field(keys, "token"))
        headers[count++] = (struct stg_sigv4_pair){ "x-amz-security-token", field(keys, "token") };
    request.header_count = count;
    request.payload_sha256 = payload.text;

    STG_AUTO_FREE char *canonical = stg_sigv4_canonical_request(&request);
    STG_AUTO_FREE char *to_sign = stg_sigv4_string_to_sign(&signer, canonical);
    STG_AUTO_FREE char *header = stg_sigv4_authorization(&signer, &request);
    STG_AUTO_FREE char *signed_request = read_part(folder, "header-signed-request.txt");
    assert_part(folder, "header-canonical-request.txt", canonical);
    assert_part(folder, "header-string-to-sign.txt", to_sign);
    assert_part(folder, "header-signature.txt", stg_sigv4_signature(&signer, to_sign).text);
    assert_contains(signed_request, header);
}

static void the_signer_reproduces_the_published_vectors(void **state)
{
    STG_AUTO_FREE char *pattern = stg_format("%s/*/", (const char *)*state);
    STG_AUTO(globfree) glob_t cases = { 0 };
    assert_int_equal(glob(pattern, 0, NULL, &cases), 0);
    for (size_t i = 0; i < cases.gl_pathc; i++)
        check_vector(cases.gl_pathv[i]);
    print_message("%zu published cases\n", cases.gl_pathc);
}

int main(void)
{
    const char *named = getenv("SHARDSTAGE_TEST_SIGV4");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_key_is_encoded_once_and_never_normalised),
        cmocka_unit_test(parameters_and_headers_are_sorted_by_name_alone),
        cmocka_unit_test(the_digest_of_no_payload_is_right),
    };
    const struct CMUnitTest published[] = {
        cmocka_unit_test_prestate(the_signer_reproduces_the_published_vectors,
                                  (void *)(named ? named : VECTORS_DEFAULT)),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    if (named || access(VECTORS_DEFAULT, F_OK) == 0)
        failed += cmocka_run_group_tests(published, NULL, NULL);
    return failed;
}
