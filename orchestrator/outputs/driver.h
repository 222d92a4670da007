/* driver.h - runs the background work of outputs on the event thread, a batch at a time. */
#pragma once

#include "service.h"

struct stg_output_driver *stg_output_driver_new(struct stg_service *service);
void stg_output_driver_free(struct stg_output_driver *driver); /* accepts NULL */

/* After a transaction that changed outputs: wakes the work, and the calls that wait for it. */
void stg_output_driver_notice(struct stg_output_driver *driver);
