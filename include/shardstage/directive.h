/* directive.h - what a Slurm job asks for: "dataset=cc3m,coco@2 output=run7/a on-error=hold".
 *
 * Pure functions, shared by the hooks and by the orchestrator's reading of the queue. */
#pragma once

#include "shardstage/names.h"

#define STG_JOB_DATASETS_MAX 32
#define STG_SUBDIR_MAX 255
#define STG_DIRECTIVE_MAX 4096 /* bytes */

struct stg_directive {
    struct stg_ref datasets[STG_JOB_DATASETS_MAX];  /* in order, and no name twice */
    size_t count;                                   /* 0 only if there is an output */
    char output[sizeof((struct stg_ref *)0)->name]; /* empty for none */
    char subdir[STG_SUBDIR_MAX + 1];                /* "a/b", or empty; never "." or ".." */
    bool hold;                                      /* on-error=hold */
    bool partial;
    int64_t wait_ms; /* -1 for the site's slurm.wait */
};

/* Words are KEY=VALUE, apart by white space. Fails with EINVAL and, where it can, a suggestion. */
int stg_directive_parse(const char *words, struct stg_directive *out, struct stg_error *err);

/* These return the words for the caller to free, or NULL if the job asks for nothing. */

/* From the #STAGE lines of a script, before its first command; or of Slurm's BurstBuffer field. */
char *stg_directive_of_script(const char *script);
/* From a comment that has a word dataset=NAME, or an output= that could be ours. Words with other
 * keys are someone else's. */
char *stg_directive_of_comment(const char *comment);
