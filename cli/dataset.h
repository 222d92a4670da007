/* dataset.h - what add, pin, set and refresh share: settings, sources and listings. */
#pragma once

#include "cli.h"

#define CLI_OPTION_LAYOUT                                                                          \
    {                                                                                              \
        "layout", "LAYOUT", "striped (the default), whole or mirrored", false                      \
    }
#define CLI_OPTION_COPIES                                                                          \
    {                                                                                              \
        "copies", "N", "keep N copies, each on another node", false                                \
    }
#define CLI_OPTION_FORMAT                                                                          \
    {                                                                                              \
        "format", "FORMAT", "auto (the default), webdataset, tfrecord, or raw for no checks",      \
            false                                                                                  \
    }
#define CLI_OPTION_GROUP                                                                           \
    {                                                                                              \
        "group", "GROUP", "let this group read it", false                                          \
    }
#define CLI_OPTION_PUBLIC                                                                          \
    {                                                                                              \
        "public", NULL, "let everyone read it", false                                              \
    }

extern const struct cli_option cli_add_options[];

/* Puts the settings that the command line gives into body, as the API spells them. */
int cli_dataset_settings(const struct cli_args *args, json_t *body, struct stg_error *err);

/* Adds the dataset of the operands NAME SOURCE, or finds that it exists. */
int cli_dataset_add(struct cli *cli, json_t **dataset, struct stg_error *err);

/* Makes a request that lists a source, and warns of keys that the new version left out. */
int cli_dataset_list(struct cli *cli, struct cli_request request, json_t **dataset,
                     struct stg_error *err);

/* Phrases for the caller to free. */
char *cli_dataset_size_text(const json_t *dataset);   /* "332 files, 262 GiB" */
char *cli_dataset_layout_text(const json_t *dataset); /* "striped, 2 copies" */
char *cli_dataset_owner_text(const json_t *dataset);  /* "ada, readable by everyone" */

/* Whether a pin or a lease holds the version that dataset describes. */
bool cli_dataset_claimed(const json_t *dataset);
