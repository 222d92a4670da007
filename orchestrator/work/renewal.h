/* renewal.h - looks users and groups up afresh, each minute and for a reload.
 *
 * A directory service may take long over each. So one thread looks the rules' names up, others the
 * people who are in the catalog, and each old answer holds until its new one has come. */
#pragma once

#include "service.h"

struct stg_renewal;

struct stg_renewal *stg_renewal_new(struct stg_service *service);
void stg_renewal_free(struct stg_renewal *renewal); /* after the service's threads */

/* Before the loop runs: waits for the first answers, without which it would deny owners access. */
void stg_renewal_prime(struct stg_service *service);

void stg_renewal_tick(struct stg_renewal *renewal);

/* Renews for service->next_config, and calls adopt in the turn in which its rules take effect. */
void stg_renewal_reload(struct stg_renewal *renewal, void (*adopt)(struct stg_service *service));
