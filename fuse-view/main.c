/* shardstage-fuse - shows datasets and outputs as files. docs/mount.md describes the mount. */
#include "shardstage/text.h"
#include "supervisor/child.h"
#include "supervisor/supervisor.h"
#include "worker.h"

#include <string.h>

int main(int argc, char **argv)
{
    bool trial = argc > 1 && stg_starts_with(argv[1], STG_TRIAL_OPTION);
    if (!trial && !(argc > 1 && stg_starts_with(argv[1], STG_WORKER_OPTION)))
        return stg_supervisor_main(argc, argv);
    int board_fd = (int)strtol(strchr(argv[1], '=') + 1, NULL, 10);
    argv[1] = argv[0];
    return stg_worker_main(board_fd, trial, argc - 1, argv + 1);
}
