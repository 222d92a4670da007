/* rig.h - a cache node in this process, for which the test plays the orchestrator. */
#pragma once

#include "samples.h"
#include "serve/server.h"

struct rig {
    struct stg_config *config;
    struct alarms alarms;
    struct stg_reports *reports;
    struct stg_shelf shelf;
    struct stg_vault *vault;
    struct stg_server *server;
    struct stg_stager *stager;
};

extern const struct stg_key rig_key;

/* It has two drives, NAME-0 and NAME-1. settings is more lines for [cache]. */
struct rig *rig_start(const char *name, const char *drive_size, const char *settings);
void rig_stop(struct rig *rig);

/* For the first drive. Change it at will, then hand it over. */
struct stg_order *rig_order(const struct rig *rig, const struct sample *sample, uint64_t slots);
void rig_submit(struct rig *rig, struct stg_order *order);

/* Waits until an order ends, and returns its number. err->code is 0 if it was carried out. */
int64_t rig_await(struct rig *rig, struct stg_error *err);

/* Submits and awaits. */
int rig_carry_out(struct rig *rig, struct stg_order *order, struct stg_error *err);
void rig_hold(struct rig *rig, const struct sample *sample, uint64_t slots);

/* As sample_held, on whichever drive. */
uint64_t rig_held(struct rig *rig, const struct sample *sample);

struct stg_link *rig_connect(const struct rig *rig, bool local);

/* Compares the bytes if it gets them. */
int link_read(struct stg_link *link, const struct sample *sample, uint64_t offset, uint32_t length,
              uint32_t flags, struct stg_error *err);
