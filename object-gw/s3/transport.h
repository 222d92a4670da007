/* transport.h - how every HTTP request leaves this host: its proxy, its trust and its limits. */
#pragma once

#include <curl/curl.h>

struct stg_s3_transport {
    char *ca_file;  /* NULL trusts the system's authorities */
    char *proxy;    /* empty for none */
    char *no_proxy; /* hosts that are reached directly */
};

void stg_s3_transport_apply(const struct stg_s3_transport *transport, CURL *easy);
void stg_s3_transport_clear(struct stg_s3_transport *transport);

void stg_s3_add_header(struct curl_slist **lines, const char *name, const char *value);
