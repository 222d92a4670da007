#include "dashboard/dashboard.h"

#include "dashboard/site.h"
#include "http/fields.h"
#include "routes/describe.h"
#include "routes/routes.h"
#include "shardstage/net.h"
#include "shardstage/system.h"
#include "shardstage/text.h"
#include "work/directory.h"

#include <errno.h>
#include <string.h>

#define PORT 7474
#define LINK_MS INT64_C(3600000)
#define LINK_MAX_MS (24 * LINK_MS)

struct stg_dashboard {
    struct stg_service *service;
    struct stg_page_links links;
    struct stg_site *site; /* NULL while the port is closed; the rest describe an open one */
    char *setting;         /* orchestrator.dashboard_listen, or "" */
    char *host;            /* as a link has it */
    int port;
    bool loopback;
};

static void shut(struct stg_dashboard *dashboard)
{
    stg_site_free(STG_TAKE(dashboard->site));
    stg_page_links_clear(&dashboard->links);
    free(STG_TAKE(dashboard->setting));
    free(STG_TAKE(dashboard->host));
}

static char *bracketed(const char *host)
{
    return strchr(host, ':') ? stg_format("[%s]", host) : stg_copy(host);
}

static int listen_at(const char *host, int port, struct stg_error *err)
{
    STG_AUTO_FREE char *name = bracketed(host);
    STG_AUTO_FREE char *address = stg_format("%s:%d", name, port);
    return stg_listen(address, err);
}

/* A socket on all addresses goes by the name that the cluster knows this host by. */
static void describe_socket(struct stg_dashboard *dashboard, int fd, char host[static 256])
{
    const char *known = dashboard->service->config->cluster.orchestrator;
    const struct stg_bound_host bound = stg_socket_host(fd);
    dashboard->loopback = bound.loopback;
    struct stg_error ignored;
    if (bound.anywhere &&
        (!known || stg_address_split(known, host, &dashboard->port, &ignored) < 0))
        stg_host_name(host);
    dashboard->host = bracketed(bound.loopback ? bound.number : host);
    dashboard->port = stg_socket_port(fd);
}

/* By default it is as far open as the control API: on that one's address, or else on loopback. */
static int open_port(struct stg_dashboard *dashboard, struct stg_error *err)
{
    const struct stg_config *config = dashboard->service->config;
    const char *setting = config->orchestrator.dashboard_listen;
    const char *control =
        config->orchestrator.listen ? config->orchestrator.listen : config->cluster.orchestrator;
    const char *address = setting ? setting : control;
    char host[256] = "127.0.0.1";
    int port = PORT;
    if (address && stg_address_split(address, host, &port, err) < 0)
        return -err->code;
    int fd = listen_at(host, setting ? port : PORT, err);
    if (fd == -EADDRINUSE && !setting)
        fd = listen_at(host, 0, err);
    if (fd < 0)
        return stg_error_advise(err, "check orchestrator.dashboard_listen");
    describe_socket(dashboard, fd, host);
    dashboard->setting = stg_copy(setting ? setting : "");
    dashboard->site = stg_site_new(dashboard->service, &dashboard->links, fd);
    stg_log(STG_LOG_INFO, "the dashboard is at %s:%d", dashboard->host, dashboard->port);
    return 0;
}

void stg_dashboard_reload(struct stg_dashboard *dashboard)
{
    const struct stg_orchestrator_config *config = &dashboard->service->config->orchestrator;
    const char *setting = config->dashboard_listen ? config->dashboard_listen : "";
    if (dashboard->site && (!config->dashboard || strcmp(setting, dashboard->setting) != 0))
        shut(dashboard);
    struct stg_error error;
    if (!dashboard->site && config->dashboard && *setting && open_port(dashboard, &error) < 0)
        stg_log(STG_LOG_WARNING, "there is no dashboard: %s; %s", error.cause, error.remedy);
}

struct stg_dashboard *stg_dashboard_new(struct stg_service *service)
{
    struct stg_dashboard *dashboard = stg_alloc(1, sizeof *dashboard);
    dashboard->service = service;
    stg_dashboard_reload(dashboard);
    return dashboard;
}

void stg_dashboard_free(struct stg_dashboard *dashboard)
{
    if (dashboard)
        shut(dashboard);
    free(dashboard);
}

void stg_dashboard_keep_users(const struct stg_dashboard *dashboard)
{
    for (size_t i = 0; i < dashboard->links.count; i++)
        stg_directory_keep(dashboard->service->directory, false,
                           dashboard->links.items[i].person.uid);
}

/* A link keeps only the groups that the directory doesn't give its user. Those that it does are
 * looked up at each request, so that leaving one counts. */
static void drop_listed_groups(struct stg_people *people, struct stg_person *person)
{
    const struct stg_person *listed = stg_people_person(people, person->uid);
    for (size_t i = 0; i < listed->gid_count; i++)
        for (size_t j = person->gid_count; j-- > 0;)
            if (person->gids[j] == listed->gids[i])
                person->gids[j] = person->gids[--person->gid_count];
}

/* The token is the fragment, which a browser sends to no one. */
static json_t *describe_url(const struct stg_dashboard *dashboard, const struct stg_token *token)
{
    const char *base = dashboard->service->config->orchestrator.dashboard_url;
    if (!base)
        return json_sprintf("http://%s:%d/#token=%s", dashboard->host, dashboard->port,
                            token->text);
    return json_sprintf("%s%s#token=%s", base, base[strlen(base) - 1] == '/' ? "" : "/",
                        token->text);
}

int stg_route_link(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    struct stg_dashboard *dashboard = service->dashboard;
    const struct stg_orchestrator_config *config = &service->config->orchestrator;
    int64_t for_ms = LINK_MS;
    int64_t wall_ms = stg_wall_ms();
    if (stg_field_number(call, "for_ms", 1000, LINK_MAX_MS, &for_ms, err) < 0)
        return -EINVAL;
    if (call->caller.daemon)
        return stg_fail(err, EACCES, NULL, "only a person can have a link");
    if (!config->dashboard)
        return stg_fail(err, EACCES, "`shardstage status --watch` shows the same",
                        "the dashboard is switched off by orchestrator.dashboard");
    uint8_t secret[STG_TOKEN_BYTES];
    struct stg_token token;
    stg_random(secret, sizeof secret);
    stg_hex_encode(secret, sizeof secret, token.text);
    drop_listed_groups(service->people, &call->caller.person);
    if ((!dashboard->site && open_port(dashboard, err) < 0) ||
        stg_page_links_add(&dashboard->links, &call->caller.person, &token, wall_ms, for_ms, err) <
            0)
        return -err->code;
    char host[64];
    stg_host_name(host);
    bool forward = dashboard->loopback && !config->dashboard_url;
    STG_AUTO_FREE char *ssh = stg_format("ssh -N -L %d:%s:%d %s", dashboard->port, dashboard->host,
                                         dashboard->port, host);
    call->reply = json_pack("{s:o, s:o, s:o}", "url", describe_url(dashboard, &token), "expires",
                            stg_describe_time(wall_ms + for_ms), "forward",
                            stg_json_from_text(forward ? ssh : NULL));
    return 0;
}

int stg_route_unlink(struct stg_service *service, struct stg_call *call, struct stg_error *err)
{
    (void)err;
    size_t revoked =
        stg_page_links_revoke(&service->dashboard->links, call->caller.person.uid, stg_wall_ms());
    call->reply = json_pack("{s:I}", "revoked", (json_int_t)revoked);
    return 0;
}
