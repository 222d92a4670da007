/* gate.h - a dataset's readers in the terms that the kernel enforces.
 *
 * The kernel walks cached names without asking us, so the top folder of each version carries the
 * dataset's access as an owner, a group and a mode, and as a POSIX ACL where those cannot say it.
 * All below it is open to whoever gets that far. Pure functions. */
#pragma once

#include "shardstage/namespace.h"

#include <sys/types.h>

struct stg_gate {
    uid_t uid;
    gid_t gid;
    mode_t mode; /* permission bits */
    bool needs_acl;
};

struct stg_gate stg_gate_of(const struct stg_known_dataset *dataset);

/* Where others than its owner may write, the kernel lets every reader try, and the view decides. */
struct stg_gate stg_gate_of_output(const struct stg_known_output *output);

/* The value of system.posix_acl_access, which the caller frees; or NULL if none is needed. */
uint8_t *stg_gate_acl(const struct stg_gate *gate, const struct stg_readers *readers, size_t *size);
