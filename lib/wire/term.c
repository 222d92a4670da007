#include "shardstage/term.h"

#include "exchange.h"

#include <errno.h>

/* Other frames are not signed, but this one can stop an orchestrator. */
#define PURPOSE "data port: term"

void stg_term_sign(const struct stg_key *key, int64_t number,
                   uint8_t body[static STG_TERM_FRAME_BYTES])
{
    struct stg_writer out = { .buf = body, .len = STG_TERM_FRAME_BYTES };
    stg_put_le(&out, (uint64_t)number, 8);
    stg_key_sign(key, PURPOSE, body, out.pos, body + out.pos);
}

int stg_link_term(struct stg_link *link, const struct stg_key *key, int64_t *number,
                  struct stg_error *err)
{
    uint8_t frame[STG_TERM_FRAME_BYTES];
    struct stg_writer out = { .buf = frame, .len = sizeof frame };
    stg_wire_put_header(&out, STG_WIRE_TERM, 0);
    if (stg_link_send(link, frame, out.pos, false, err) < 0 ||
        stg_link_take_reply(link, STG_WIRE_TERM, frame, sizeof frame, err) < 0)
        return -err->code;
    struct stg_cursor in = { .buf = frame, .len = sizeof frame };
    int64_t claimed = (int64_t)stg_take_le(&in, 8);
    if (!stg_key_check(key, PURPOSE, frame, in.pos, frame + in.pos))
        return stg_fail(err, EACCES, NULL, "the node's answer does not prove the cluster key");
    *number = claimed;
    return 0;
}
