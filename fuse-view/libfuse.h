/* libfuse.h - the low-level API of libfuse, from 3.14 on. */
#pragma once

#define FUSE_USE_VERSION 312
#include <fuse_lowlevel.h>

#include <stdbool.h>
#include <stdint.h>

#define STG_FUSE_HAS_PASSTHROUGH (FUSE_VERSION >= FUSE_MAKE_VERSION(3, 17))

/* Asks for a feature if the kernel has it, or declines it. Returns whether it is on. */
static inline bool stg_fuse_want(struct fuse_conn_info *conn, uint32_t feature, bool wanted)
{
#if STG_FUSE_HAS_PASSTHROUGH
    fuse_unset_feature_flag(conn, feature);
    return wanted && fuse_set_feature_flag(conn, feature);
#else
    conn->want = (conn->want & ~feature) | (wanted ? conn->capable & feature : 0);
    return conn->want & feature;
#endif
}
