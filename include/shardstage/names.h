/* names.h - dataset names, NAME@N, and the job variables made from them. */
#pragma once

#include "shardstage/error.h"
#include "shardstage/object.h"

struct stg_ref {
    char name[STG_NAME_MAX + 1];
    int64_t version; /* 0 for the newest */
};

struct stg_variable {
    char text[STG_NAME_MAX + 20];
};

/* Parses NAME or NAME@N, or fails with EINVAL and the rule for names. */
int stg_ref_parse(const char *text, struct stg_ref *out, struct stg_error *err);

/* SHARDSTAGE_DATA_<NAME>. */
struct stg_variable stg_job_variable(const char *name);

/* Letters, digits, '.', '_' and '-', starting with a letter or digit: for nodes and stores. */
bool stg_label_valid(const char *text);
