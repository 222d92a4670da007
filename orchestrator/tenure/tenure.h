/* tenure.h - whether this orchestrator is the one in service. shardstage/term.h has the rules.
 *
 * One that hears of a later term marks its state_dir, refuses every call and exits. It does not
 * start again until a catalog is restored there. Daemons that have moved on never call it, so it
 * also asks them: at its start, after a stall, and while any node is silent. */
#pragma once

#include "service.h"

/* For a catalog that is open. Fails if it has been replaced. */
int stg_tenure_open(struct stg_service *service, struct stg_tenure **out, struct stg_error *err);
void stg_tenure_free(struct stg_tenure *tenure); /* after the threads; accepts NULL */

/* Runs before each handler, and returns as one does, or 0 to let it run. */
stg_handler stg_tenure_admit;

/* Has replies to daemons name the term as it now is. For after a commit. */
void stg_tenure_publish(struct stg_tenure *tenure);

/* True while a restored catalog has yet to hear what the nodes hold. An order given now might fetch
 * from the store what has only moved to another node. */
bool stg_tenure_gathering(struct stg_tenure *tenure);

stg_handler stg_route_term;
