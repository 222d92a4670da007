/* remote.h - reading a file that is not on this host, ahead of a sequential reader. Thread-safe. */
#pragma once

#include "outputs/call.h"

/* reply is the orchestrator's answer to `open`, which describes content. */
struct stg_remote *stg_remote_new(struct stg_outputs *outputs, const struct stg_blob_label *label,
                                  const struct stg_content *content, const json_t *reply);
void stg_remote_release(struct stg_remote *remote); /* after its reads; accepts NULL */
STG_DEFINE_AUTO(struct stg_remote *, stg_remote_release)

/* As pread, on the content as it is now. It is short only at the end. */
ssize_t stg_remote_read(struct stg_remote *remote, struct stg_call *call,
                        const struct stg_content *content, uint8_t *buffer, size_t length,
                        uint64_t offset);
