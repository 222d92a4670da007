/* The SPANK plugin: --dataset and --stage for sbatch, salloc and srun.
 *
 * It checks the words where they are typed and hands them on as SPANK_SHARDSTAGE, which the
 * job_submit bridge, the prolog and the epilog read. It calls nobody. */
#include "shardstage/directive.h"
#include "shardstage/scope.h"
#include "shardstage/text.h"

#include <slurm/spank.h>
#include <string.h>

SPANK_PLUGIN(shardstage, 1)

enum { DATASET, STAGE };

static char *values[2]; /* SPANK gives its callbacks no context */

/* The last one counts, so that the command line overrides an #SBATCH line. */
static int take_option(int option, const char *value, int remote)
{
    (void)remote;
    free(values[option]);
    values[option] = stg_copy(value ? value : "");
    return 0;
}

static struct spank_option options[] = {
    { "dataset", "NAME[,NAME]...", "Stage these Shardstage datasets for the job.", 1, DATASET,
      take_option },
    { "stage", "'KEY=VALUE ...'",
      "output=NAME[/SUBDIR], on-error=run|hold, wait=DURATION, partial=yes.", 1, STAGE,
      take_option },
};

int slurm_spank_init(spank_t spank, int count, char **arguments)
{
    (void)count, (void)arguments;
    for (size_t i = 0; i < STG_COUNT(options); i++)
        spank_option_register(spank, &options[i]);
    return 0;
}

static char *request_words(void)
{
    char *words =
        stg_format("%s%s %s", values[DATASET] ? "dataset=" : "",
                   values[DATASET] ? values[DATASET] : "", values[STAGE] ? values[STAGE] : "");
    for (char *space = words; (space = strpbrk(space, "\t\r\n"));)
        *space = ' ';
    return words;
}

int slurm_spank_init_post_opt(spank_t spank, int count, char **arguments)
{
    (void)count, (void)arguments;
    bool submitting = spank_context() == S_CTX_LOCAL || spank_context() == S_CTX_ALLOCATOR;
    if (!submitting || (!values[DATASET] && !values[STAGE]))
        return 0;
    STG_AUTO_FREE char *words = request_words();
    struct stg_directive directive;
    struct stg_error err;
    /* A failure of this callback is ignored when the plugin is `optional`, as it must be for
     * Slurm's commands to outlive an upgrade. */
    if (stg_directive_parse(words, &directive, &err) < 0) {
        stg_error_print("shardstage", &err);
        exit(1);
    }
    if (spank_job_control_setenv(spank, "SHARDSTAGE", stg_trim(words), 1) != ESPANK_SUCCESS)
        slurm_error("shardstage: cannot hand --dataset to the job");
    return 0;
}
