#include "jobs/squeue.h"

#include "shardstage/scope.h"
#include "shardstage/subprocess.h"
#include "shardstage/text.h"

#include <errno.h>

#define TIMEOUT_MS 30000
#define OUTPUT_BYTES_MAX (128 * STG_MIB)
#define REMEDY "check slurm.squeue and slurm.conf, and that slurmctld and munged run"

int stg_squeue_run(const char *program, const char *slurm_conf, const char *format,
                   const _Atomic bool *cancelled, char **output, struct stg_error *err)
{
    /* Without --array, pending tasks that have ids of their own are folded into their array. */
    char *const command[] = { (char *)program, "--all",    "--array",      "--noheader",
                              "--states=all",  "--Format", (char *)format, NULL };
    STG_AUTO_FREE char *conf = stg_format("SLURM_CONF=%s", slurm_conf);
    char *const environment[] = { conf, "SLURM_TIME_FORMAT=%s", "PATH=/usr/bin:/bin", NULL };
    struct stg_subprocess squeue = { .command = command,
                                     .environment = environment,
                                     .timeout_ms = TIMEOUT_MS,
                                     .output_bytes_max = OUTPUT_BYTES_MAX,
                                     .cancelled = cancelled };
    int rc = stg_subprocess_run(&squeue);
    STG_AUTO_FREE char *text = squeue.output;
    if (rc < 0)
        return stg_fail(err, -rc, REMEDY, "%s %s: %m", text ? "no answer from" : "cannot run",
                        program);
    if (squeue.status != 0)
        return stg_fail(err, EIO, REMEDY, "%s failed: %s", program, stg_trim(squeue.complaint));
    *output = STG_TAKE(text);
    return 0;
}
