/* findings.h - writing problems into a result. */
#pragma once

#include "shardstage/shard.h"

#define STG_REMEDY_REPLACE "copy the shard again from where it was made, or write it again"
#define STG_REMEDY_RAW "if the file is meant to be so, add its dataset with --format raw"

struct stg_finding {
    const char *kind;
    uint64_t offset;
    const char *member; /* any bytes; may be NULL */
    const char *remedy;
};

/* Only the first error is kept, and the first warning of each kind. */
void stg_finding_error(struct stg_shard_result *result, struct stg_finding finding, const char *fmt,
                       ...) __attribute__((format(printf, 3, 4)));
void stg_finding_warning(struct stg_shard_result *result, struct stg_finding finding,
                         const char *fmt, ...) __attribute__((format(printf, 3, 4)));

/* Copies any bytes as printable UTF-8, ending with "..." if they must be cut. */
void stg_finding_text(char *out, size_t size, const char *text);
