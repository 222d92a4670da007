/* What a store or a provider of keys sends: headers, then after an empty line a body. */
#include "../fuzz.h"

#include "keys/grant.h"
#include "s3/fault.h"
#include "s3/page.h"

static void parse_reply(const char *head, const char *body, size_t size)
{
    struct stg_s3_reply reply = { 0 };
    for (const char *next; head < body; head = next) {
        next = (const char *)memchr(head, '\n', (size_t)(body - head)) + 1;
        stg_s3_reply_take_line(&reply, head, (size_t)(next - head));
    }
    stg_s3_reply_take_error(&reply, body, size);
    /* These two go into the headers of later requests. */
    assert_null(strpbrk(reply.etag.text, "\r\n\" "));
    assert_null(strpbrk(reply.region.text, "\r\n/@ "));
    assert_true(!reply.has_range || (reply.first <= reply.last && reply.last < reply.total));
    stg_s3_checksum_usable(&reply.checksum, reply.etag.text);

    const struct stg_s3_circumstances where = { "read", "s3://b/k", "default", "http://s3",
                                                "a file" };
    struct stg_error err;
    int rc = stg_s3_fault_explain(stg_s3_fault_of(&reply), &reply, &where, &err);
    assert_false(fuzz_accepted(rc, &err));
}

static void parse_page(const char *body, size_t size)
{
    struct stg_s3_page page = { 0 };
    if (stg_s3_page_parse(body, size, &page) == STG_S3_PAGE_GOOD)
        for (size_t i = 0; i < page.count; i++)
            assert_non_null(page.items[i].key);
    stg_s3_page_clear(&page);
}

static void parse_grant(const char *body, size_t size)
{
    struct stg_s3_grant grant = { 0 };
    struct stg_error err;
    if (fuzz_accepted(stg_s3_grant_from_json(body, size, false, "it", &grant, &err), &err) ||
        fuzz_accepted(stg_s3_grant_from_sts(body, size, "it", &grant, &err), &err))
        assert_null(strpbrk(grant.keys.access_key, "\r\n"));
    stg_s3_keys_clear(&grant.keys);
}

void fuzz_one(char *text, size_t size)
{
    STG_AUTO_FREE char *whole = fuzz_exact_copy(text, size);
    const char *gap = memmem(whole, size, "\r\n\r\n", 4);
    const char *body = gap ? gap + 4 : whole;
    size -= (size_t)(body - whole);
    parse_reply(whole, body, size);
    parse_page(body, size);
    parse_grant(body, size);
}

void fuzz_seeds(void)
{
    fuzz_seed_text("HTTP/1.1 206 Partial Content\r\nETag: W/'9b2c-2'\r\nContent-Length: 10\r\n"
                   "Content-Range: bytes 0-9/100\r\nx-amz-checksum-crc32c: yZRlqg==\r\n"
                   "x-amz-checksum-type: FULL_OBJECT\r\nx-amz-meta-shardstage: a.b\r\n"
                   "Last-Modified: Sun, 01 Mar 2026 10:00:00 GMT\r\n\r\n");
    fuzz_seed_text("HTTP/1.1 301 Moved\r\nx-amz-bucket-region: eu-west-1\r\n\r\n<Error><Code>"
                   "PermanentRedirect</Code><Message>go</Message><Region>x</Region></Error>");
    fuzz_seed_text("<ListBucketResult><IsTruncated>true</IsTruncated><NextContinuationToken>t"
                   "</NextContinuationToken><Contents><Key>a+b%00%2F.tar</Key><Size>10</Size>"
                   "<ETag>'e'</ETag><LastModified>2026-03-01T10:00:00.123Z</LastModified>"
                   "</Contents><EncodingType>url</EncodingType></ListBucketResult>");
    fuzz_seed_text("<R><Result><Credentials><AccessKeyId>a</AccessKeyId><SecretAccessKey>s"
                   "</SecretAccessKey><SessionToken>t</SessionToken><Expiration>"
                   "2030-01-02T03:04:05Z</Expiration></Credentials></Result></R>");
    fuzz_seed_text("{'Version':1,'AccessKeyId':'a','SecretAccessKey':'s','Token':'t',"
                   "'Expiration':'2030-01-02T03:04:05.5+01:00'}");
}
