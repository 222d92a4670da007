/* exchange.h - the steps of a call on a link, for the clients in lib/ that are built on it. */
#pragma once

#include "shardstage/wire.h"

int stg_link_send(struct stg_link *link, const void *bytes, size_t size, bool more,
                  struct stg_error *err);

/* Takes a frame that must have that type and length, or the node's error. */
int stg_link_take_reply(struct stg_link *link, enum stg_wire_type type, uint8_t *body,
                        uint32_t length, struct stg_error *err);

/* Returns the descriptor that came with the last reply. */
int stg_link_take_file(struct stg_link *link, struct stg_error *err);

/* Takes DATA frames until it has length bytes, and verifies them. id is for the message. */
int stg_link_take_range(struct stg_link *link, const struct stg_id *id, uint64_t offset,
                        uint8_t *buffer, uint32_t length, struct stg_error *err);
