#include "s3/transport.h"

#include "shardstage/scope.h"

/* libcurl parses its bundle of authorities anew for each connection if it also has a folder. */
static void set_trust(CURL *easy, const char *ca_file)
{
    char *bundle = NULL;
#if CURL_AT_LEAST_VERSION(7, 84, 0)
    curl_easy_getinfo(easy, CURLINFO_CAINFO, &bundle);
#endif
    if (ca_file) {
        curl_easy_setopt(easy, CURLOPT_CAINFO, ca_file);
        curl_easy_setopt(easy, CURLOPT_PROXY_CAINFO, ca_file);
    }
    if (ca_file || bundle)
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
}

void stg_s3_transport_apply(const struct stg_s3_transport *transport, CURL *easy)
{
    /* Both are always set, or libcurl would read the process's own environment. */
    curl_easy_setopt(easy, CURLOPT_PROXY, transport->proxy);
    curl_easy_setopt(easy, CURLOPT_NOPROXY, transport->no_proxy);
    curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    /* Parallel ranges need a TCP connection each, which HTTP/2 would deny them. */
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_DNS_SHUFFLE_ADDRESSES, 1L);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "shardstage");
    set_trust(easy, transport->ca_file);
}

void stg_s3_transport_clear(struct stg_s3_transport *transport)
{
    free(transport->ca_file);
    free(transport->proxy);
    free(transport->no_proxy);
    *transport = (struct stg_s3_transport){ 0 };
}

void stg_s3_add_header(struct curl_slist **lines, const char *name, const char *value)
{
    STG_AUTO_FREE char *line = stg_format("%s: %s", name, value);
    *lines = curl_slist_append(*lines, line);
    if (!*lines)
        abort(); /* as stg_alloc does */
}
