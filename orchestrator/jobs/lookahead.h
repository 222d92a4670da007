/* lookahead.h - stages what jobs want, the nearest first. */
#pragma once

#include "service.h"

struct stg_lookahead *stg_lookahead_new(struct stg_service *service);
void stg_lookahead_free(struct stg_lookahead *lookahead); /* accepts NULL */

/* Takes a transaction's changes. */
void stg_lookahead_notice(struct stg_lookahead *lookahead, unsigned changes);
