/* Linked into a unit test with --wrap, this saves what the test gives to each parser, in
 * $FUZZ_CORPORA/TARGET. targets.mk takes the functions to wrap from the lines below. */
#include "../unit/lib/rig_shard.h"
#include "fuzz.h"

#include "shardstage/directive.h"
#include "shardstage/ini.h"
#include "shardstage/source.h"

/* Of each function in one program. Property tests would give many thousands. */
#define RECORDS_MAX 300

struct stg_s3_page;
struct stg_s3_profile;
struct stg_s3_reply;

static void record(const char *target, const void *bytes, size_t size, unsigned *count)
{
    if (!bytes || size > FUZZ_INPUT_MAX || ++*count > RECORDS_MAX)
        return;
    STG_AUTO_FREE char *folder = stg_format("%s/%s", getenv("FUZZ_CORPORA"), target);
    fuzz_save(folder, bytes, size);
}

/* NOLINTBEGIN(*-reserved-identifier,cert-dcl*,bugprone-macro-parentheses): the linker's names */
#define RECORD(name, type, parameters, arguments, target, bytes, size)                             \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        static unsigned count;                                                                     \
        record(target, bytes, size, &count);                                                       \
        return __real_##name arguments;                                                            \
    }

RECORD(stg_directive_parse, int,
       (const char *text, struct stg_directive *out, struct stg_error *err), (text, out, err),
       "directive", text, strlen(text))
RECORD(stg_directive_of_script, char *, (const char *text), (text), "directive", text, strlen(text))
RECORD(stg_directive_of_comment, char *, (const char *text), (text), "directive", text,
       strlen(text))
RECORD(stg_ini_parse, int,
       (const char *label, const char *text, size_t size, stg_ini_visitor visit, void *context,
        struct stg_error *err),
       (label, text, size, visit, context, err), "config", text, size)
RECORD(stg_s3_profile_parse, int,
       (struct stg_s3_profile * profile, const char *label, const char *text, const char *kind,
        const char *name, struct stg_error *err),
       (profile, label, text, kind, name, err), "config", text, strlen(text))
RECORD(stg_source_parse, int, (const char *text, struct stg_source **out, struct stg_error *err),
       (text, out, err), "source", text, strlen(text))
RECORD(stg_source_parse_list, int,
       (const char *label, const char *text, size_t size, struct stg_source **out,
        struct stg_error *err),
       (label, text, size, out, err), "source", text, size)
RECORD(stg_s3_page_parse, int, (const char *text, size_t size, struct stg_s3_page *page),
       (text, size, page), "s3", text, size)
RECORD(stg_s3_reply_take_error, void, (struct stg_s3_reply * reply, const char *text, size_t size),
       (reply, text, size), "s3", text, size)
RECORD(stg_shard_counts_parse, int,
       (const void *text, size_t size, struct stg_shard_counts **out, struct stg_error *err),
       (text, size, out, err), "documents", text, size)
RECORD(checked, struct stg_shard_result, (const char *name, const struct file *file), (name, file),
       strstr(name, "tfrec") ? "tfrecord" : "tar", file->bytes, file->size)
/* NOLINTEND(*-reserved-identifier,cert-dcl*,bugprone-macro-parentheses) */
