/* A SOURCE and an @FILE. Allow rules look only at the scope, so no name may lie outside it. */
#include "../fuzz.h"

#include "source/parsed.h"

static void check_names(const struct stg_source *source)
{
    const char *scope = stg_source_scope(source);
    assert_false(stg_gw_has_dots(scope));
    assert_true(source->count <= STG_DATASET_FILES_MAX);
    const size_t samples[] = { 0, 1, source->count / 2, source->count - 1 };
    EACH (index, samples) {
        struct stg_gw_url url;
        if (*index >= source->count || !stg_source_name(source, *index, &url))
            continue;
        assert_true(stg_starts_with(url.text, scope));
        if (source->pattern) {
            const char *name = url.text + strlen(scope);
            assert_true(strlen(name) <= source->pattern->longest);
            assert_true(!*name || stg_pattern_covers(source->pattern, name));
            assert_true(!stg_gw_is_folder(name) || stg_pattern_names_folders(source->pattern));
        }
    }
    if (source->pattern) {
        stg_pattern_covers(source->pattern, "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa/-0000001.tar");
        stg_pattern_names_folders(source->pattern);
    }
}

void fuzz_one(char *text, size_t size)
{
    STG_AUTO_FREE char *lines = fuzz_exact_copy(text, size);
    STG_AUTO(stg_source_freep) struct stg_source *source = NULL;
    STG_AUTO(stg_source_freep) struct stg_source *list = NULL;
    struct stg_error err;
    if (fuzz_accepted(stg_source_parse(text, &source, &err), &err))
        check_names(source);
    if (fuzz_accepted(stg_source_parse_list("list", lines, size, &list, &err), &err))
        check_names(list);
}

void fuzz_seeds(void)
{
    fuzz_seed_text("s3://data/{train,val/{a..c}}-{000..120..5}.tar");
    fuzz_seed_text("file:///data/../set/*/part-\\{*.tfrecord");
    fuzz_seed_text("/data/train@1024.tfrecord");
    fuzz_seed_text("\xEF\xBB\xBFs3://data/a/0.tar\r\n# note\n  s3://data/a/1.tar \n");
}
