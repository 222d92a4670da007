#include "s3/fault.h"

#include <errno.h>
#include <string.h>

#define CHECK_ENDPOINT "check the store's endpoint, or AWS_ENDPOINT_URL"
#define THEN_UP "; after changing a variable, run `shardstage up` again"
#define REFRESH "run `shardstage refresh` on the dataset to take up what the store holds now"

static const struct {
    const char *code;
    enum stg_s3_fault fault;
} codes[] = {
    { "SlowDown", STG_S3_PASSING },
    { "RequestTimeout", STG_S3_PASSING },
    { "InternalError", STG_S3_PASSING },
    { "ServiceUnavailable", STG_S3_PASSING },
    { "OperationAborted", STG_S3_PASSING },
    { "Throttling", STG_S3_PASSING },
    { "ThrottlingException", STG_S3_PASSING },
    { "IDPCommunicationError", STG_S3_PASSING },
    { "RequestLimitExceeded", STG_S3_PASSING },
    { "AuthorizationHeaderMalformed", STG_S3_WRONG_REGION },
    { "IllegalLocationConstraintException", STG_S3_WRONG_REGION },
    { "InvalidRegion", STG_S3_WRONG_REGION },
    { "PermanentRedirect", STG_S3_WRONG_REGION },
    { "TemporaryRedirect", STG_S3_WRONG_REGION },
    { "RequestTimeTooSkewed", STG_S3_SKEWED },
    { "ExpiredToken", STG_S3_EXPIRED },
    { "TokenRefreshRequired", STG_S3_EXPIRED },
    { "InvalidAccessKeyId", STG_S3_BAD_KEY },
    { "SignatureDoesNotMatch", STG_S3_BAD_SECRET },
    { "InvalidToken", STG_S3_BAD_TOKEN },
    { "InvalidTokenId", STG_S3_BAD_TOKEN },
    { "NoSuchBucket", STG_S3_NO_BUCKET },
    { "InvalidBucketName", STG_S3_BAD_BUCKET },
    { "NoSuchKey", STG_S3_NO_OBJECT },
    { "InvalidObjectState", STG_S3_ARCHIVED },
    { "NotImplemented", STG_S3_REFUSED },
};

static const struct meaning {
    int code;
    bool about_keys;
    const char *cause;
    const char *remedy;
} meanings[] = {
    [STG_S3_PASSING] = { EHOSTUNREACH, false, "the store keeps failing",
                         "check the store and the network, then try again; the store's timeout "
                         "sets how long to keep trying" },
    [STG_S3_UNREACHABLE] = { EHOSTUNREACH, false, "the endpoint cannot be reached",
                             CHECK_ENDPOINT ", any proxy, and that the store is running" THEN_UP },
    [STG_S3_NO_TLS] = { EHOSTUNREACH, false, "the TLS handshake with the endpoint failed",
                        CHECK_ENDPOINT "; a store without TLS needs http://" },
    [STG_S3_UNTRUSTED] = { EINVAL, false, "the endpoint's TLS certificate is not trusted",
                           "set the store's ca_file, or AWS_CA_BUNDLE, to the authority that "
                           "signed it, and use a host name that the certificate lists" },
    [STG_S3_BAD_CA_FILE] = { EINVAL, false, "the file of trusted certificates cannot be loaded",
                             "set the store's ca_file, or AWS_CA_BUNDLE, to a readable PEM file" },
    [STG_S3_PROXY_REFUSED] = { EINVAL, false, "the proxy refuses to pass the request on",
                               "check the store's proxy, or https_proxy and http_proxy with any "
                               "password in them; no_proxy exempts a host" THEN_UP },
    [STG_S3_NOT_S3] = { EINVAL, false, "the endpoint does not answer like an S3 store",
                        CHECK_ENDPOINT ": its port, and whether it needs https://" },
    [STG_S3_WRONG_REGION] = { EINVAL, false, "the bucket is in another region",
                              "set the store's region, or AWS_REGION, and an endpoint that serves "
                              "that region" },
    [STG_S3_SKEWED] = { EACCES, false, "this host's clock is too far from the store's",
                        "set the clock, for example with NTP" },
    [STG_S3_EXPIRED] = { EACCES, true, "the credentials have expired",
                         "write new ones to the credentials file, which needs no restart" THEN_UP },
    [STG_S3_BAD_KEY] = { EACCES, true, "the store does not know the access key",
                         "check AWS_ACCESS_KEY_ID or the profile's credentials, and that they are "
                         "for this endpoint" THEN_UP },
    [STG_S3_BAD_SECRET] = { EACCES, true, "the secret key is wrong",
                            "check AWS_SECRET_ACCESS_KEY or the profile's credentials" THEN_UP },
    [STG_S3_BAD_TOKEN] = { EACCES, true, "the session token is not valid",
                           "renew the credentials, or unset AWS_SESSION_TOKEN" THEN_UP },
    [STG_S3_DENIED] = { EACCES, true, "access is denied",
                        "check the secret key; the credentials need s3:GetObject, and "
                        "s3:ListBucket for a prefix or wildcard; without s3:ListBucket a misspelt "
                        "key is denied too; some buckets need requester_pays = yes" },
    [STG_S3_NO_BUCKET] = { ENOENT, false, "there is no such bucket",
                           "check the bucket's name, and that this is the right endpoint" },
    [STG_S3_BAD_BUCKET] = { EINVAL, false, "that is not a valid name for a bucket",
                            "check the bucket's name" },
    [STG_S3_NO_OBJECT] = { ESTALE, false, "the object was deleted after it was listed", REFRESH },
    [STG_S3_REPLACED] = { ESTALE, false, "the object was replaced or deleted after it was listed",
                          REFRESH },
    [STG_S3_ARCHIVED] = { EIO, false, "the object is archived",
                          "restore it with `aws s3api restore-object`, then try again" },
    [STG_S3_CORRUPT] = { EIO, false, "its bytes keep differing from the store's own checksum",
                         "the store's copy is probably damaged: upload it again; checksums = no "
                         "reads it as it is" },
    [STG_S3_REFUSED] = { EIO, false, "the store refused the request", NULL },
};

static enum stg_s3_fault transport_fault(CURLcode result)
{
    switch (result) {
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
        return STG_S3_UNREACHABLE;
    case CURLE_SSL_CONNECT_ERROR:
        return STG_S3_NO_TLS;
    case CURLE_PEER_FAILED_VERIFICATION:
        return STG_S3_UNTRUSTED;
    case CURLE_SSL_CACERT_BADFILE:
        return STG_S3_BAD_CA_FILE;
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_URL_MALFORMAT:
    case CURLE_WEIRD_SERVER_REPLY:
        return STG_S3_NOT_S3;
    default:
        return STG_S3_PASSING;
    }
}

/* Garage has one code for all that is wrong with a request's keys. */
static enum stg_s3_fault denial(const struct stg_s3_reply *reply)
{
    if (strstr(reply->message, "Forbidden: No such key"))
        return STG_S3_BAD_KEY;
    return strstr(reply->message, "Forbidden: Invalid signature") ? STG_S3_BAD_SECRET
                                                                  : STG_S3_DENIED;
}

enum stg_s3_fault stg_s3_fault_of(const struct stg_s3_reply *reply)
{
    long status = reply->status;
    if (status == 407 || reply->tunnel_status / 100 == 4)
        return STG_S3_PROXY_REFUSED;
    if (reply->result != CURLE_OK)
        return transport_fault(reply->result);
    for (size_t i = 0; i < STG_COUNT(codes); i++)
        if (strcmp(reply->code, codes[i].code) == 0)
            return status >= 500 && codes[i].fault != STG_S3_REFUSED ? STG_S3_PASSING
                                                                     : codes[i].fault;
    if ((status >= 500 && status != 501) || status == 408 || status == 429)
        return STG_S3_PASSING;
    if (status == 412 || status == 416)
        return STG_S3_REPLACED;
    if (status == 401 || status == 403)
        return denial(reply);
    if (status / 100 == 3 && reply->region.text[0])
        return STG_S3_WRONG_REGION;
    /* A bare 404 comes from a proxy or a web server, and says nothing about the object. */
    return reply->code[0] ? STG_S3_REFUSED : STG_S3_NOT_S3;
}

/* The store's own words are kept only where ours say little: they may quote a token. */
static char *evidence(enum stg_s3_fault fault, const struct stg_s3_reply *reply)
{
    if (reply->result != CURLE_OK || reply->detail[0])
        return stg_copy(reply->detail[0] ? reply->detail : curl_easy_strerror(reply->result));
    bool quote = reply->message[0] && (fault == STG_S3_REFUSED || fault == STG_S3_WRONG_REGION);
    return stg_format("HTTP %ld%s%s%s%s", reply->status, reply->code[0] ? " " : "", reply->code,
                      quote ? ": " : "", quote ? reply->message : "");
}

int stg_s3_fault_explain(enum stg_s3_fault fault, const struct stg_s3_reply *reply,
                         const struct stg_s3_circumstances *where, struct stg_error *err)
{
    const struct meaning *meaning = &meanings[fault];
    STG_AUTO_FREE char *seen = evidence(fault, reply);
    STG_AUTO_FREE char *keys = !meaning->about_keys ? stg_copy("")
                               : where->keys_origin
                                   ? stg_format(", credentials from %s", where->keys_origin)
                                   : stg_copy(", anonymous");
    return stg_fail(err, meaning->code, meaning->remedy,
                    "cannot %s %.240s: %s (store '%s' at %s%s: %s)", where->action, where->url,
                    meaning->cause, where->store, where->origin, keys, seen);
}
