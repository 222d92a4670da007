/* list.h - an @FILE, read here and sent to the orchestrator, which may not be able to read it. */
#pragma once

#include "cli.h"

struct cli_list {
    char *label; /* "@/absolute/path", or "@sha256:HEX" for what cannot be read twice */
    char *text;  /* line for line as the file, with relative paths made absolute */
    size_t size;
    char *base; /* the folder that relative paths were taken from; NULL if there were none */
};

/* "-" is standard input. The caller clears *out either way. */
int cli_list_read(const char *file, struct cli_list *out, struct stg_error *err);
void cli_list_clear(struct cli_list *list);

/* Uploads it in parts, and puts its token in body as "list". */
int cli_list_upload(struct cli *cli, const struct cli_list *list, json_t *body,
                    struct stg_error *err);
