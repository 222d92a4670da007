#include "gateway/http/address.h"

#include "shardstage/net.h"
#include "shardstage/system.h"
#include "shardstage/text.h"

#include <string.h>

static int listen_as_before(const char *host, const char *record)
{
    STG_AUTO_FREE char *text = NULL;
    size_t size;
    int64_t port;
    struct stg_error ignored;
    if (stg_read_file(record, 16, &text, &size, &ignored) < 0 ||
        stg_number_parse(stg_trim(text), 1, UINT16_MAX, &port, &ignored) < 0)
        return -1;
    STG_AUTO_FREE char *address = stg_address_join(host, (int)port);
    return stg_listen(address, &ignored);
}

int stg_gw_listen(const struct stg_config *config, struct stg_error *err)
{
    char host[256];
    int port = 0;
    if (stg_address_split(config->gateway.listen, host, &port, err) < 0)
        return -err->code;
    STG_AUTO_FREE char *record = stg_format("%s/port", config->gateway.state_dir);
    STG_AUTO_CLOSE int fd = port == 0 ? listen_as_before(host, record) : -1;
    if (fd >= 0)
        return stg_take_fd(&fd);
    fd = stg_listen(config->gateway.listen, err);
    if (fd < 0)
        return stg_error_advise(err, "check gateway.listen");
    STG_AUTO_FREE char *text = stg_format("%d\n", stg_socket_port(fd));
    if (port == 0 && stg_write_file(record, text, strlen(text), 0600, err) < 0)
        return -err->code;
    return stg_take_fd(&fd);
}

char *stg_gw_endpoint(const struct stg_config *config, int listen_fd)
{
    if (config->gateway.endpoint)
        return stg_copy(config->gateway.endpoint);
    char host[256] = "";
    int port = 0;
    struct stg_error ignored; /* it has just been listened on */
    stg_address_split(config->gateway.listen, host, &port, &ignored);
    bool everywhere = stg_socket_host(listen_fd).anywhere;
    STG_AUTO_FREE char *address =
        stg_address_join(everywhere ? config->name : host, stg_socket_port(listen_fd));
    return stg_format("%s://%s", config->gateway.tls_cert_file ? "https" : "http", address);
}
