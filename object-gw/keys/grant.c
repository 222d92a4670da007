#include "keys/grant.h"

#include "s3/xml.h"
#include "shardstage/api.h"

#include <errno.h>
#include <string.h>
#include <time.h>

#define RENEW_AHEAD_MS (15 * 60 * 1000)
#define RENEW_SPACING_MS 1000
#define RETRY_FIRST_MS 200
#define RETRY_WITHOUT_KEYS_MAX_MS 3000
#define RETRY_WITH_KEYS_MAX_MS 30000
#define DOCUMENT_REMEDY                                                                            \
    "it must give AccessKeyId and SecretAccessKey, and may give a token and an Expiration like "   \
    "2030-01-02T03:04:05Z"

enum field { ACCESS_KEY, SECRET_KEY, TOKEN, EXPIRATION, FIELDS };
static const char *const field_names[FIELDS] = { "AccessKeyId", "SecretAccessKey", "SessionToken",
                                                 "Expiration" };

int64_t stg_s3_time_parse(const char *text)
{
    struct tm parts = { 0 };
    const char *at = strptime(text, "%Y-%m-%d", &parts);
    at = at && *at && strchr("Tt ", *at) ? strptime(at + 1, "%H:%M:%S", &parts) : NULL;
    if (at && *at == '.')
        at += 1 + strspn(at + 1, "0123456789");
    if (at && *at && strcasecmp(at, "Z") != 0 && strcmp(at, "UTC") != 0 &&
        (!(at = strptime(at, "%z", &parts)) || *at))
        return 0;
    int64_t offset_s = parts.tm_gmtoff;
    int64_t seconds = at ? timegm(&parts) - offset_s : 0;
    return STG_MAX(seconds, 0);
}

/* A field that was not given is "". */
static int take_fields(const char *const *fields, const char *origin, struct stg_s3_grant *grant,
                       struct stg_error *err)
{
    for (int field = ACCESS_KEY; field <= SECRET_KEY; field++)
        if (!*fields[field])
            return stg_fail(err, EACCES, DOCUMENT_REMEDY, "%s gave no %s", origin,
                            field_names[field]);
    grant->expires_s = stg_s3_time_parse(fields[EXPIRATION]);
    if (*fields[EXPIRATION] && grant->expires_s == 0)
        return stg_fail(err, EACCES, DOCUMENT_REMEDY, "%s gave an Expiration that is not a time",
                        origin);
    return stg_s3_keys_take(fields[ACCESS_KEY], fields[SECRET_KEY], fields[TOKEN], origin,
                            &grant->keys, err);
}

int stg_s3_grant_from_json(const char *text, size_t size, bool versioned, const char *origin,
                           struct stg_s3_grant *grant, struct stg_error *err)
{
    STG_AUTO_JSON json_t *document = json_loadb(text, size, 0, NULL);
    if (!json_is_object(document))
        return stg_fail(err, EACCES, DOCUMENT_REMEDY, "%s did not give a JSON object", origin);
    if (versioned && stg_json_int(document, "Version") != 1)
        return stg_fail(err, EACCES, "have it print \"Version\": 1",
                        "%s gave keys in a version that is not 1", origin);
    const char *fields[FIELDS];
    for (int field = 0; field < FIELDS; field++)
        fields[field] = stg_json_string(document, field_names[field]);
    if (!*fields[TOKEN])
        fields[TOKEN] = stg_json_string(document, "Token");
    if (json_is_number(json_object_get(document, "Expiration")))
        fields[EXPIRATION] = "a number";
    return take_fields(fields, origin, grant, err);
}

static void take_element(void *context, const char *path, const char *text)
{
    char **fields = context;
    const char *name = strstr(path, "/Credentials/");
    for (int field = 0; name && field < FIELDS; field++)
        if (!fields[field] && strcmp(name + strlen("/Credentials/"), field_names[field]) == 0)
            fields[field] = stg_copy(text);
}

int stg_s3_grant_from_sts(const char *text, size_t size, const char *origin,
                          struct stg_s3_grant *grant, struct stg_error *err)
{
    char *found[FIELDS] = { 0 };
    const char *fields[FIELDS];
    struct stg_s3_xml xml = { .element = take_element, .context = found };
    bool whole = stg_s3_xml_parse(&xml, text, size);
    for (int field = 0; field < FIELDS; field++)
        fields[field] = whole && found[field] ? found[field] : "";
    int rc = take_fields(fields, origin, grant, err);
    for (int field = 0; field < FIELDS; field++)
        stg_s3_free_secret(found[field]);
    if (rc < 0)
        stg_error_advise(err, "check the store's sts_endpoint, or AWS_ENDPOINT_URL_STS");
    return rc;
}

/* A provider may hand out the same keys until shortly before they expire, hence the halving. */
int64_t stg_s3_renewal_delay_ms(int64_t left_ms)
{
    int64_t delay_ms = STG_MAX(left_ms - RENEW_AHEAD_MS, left_ms / 2);
    return STG_MAX(delay_ms, RENEW_SPACING_MS);
}

int64_t stg_s3_renewal_retry_ms(int64_t left_ms, unsigned failures)
{
    int64_t ceiling_ms = STG_MIN(left_ms / 2, RETRY_WITH_KEYS_MAX_MS);
    ceiling_ms = STG_MAX(ceiling_ms, RETRY_WITHOUT_KEYS_MAX_MS);
    int64_t delay_ms = (int64_t)RETRY_FIRST_MS << STG_MIN(failures - 1, 16U);
    return STG_MIN(delay_ms, ceiling_ms);
}
