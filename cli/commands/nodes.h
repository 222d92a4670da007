/* nodes.h - the table of cache nodes, which `status` shows too. */
#pragma once

#include <jansson.h>

void cli_nodes_print(const json_t *nodes);
