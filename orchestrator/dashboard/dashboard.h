/* dashboard.h - the read-only page: where it listens, and the routes that make and end its links.
 *
 * Unless an address is configured, its port stays closed until someone asks for a link. */
#pragma once

#include "service.h"

struct stg_dashboard *stg_dashboard_new(struct stg_service *service);
void stg_dashboard_free(struct stg_dashboard *dashboard); /* accepts NULL */

/* Follows the service's configuration. Switching it off or moving it ends all links. */
void stg_dashboard_reload(struct stg_dashboard *dashboard);

/* Keeps the holders of links in the directory, since a page cannot wait for their groups. */
void stg_dashboard_keep_users(const struct stg_dashboard *dashboard);
