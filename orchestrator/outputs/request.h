/* request.h - one call of a view on an output, and what its operations share. */
#pragma once

#include "outputs/edits.h"
#include "outputs/routes.h"

struct stg_request {
    struct stg_service *service;
    struct stg_outputs *outputs;
    struct stg_call *call;
    struct stg_output output;
    const char *view;
    char *texts[3]; /* decoded fields */
    size_t text_count;
};

/* Sets call->reply. */
typedef int stg_operation(struct stg_request *request, struct stg_error *err);
stg_operation stg_request_open, stg_request_allow, stg_request_commit;

/* The inode that a field names. ESTALE if it is gone, or of another output. */
int stg_request_inode(struct stg_request *request, const char *field, struct stg_inode *out,
                      struct stg_error *err);
/* The same for `ino`, but a file with no name is there only while some host has it open. */
int stg_request_living_inode(struct stg_request *request, struct stg_inode *out,
                             struct stg_error *err);
json_t *stg_request_attr(struct stg_request *request, int64_t ino);
int stg_request_check_writer(struct stg_request *request, struct stg_error *err);
int stg_request_open_file(struct stg_request *request, const struct stg_inode *inode, bool write,
                          struct stg_error *err);
