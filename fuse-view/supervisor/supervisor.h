/* supervisor.h - the process that is started as shardstage-fuse.
 *
 * It mounts, and holds the connection and the kept descriptors. A child, the worker (worker.h),
 * answers the requests, and is replaced when it crashes, goes silent or is upgraded. The supervisor
 * never touches the mount, the network or a drive that the worker uses, so what stops a worker does
 * not stop it. */
#pragma once

int stg_supervisor_main(int argc, char **argv);
