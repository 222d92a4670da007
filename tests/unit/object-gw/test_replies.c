/* What a store sends, what that means, and whether to ask again. */
#include "../lib/check.h"

#include "s3/page.h"
#include "s3/retry.h"

#define AUTO_PAGE STG_AUTO(stg_s3_page_clear) struct stg_s3_page

static const char listing[] =
    "\n <?xml version=\"1.0\" encoding=\"UTF-8\"?>"
    "<ListBucketResult xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">"
    "<IsTruncated>true</IsTruncated><NextContinuationToken>a+b%2F=</NextContinuationToken>"
    "<Contents><Key>a+b%2Bc%2F%03&amp;50%</Key><LastModified>2026-01-01T00:00:00.123Z"
    "</LastModified><ETag>&#34;e-2&quot;</ETag><Size>5000000000</Size>"
    "<Owner><Key>other</Key></Owner></Contents>"
    "<CommonPrefixes><Prefix>d/</Prefix></CommonPrefixes>"
    "<EncodingType>url</EncodingType></ListBucketResult>";

static enum stg_s3_page_verdict parse(const char *text, struct stg_s3_page *page)
{
    return stg_s3_page_parse(text, strlen(text), page);
}

TEST(a_page_has_its_keys_decoded_and_its_token_left_alone)
{
    AUTO_PAGE page = { 0 };
    assert_int_equal(parse(listing, &page), STG_S3_PAGE_GOOD);
    assert_true(page.truncated && !page.by_marker);
    assert_string_equal(page.next, "a+b%2F=");
    assert_int_equal(page.count, 1);
    assert_string_equal(page.items[0].key, "a b+c/\x03&50%");
    assert_string_equal(stg_s3_etag_parse(page.items[0].etag).text, "e-2");
    assert_int_equal(page.items[0].size, 5000000000);
    assert_int_equal(page.items[0].mtime_ns, INT64_C(1767225600) * 1000000000);
}

TEST(keys_are_decoded_only_if_the_store_encoded_them)
{
    AUTO_PAGE page = { 0 };
    assert_int_equal(parse("<s:ListBucketResult><s:IsTruncated>false</s:IsTruncated><s:Contents>"
                           "<s:Key> a+%20 </s:Key><s:Size>0</s:Size></s:Contents>"
                           "</s:ListBucketResult>",
                           &page),
                     STG_S3_PAGE_GOOD);
    assert_string_equal(page.items[0].key, " a+%20 ");
}

TEST(no_part_of_a_page_passes_for_the_whole)
{
    for (size_t size = 0; size < strlen(listing); size++) {
        AUTO_PAGE page = { 0 };
        assert_int_equal(stg_s3_page_parse(listing, size, &page), STG_S3_PAGE_BROKEN);
    }
}

TEST(a_page_that_would_thin_the_dataset_is_refused)
{
    static const char *const bodies[] = {
        "",
        "<IsTruncated>maybe</IsTruncated>",
        "<IsTruncated>false</IsTruncated><Contents><Size>1</Size></Contents>",
        "<IsTruncated>false</IsTruncated><Contents><Key>k</Key></Contents>",
        "<IsTruncated>false</IsTruncated><Contents><Key>k</Key><Size>-1</Size></Contents>",
    };
    EACH (it, bodies) {
        STG_AUTO_FREE char *text = stg_format("<ListBucketResult>%s</ListBucketResult>", *it);
        AUTO_PAGE page = { 0 };
        assert_int_equal(parse(text, &page), STG_S3_PAGE_BROKEN);
    }
}

TEST(other_documents_and_entities_are_not_listings)
{
    static const char *const bodies[] = {
        "<html><body>hello</body></html>",
        "{\"ok\": true}",
        ("<!DOCTYPE r [<!ENTITY e \"false\">]>"
         "<ListBucketResult><IsTruncated>&e;</IsTruncated></ListBucketResult>"),
    };
    EACH (it, bodies) {
        AUTO_PAGE page = { 0 };
        assert_int_equal(parse(*it, &page), STG_S3_PAGE_FOREIGN);
    }
}

TEST(a_damaged_page_is_refused_or_has_whole_items)
{
    uint64_t seed = 1;
    unsigned items = 0;
    for (int i = 0; i < 10000; i++) {
        STG_AUTO_FREE char *text = mutate(&seed, listing);
        AUTO_PAGE page = { 0 };
        if (parse(text, &page) != STG_S3_PAGE_GOOD)
            continue;
        for (size_t at = 0; at < page.count; at++, items++)
            assert_true(strlen(page.items[at].key) > 0);
    }
    assert_true(items > 100);
}

static struct stg_s3_reply reply_of(const char *head, const char *body)
{
    struct stg_s3_reply reply = { 0 };
    while (*head) {
        size_t size = strcspn(head, "\n");
        stg_s3_reply_take_line(&reply, head, size);
        head += size + (head[size] != '\0');
    }
    stg_s3_reply_take_error(&reply, body, strlen(body));
    return reply;
}

TEST(headers_are_read_in_any_case_and_only_of_the_last_reply)
{
    struct stg_s3_reply reply = reply_of("HTTP/1.1 100 Continue\r\nContent-Length: 1\r\n"
                                         "HTTP/1.1 206 Partial\r\nEtag:  \"abc\"\r\n"
                                         "content-range: bytes 5-9/10\r\n"
                                         "DATE: Thu, 01 Jan 2026 00:00:00 GMT\r\n",
                                         "");
    assert_int_equal(reply.status, 206);
    assert_string_equal(reply.etag.text, "abc");
    assert_true(!reply.has_length && reply.has_range);
    assert_true(reply.first == 5 && reply.last == 9 && reply.total == 10);
    assert_int_equal(reply.date_s, 1767225600);
}

TEST(a_header_that_makes_no_sense_counts_as_absent)
{
    static const char *const lines[] = {
        "Content-Range: bytes 5-10/10",
        "Content-Range: bytes 6-5/10",
        "Content-Range: bytes 0-1/*",
        "Content-Range: bytes 0-1/99999999999999999999",
        "Content-Range: bytes 0",
        "ETag: \"a\"b\"",
        "ETag: a\rb",
        "x-amz-bucket-region: other.example/",
    };
    EACH (it, lines) {
        struct stg_s3_reply reply = reply_of(*it, "");
        assert_false(reply.has_range || reply.etag.text[0] || reply.region.text[0]);
    }
}

TEST(each_refusal_has_the_code_that_callers_rely_on)
{
    static const struct {
        int status;
        const char *name;
        int code;
    } cases[] = {
        { 503, "SlowDown", EHOSTUNREACH },
        { 400, "RequestTimeout", EHOSTUNREACH },
        { 429, "", EHOSTUNREACH },
        { 500, "NoSuchKey", EHOSTUNREACH },
        { 404, "NoSuchKey", ESTALE },
        { 412, "", ESTALE },
        { 416, "InvalidRange", ESTALE },
        { 404, "NoSuchBucket", ENOENT },
        { 404, "", EINVAL },
        { 301, "PermanentRedirect", EINVAL },
        { 403, "AccessDenied", EACCES },
        { 400, "ExpiredToken", EACCES },
        { 403, "InvalidObjectState", EIO },
        { 501, "NotImplemented", EIO },
    };
    const struct stg_s3_circumstances where = { "read", "s3://b/k", "s", "http://h", NULL };
    EACH (it, cases) {
        STG_AUTO_FREE char *head = stg_format("HTTP/1.1 %d X", it->status);
        STG_AUTO_FREE char *body = stg_format("<Error><Code>%s</Code><Key>\x01</Key>", it->name);
        struct stg_s3_reply reply = reply_of(head, body);
        struct stg_error err;
        assert_fails(stg_s3_fault_explain(stg_s3_fault_of(&reply), &reply, &where, &err), it->code,
                     "cannot read s3://b/k");
        assert_contains(err.cause, it->name);
    }
}

TEST(what_waiting_cannot_mend_is_not_retried)
{
    static const enum stg_s3_fault lasting[] = { STG_S3_UNTRUSTED, STG_S3_BAD_SECRET,
                                                 STG_S3_DENIED,    STG_S3_NO_BUCKET,
                                                 STG_S3_NO_OBJECT, STG_S3_REPLACED };
    const struct stg_s3_history history = { .timeout_ms = 30000 };
    EACH (it, lasting)
        assert_int_equal(stg_s3_retry_delay_ms(*it, &history, 0), STG_S3_GIVE_UP);
}

/* Fails every attempt at once, and returns the history at the end. */
static struct stg_s3_history exhaust(enum stg_s3_fault fault, bool probing, uint64_t *seed)
{
    struct stg_s3_history history = { .timeout_ms = 30000, .probing = probing };
    int64_t delay_ms;
    while ((delay_ms = stg_s3_retry_delay_ms(fault, &history, (uint32_t)draw(seed))) >= 0) {
        assert_in_range(delay_ms, 1, 4000);
        history.idle_ms += delay_ms;
        history.failures++;
    }
    return history;
}

TEST(retries_back_off_and_end_at_the_timeout)
{
    uint64_t seed = 2;
    for (int i = 0; i < 200; i++) {
        struct stg_s3_history end = exhaust(STG_S3_PASSING, i % 2, &seed);
        assert_int_equal(end.idle_ms, 30000);
        assert_in_range(end.failures, 12, 22);
    }
}

TEST(an_endpoint_that_never_answered_is_given_up_early)
{
    uint64_t seed = 3;
    assert_int_equal(exhaust(STG_S3_UNREACHABLE, true, &seed).idle_ms, 1500);
    assert_int_equal(exhaust(STG_S3_UNREACHABLE, false, &seed).idle_ms, 30000);
    assert_int_equal(exhaust(STG_S3_EXPIRED, true, &seed).failures, 0);
    assert_int_equal(exhaust(STG_S3_EXPIRED, false, &seed).idle_ms, 30000);
}

TEST(clients_that_failed_together_do_not_retry_together)
{
    const struct stg_s3_history history = { .timeout_ms = 30000, .failures = UINT_MAX };
    unsigned tenths[10] = { 0 };
    uint64_t seed = 4;
    for (int i = 0; i < 1000; i++) {
        int64_t delay_ms = stg_s3_retry_delay_ms(STG_S3_PASSING, &history, (uint32_t)draw(&seed));
        assert_in_range(delay_ms, 2000, 4000);
        tenths[(delay_ms - 2000) * 10 / 2001]++;
    }
    EACH (it, tenths)
        assert_in_range(*it, 50, 150);
}

TEST(a_silent_store_gets_longer_each_time_but_not_past_the_timeout)
{
    assert_int_equal(stg_s3_stall_ms(&(struct stg_s3_history){ .timeout_ms = 60000 }), 10000);
    struct stg_s3_history history = { .timeout_ms = 60000, .idle_ms = 10000, .stalls = 1 };
    assert_int_equal(stg_s3_stall_ms(&history), 20000);
    history.stalls = UINT_MAX;
    assert_int_equal(stg_s3_stall_ms(&history), 50000);
}

static unsigned spend_all(struct stg_s3_budget *budget, int64_t now_ms)
{
    unsigned retries = 0;
    while (stg_s3_budget_spend(budget, now_ms))
        retries++;
    return retries;
}

TEST(retries_are_earned_by_time_and_by_successes_up_to_a_limit)
{
    struct stg_s3_budget budget = { 0 };
    assert_int_equal(spend_all(&budget, 5000), 64);
    assert_int_equal(spend_all(&budget, 6000), 10);
    stg_s3_budget_earn(&budget);
    assert_int_equal(spend_all(&budget, 6000), 2);
    assert_int_equal(spend_all(&budget, 3600000), 64);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_page_has_its_keys_decoded_and_its_token_left_alone),
        cmocka_unit_test(keys_are_decoded_only_if_the_store_encoded_them),
        cmocka_unit_test(no_part_of_a_page_passes_for_the_whole),
        cmocka_unit_test(a_page_that_would_thin_the_dataset_is_refused),
        cmocka_unit_test(other_documents_and_entities_are_not_listings),
        cmocka_unit_test(a_damaged_page_is_refused_or_has_whole_items),
        cmocka_unit_test(headers_are_read_in_any_case_and_only_of_the_last_reply),
        cmocka_unit_test(a_header_that_makes_no_sense_counts_as_absent),
        cmocka_unit_test(each_refusal_has_the_code_that_callers_rely_on),
        cmocka_unit_test(what_waiting_cannot_mend_is_not_retried),
        cmocka_unit_test(retries_back_off_and_end_at_the_timeout),
        cmocka_unit_test(an_endpoint_that_never_answered_is_given_up_early),
        cmocka_unit_test(clients_that_failed_together_do_not_retry_together),
        cmocka_unit_test(a_silent_store_gets_longer_each_time_but_not_past_the_timeout),
        cmocka_unit_test(retries_are_earned_by_time_and_by_successes_up_to_a_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
