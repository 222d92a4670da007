/* help.h - --help, printed from the tables of command.h. */
#pragma once

#include "command.h"

#include <stdio.h>

void cli_help_overview(FILE *out);
void cli_help_command(FILE *out, const struct cli_command *command);
