/* What a job asks for: as the words themselves, in a script, and in a comment. */
#include "../fuzz.h"

#include "shardstage/directive.h"

static void parse(const char *words)
{
    struct stg_directive directive;
    struct stg_error err;
    if (!words || !fuzz_accepted(stg_directive_parse(words, &directive, &err), &err))
        return;
    assert_in_range(directive.count, directive.output[0] ? 0 : 1, STG_JOB_DATASETS_MAX);
    STG_AUTO_FREE char *subdir = stg_format("/%s/", directive.subdir);
    assert_true(!strstr(subdir, "/../") && directive.subdir[0] != '/');
    assert_true(directive.wait_ms >= -1);
    for (size_t i = 0; i < directive.count; i++) {
        const struct stg_ref *ref = &directive.datasets[i];
        /* Names reach paths and shell variables. */
        assert_true(stg_label_valid(ref->name) && ref->version >= 0);
        assert_null(strpbrk(stg_job_variable(ref->name).text, ".-"));
        for (size_t j = 0; j < i; j++)
            assert_string_not_equal(ref->name, directive.datasets[j].name);
    }
}

void fuzz_one(char *text, size_t size)
{
    (void)size;
    STG_AUTO_FREE char *of_script = stg_directive_of_script(text);
    STG_AUTO_FREE char *of_comment = stg_directive_of_comment(text);
    parse(text);
    parse(of_script);
    parse(of_comment);
}

void fuzz_seeds(void)
{
    fuzz_seed_text("dataset=cc3m,coco@2 on-error=hold wait=1h30m partial=yes");
    fuzz_seed_text("dataset=cc3m output=runs/7");
    fuzz_seed_text("#!/bin/sh\r\n#SBATCH -N2\n#STAGE dataset=a\n#STAGE wait=90s # why\nsrun x\n");
    fuzz_seed_text("team=vision dataset=a@10 note");
}
