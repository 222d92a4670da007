/* verdicts.h - what checking found in each object, and what that means for each version.
 *
 * A verdict belongs to an object, whose bytes never change. Whether a file is damaged belongs to a
 * version, whose dataset_info.json may promise another count. Each version's sums and findings are
 * kept up to date here, even while it is not checked, so that nothing needs a scan. */
#pragma once

#include "catalog/catalog.h"
#include "policy/contents.h"

enum stg_judgement { STG_UNJUDGED, STG_JUDGED_SOUND, STG_JUDGED_BAD };
enum stg_severity { STG_NO_FINDING, STG_FINDING_WARNING, STG_FINDING_ERROR };
enum stg_trait { STG_TRAIT_FIELD, STG_TRAIT_COMPRESSION };

/* Takes a node's verdict, unless the object has one or this cannot be read. */
void stg_verdict_take(struct stg_catalog *catalog, int64_t object, const json_t *verdict);
/* Only for a bad one. */
void stg_verdict_retract(struct stg_catalog *catalog, int64_t object);
/* Empty objects go to no node, so they are judged here. */
void stg_verdicts_judge_empty(struct stg_catalog *catalog);

/* For a version that is being imported: each file whose object has a verdict, and then the end. */
void stg_verdicts_import_file(struct stg_catalog *catalog, int64_t version, int64_t entry);
void stg_verdicts_import_end(struct stg_catalog *catalog, int64_t version);
void stg_verdicts_forget_version(struct stg_catalog *catalog, int64_t version);

/* The verdict on a file as its version sees it. False if there is none. */
bool stg_verdict_load(struct stg_catalog *catalog, int64_t version, int64_t entry,
                      struct stg_shard_result *out);

/* Has no stocks if the version is not checked. */
struct stg_contents stg_contents_load(struct stg_catalog *catalog, int64_t version);
