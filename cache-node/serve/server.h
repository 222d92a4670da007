/* server.h - the data port and the Unix socket. Each connection has a thread. */
#pragma once

#include "outputs/vault.h"
#include "stage/stager.h"

struct stg_server;

/* Binds both sockets, and accepts nothing until it is started. key must outlive it. */
int stg_server_new(const struct stg_config *config, const struct stg_key *key,
                   struct stg_server **out, struct stg_error *err);
void stg_server_start(struct stg_server *server, struct stg_shelf *shelf, struct stg_stager *stager,
                      struct stg_vault *vault);

/* What readers dial. It lives as long as the server. */
const char *stg_server_address(const struct stg_server *server);

/* Takes the new serve_rate and max_clients. */
void stg_server_reload(struct stg_server *server, const struct stg_config *config);

/* Stops accepting and breaks every connection. */
void stg_server_stop(struct stg_server *server);
/* Waits for the connections' threads, so stop the stager and the vault first. Accepts NULL. */
void stg_server_free(struct stg_server *server);
