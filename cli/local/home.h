/* home.h - DIR, the folder where `up` keeps the configuration, state and logs of one machine. */
#pragma once

#include "args.h"

#define CLI_HOME_CONFIG "shardstage.conf"
#define CLI_HOME_NO_FUSE "run/no-fuse" /* exists while the view can't start for want of FUSE */

#define CLI_OPTION_DIR                                                                             \
    {                                                                                              \
        "dir", "DIR",                                                                              \
            "the folder for configuration, state and logs (default ~/.local/state/shardstage)",    \
            false                                                                                  \
    }

/* The DIR that `up` and `down` are to work on, for the caller to free. NULL on failure. */
char *cli_home_choose(const struct cli_args *args, struct stg_error *err);

/* The DIR of a configuration file that `up` wrote, for the caller to free; else NULL. */
char *cli_home_of(const char *config_path);

bool cli_home_exists(const char *dir);
bool cli_home_lacks_fuse(const char *dir);
int cli_home_create(const char *dir, struct stg_error *err);

/* Waits for any other `up` or `down` on dir. Returns a descriptor that holds the lock. */
int cli_home_lock(const char *dir, struct stg_error *err);

/* The first folder on the way to path that other users can't enter, for the caller to free. */
char *cli_home_barrier(const char *path);
