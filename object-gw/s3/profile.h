/* profile.h - one profile out of AWS's `config` and `credentials` files. No I/O.
 *
 * inih cannot read these: it cuts lines that hold a session token, and has no nested settings. */
#pragma once

#include "shardstage/config.h"

/* Start it zeroed. */
struct stg_s3_profile {
    struct stg_strings settings; /* name, value, name, value... */
    bool found;
};

/* Adds the settings under [KIND NAME] or [NAME] in text, overriding those already there. Names are
 * put in lower case, and one nested under `s3 =` becomes "s3.NAME". An error names label and the
 * line, and never quotes it. */
int stg_s3_profile_parse(struct stg_s3_profile *profile, const char *label, const char *text,
                         const char *kind, const char *name, struct stg_error *err);

const char *stg_s3_profile_get(const struct stg_s3_profile *profile, const char *name);
void stg_s3_profile_clear(struct stg_s3_profile *profile);
