#include "work/quotas.h"

#include "catalog/claims.h"
#include "catalog/tallies.h"
#include "outputs/rights.h"
#include "shardstage/text.h"

#include <errno.h>

struct stg_claims stg_claims_gather(struct stg_service *service)
{
    struct stg_claims claims = { 0 };
    stg_tallies_flush(service->catalog);
    STG_EACH_ROW (service->catalog->db,
                  "WITH claims (version, user, follows, bytes) AS ("
                  "  SELECT iif(moving, n.id, v.id), p.user, follows, iif(moving, n.bytes, NULL)"
                  "    FROM (SELECT *, follows AND NOT held AND NOT partial AS moving FROM pins) p"
                  "    CROSS JOIN versions v ON v.id = p.version"
                  "    CROSS JOIN newest n ON n.dataset = v.dataset"
                  "  UNION SELECT version, user, 0, NULL FROM leases"
                  "  UNION SELECT version, user, 0, bytes FROM promised)"
                  " SELECT c.user, dataset, id, follows, coalesce(c.bytes,"
                  "  (SELECT sum(bytes) FROM tallies WHERE version = v.id AND reserved)), copies"
                  " FROM claims c CROSS JOIN versions v ON v.id = c.version ORDER BY id") {
        claims.items = stg_resize(claims.items, claims.count + 1, sizeof *claims.items);
        claims.items[claims.count++] = (struct stg_claim){
            .person = stg_people_person(service->people, (uid_t)stg_row_int(&row, 0)),
            .dataset = stg_row_int(&row, 1),
            .version = stg_row_int(&row, 2),
            .follows = stg_row_int(&row, 3),
            .bytes = stg_row_int(&row, 4),
            .copies = (int)stg_row_int(&row, 5),
        };
    }
    stg_output_claims(service, &claims);
    return claims;
}

void stg_claims_clear(struct stg_claims *claims)
{
    free(claims->items);
}

char *stg_quota_name(struct stg_service *service, struct stg_principal who)
{
    if (who.kind == STG_EVERYONE)
        return stg_copy("*");
    return stg_format("%s%s", who.kind == STG_GROUP ? "@" : "",
                      stg_people_quota_name(service->people, who));
}

int stg_quota_check_pin(struct stg_service *service, uid_t user, int64_t *for_ms,
                        struct stg_error *err)
{
    struct stg_principal who = { STG_USER, user };
    int64_t max_ms = stg_quota_max_pin(stg_people_quotas(service->people),
                                       stg_people_person(service->people, user), &who);
    if (*for_ms == 0 && max_ms != STG_UNLIMITED)
        *for_ms = max_ms;
    if (*for_ms <= max_ms)
        return 0;
    STG_AUTO_FREE char *name = stg_quota_name(service, who);
    return stg_fail(err, EDQUOT, "leave out --for to get the longest, and pin again to renew it",
                    "a pin for %s is too long: the quota of %s allows %s",
                    stg_duration_text(*for_ms).text, name, stg_duration_text(max_ms).text);
}

static int refuse(struct stg_service *service, const char *title, uint64_t needed_bytes, int copies,
                  const struct stg_allowance *allowance, const char *remedy, struct stg_error *err)
{
    STG_AUTO_FREE char *name = stg_quota_name(service, allowance->who);
    STG_AUTO_FREE char *detail = copies > 1 ? stg_format(" for %d copies", copies) : stg_copy("");
    return stg_fail(err, EDQUOT, remedy,
                    "%s needs %s%s, but the quota of %s has room for %s: %s of its %s are taken by "
                    "other pins, leases and outputs",
                    title, stg_size_text(needed_bytes).text, detail, name,
                    stg_size_text(allowance->room_bytes).text,
                    stg_size_text(allowance->other_bytes).text,
                    stg_size_text(allowance->limit_bytes).text);
}

static struct stg_allowance allowance_for(struct stg_service *service, uid_t user,
                                          const struct stg_version *version, bool follows)
{
    const struct stg_quotas *quotas = stg_people_quotas(service->people);
    if (quotas->count == 0)
        return (struct stg_allowance){ .room_bytes = UINT64_MAX };
    STG_AUTO_CLAIMS claims = stg_claims_gather(service);
    const struct stg_claim wish = {
        .person = stg_people_person(service->people, user),
        .dataset = version->dataset,
        .version = version->id,
        .follows = follows,
    };
    return stg_quota_allowance(quotas, &claims, &wish);
}

/* The pins that are ready to move were cleared for all of it, unless they are partial. */
static struct stg_allowance allowance_for_pins(struct stg_service *service,
                                               const struct stg_version *version)
{
    struct stg_allowance tightest = { .room_bytes = UINT64_MAX };
    STG_AUTO_NUMBERS users = stg_pins_followers(service->catalog, version->dataset, false);
    for (size_t i = 0; i < users.count; i++) {
        struct stg_allowance allowance =
            allowance_for(service, (uid_t)users.items[i], version, true);
        if (allowance.room_bytes < tightest.room_bytes)
            tightest = allowance;
    }
    return tightest;
}

/* Returns the bytes of the first entries that fit in room_bytes, and their number. */
static uint64_t fit_entries(struct stg_db *db, int64_t version, uint64_t room_bytes,
                            int64_t *entries)
{
    uint64_t bytes = 0;
    STG_EACH_ROW (db,
                  "SELECT entry, size FROM files f CROSS JOIN objects o ON o.id = f.object"
                  " WHERE version = ? ORDER BY entry",
                  version) {
        if (bytes + stg_row_int(&row, 1) > room_bytes) {
            *entries = stg_row_int(&row, 0);
            break;
        }
        bytes += stg_row_int(&row, 1);
    }
    return bytes;
}

int stg_quota_check_admission(struct stg_service *service, const struct stg_admission *request,
                              const struct stg_version *version, int64_t *entries,
                              struct stg_error *err)
{
    struct stg_catalog *catalog = service->catalog;
    *entries = version->entries;
    if (request->for_pins ? !request->partial : !request->counted)
        return 0;
    struct stg_allowance allowance =
        request->for_pins ? allowance_for_pins(service, version)
                          : allowance_for(service, request->user, version, request->follows);
    uint64_t needed_bytes = version->bytes * version->copies;
    if (needed_bytes <= allowance.room_bytes)
        return 0;
    const char *remedy = "unpin something, or keep a part of it with --partial";
    if (request->partial) {
        remedy = "unpin something; not even its first file fits";
        if (fit_entries(catalog->db, version->id, allowance.room_bytes / version->copies,
                        entries)) {
            /* A claim covers all that is reserved, so the excess has to go, if it can. */
            if (*entries >= version->kept || !stg_version_in_demand(catalog, version->id))
                return 0;
            needed_bytes = stg_tallies_sum(catalog, version->id).reserved_bytes * version->copies;
            remedy = "others are keeping that much of it cached, so read it without a claim";
        }
    }
    return refuse(service, stg_version_title(version).text, needed_bytes, version->copies,
                  &allowance, remedy, err);
}

void stg_quota_promise(struct stg_catalog *catalog, const struct stg_admission *request,
                       int64_t entries)
{
    if (request->counted)
        stg_db_run(catalog->db,
                   "INSERT INTO promised SELECT id, ?2, iif(?3 = entries, bytes, (SELECT sum(size)"
                   "  FROM files f CROSS JOIN objects o ON o.id = f.object"
                   "  WHERE version = ?1 AND entry < ?3)) FROM versions WHERE id = ?1",
                   request->version, request->user, entries);
}

void stg_quota_settle(struct stg_catalog *catalog)
{
    stg_db_run(catalog->db, "DELETE FROM promised");
}

int stg_quota_check_copies(struct stg_service *service, const struct stg_dataset *dataset,
                           int old_copies, struct stg_error *err)
{
    STG_AUTO_CLAIMS claims = stg_claims_gather(service);
    struct stg_allowance allowance;
    uint64_t needed_bytes = stg_quota_overdrawn(stg_people_quotas(service->people), &claims,
                                                dataset->id, old_copies, &allowance);
    return needed_bytes == 0
               ? 0
               : refuse(service, dataset->name, needed_bytes, dataset->copies, &allowance,
                        "keep fewer copies, or free some of that quota", err);
}

/* A partial pin moves to whatever part is reserved, which is all of it beside a full pin. */
static int check_move(struct stg_service *service, int64_t dataset, uid_t user,
                      struct stg_error *err)
{
    struct stg_catalog *catalog = service->catalog;
    struct stg_version newest;
    if (!stg_version_load(catalog, stg_version_find(catalog, dataset, 0), &newest))
        return 0;
    bool whole =
        stg_db_number(catalog->db,
                      "SELECT 1 FROM pins p JOIN versions v ON v.id = version WHERE follows"
                      " AND dataset = ? AND NOT partial AND (p.user = ? OR NOT held)",
                      dataset, user);
    uint64_t bytes = whole ? newest.bytes : stg_tallies_sum(catalog, newest.id).reserved_bytes;
    struct stg_allowance allowance = allowance_for(service, user, &newest, true);
    if (bytes * newest.copies <= allowance.room_bytes)
        return 0;
    return refuse(service, stg_version_title(&newest).text, bytes * newest.copies, newest.copies,
                  &allowance, "the pin stays on the older version, and moves once the quota allows",
                  err);
}

static void release_pins(struct stg_service *service, int64_t dataset)
{
    STG_AUTO_NUMBERS users = stg_pins_followers(service->catalog, dataset, true);
    for (size_t i = 0; i < users.count; i++) {
        struct stg_error unused;
        if (check_move(service, dataset, (uid_t)users.items[i], &unused) == 0)
            stg_pin_set_held(service->catalog, dataset, (uid_t)users.items[i], false);
    }
}

void stg_quota_release_pins(struct stg_service *service)
{
    STG_AUTO_NUMBERS datasets = stg_db_numbers(
        service->catalog->db,
        "SELECT DISTINCT dataset FROM pins CROSS JOIN versions v ON v.id = version WHERE held");
    for (size_t i = 0; i < datasets.count; i++)
        release_pins(service, datasets.items[i]);
}

int stg_quota_explain_hold(struct stg_service *service, int64_t dataset, uid_t user,
                           struct stg_error *err)
{
    STG_AUTO_NUMBERS users = stg_pins_followers(service->catalog, dataset, true);
    for (size_t i = 0; i < users.count; i++)
        if (users.items[i] == user)
            return check_move(service, dataset, user, err);
    return 0;
}
