/* process.c - keys from a profile's credential_process. */
#include "keys/providers.h"
#include "shardstage/subprocess.h"
#include "shardstage/text.h"

#include <errno.h>
#include <string.h>
#include <sys/wait.h>

#define WHO "the credential_process"
/* Its command line and both its outputs may hold secrets, so none is quoted. */
#define REMEDY "run it by hand as the daemon's user to see why; it gets no terminal and no input"

/* This process's variables, but for those that `up` has replaced since. */
static char **environment_for(const struct stg_config *config)
{
    size_t count = 0;
    while (environ[count])
        count++;
    char **entries = stg_alloc(count + config->environment.count + 1, sizeof *entries);
    count = 0;
    for (char **entry = environ; *entry; entry++)
        if (!stg_config_is_store_variable(*entry))
            entries[count++] = *entry;
    for (size_t i = 0; i < config->environment.count; i++)
        entries[count++] = config->environment.items[i];
    return entries;
}

static int judge(const struct stg_subprocess *process, int rc, struct stg_error *err)
{
    int status = process->status;
    if (rc == -ETIMEDOUT)
        return stg_fail(err, EAGAIN, REMEDY, WHO " did not end within %s",
                        stg_duration_text(process->timeout_ms).text);
    if (rc == -EFBIG)
        return stg_fail(err, EACCES, REMEDY, WHO " printed more than %s",
                        stg_size_text(process->output_bytes_max).text);
    if (rc < 0)
        return stg_fail(err, EAGAIN, NULL, "cannot start " WHO ": %s", strerror(-rc));
    if (WIFEXITED(status) && WEXITSTATUS(status) == 127)
        return stg_fail(err, EACCES, "name the program by its full path", WHO " was not found");
    if (status != 0)
        return stg_fail(err, EACCES, REMEDY, WHO " ended with %s %d",
                        WIFEXITED(status) ? "status" : "signal",
                        WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
    return 0;
}

int stg_s3_run_process(struct stg_s3_errand *errand, struct stg_error *err)
{
    char *const command[] = { "/bin/sh", "-c", errand->settings->plan.location, NULL };
    STG_AUTO_FREE char **environment = environment_for(errand->config);
    struct stg_subprocess process = { .command = command,
                                      .environment = environment,
                                      .timeout_ms = errand->timeout_ms,
                                      .output_bytes_max = STG_S3_DOCUMENT_MAX,
                                      .cancelled = errand->cancelled };
    int rc = judge(&process, stg_subprocess_run(&process), err);
    if (rc == 0)
        rc = stg_s3_grant_from_json(process.output, process.output_bytes, true, WHO, &errand->grant,
                                    err);
    stg_s3_free_secret(process.output);
    return rc;
}
