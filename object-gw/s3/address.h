/* address.h - from an endpoint, a region and an s3:// URL to a host and a path. Pure functions. */
#pragma once

#include "shardstage/config.h"

#define STG_S3_REGION_MAX 63

struct stg_s3_region {
    char text[STG_S3_REGION_MAX + 1];
};

/* False, leaving *out alone, for what could not be part of a host name and a signature. */
bool stg_s3_region_parse(const char *text, struct stg_s3_region *out);

/* Zeroed, it stands for AWS, whose host depends on the region. */
struct stg_s3_endpoint {
    bool plain_http;
    char host[280]; /* with the port, unless that is the scheme's own */
    char base[256]; /* a path before the bucket, without a final '/' */
};

int stg_s3_endpoint_parse(const char *text, struct stg_s3_endpoint *out, struct stg_error *err);
struct stg_s3_endpoint stg_s3_endpoint_of_aws(const char *service, const char *region);
char *stg_s3_endpoint_url(const struct stg_s3_endpoint *endpoint); /* for the caller to free */
bool stg_s3_endpoint_is_aws(const struct stg_s3_endpoint *endpoint);
/* Whether host, which may have a port, is a name below domain. */
bool stg_s3_host_is_within(const char *host, const char *domain);

struct stg_s3_address {
    char *origin; /* "https://host", for messages */
    char *host;
    char *path; /* raw */
};

/* Where url is: "s3://bucket/key", or "s3://bucket/" for the bucket itself. */
struct stg_s3_address stg_s3_address(const struct stg_s3_endpoint *endpoint,
                                     enum stg_addressing addressing, const char *region,
                                     const char *url);
void stg_s3_address_clear(struct stg_s3_address *address);

/* The length of the bucket's name in an s3:// URL, or 0 if it is no possible name. */
size_t stg_s3_bucket_size(const char *url);
const char *stg_s3_key(const char *url); /* points into url */
