/* blobs.h - what the tests of outputs' blobs share. */
#pragma once

#include "rig.h"

struct stg_id blob_id(uint8_t number);

/* Of output 7, whose prefix is the folder "out" of the store. It lasts until the next call. */
const struct stg_blob_label *blob_label(const char *path);

/* Writes the sample's bytes as a new blob and releases it. Returns its generation. */
uint64_t blob_write(struct rig *rig, uint8_t number, const char *path, const struct sample *sample);

/* Whether fd holds exactly these bytes. */
bool file_holds(int fd, const uint8_t *bytes, uint64_t size);
/* The same of a blob. False if it is absent. */
bool blob_holds(struct stg_vault *vault, uint8_t number, const uint8_t *bytes, uint64_t size);

/* What the node would report now, or NULL for no such blob. It lasts until the next call. */
const json_t *blob_report(struct stg_vault *vault, uint8_t number);
bool blob_is(struct stg_vault *vault, uint8_t number, const char *flag);
