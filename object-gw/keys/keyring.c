#include "keys/keyring.h"

#include "keys/providers.h"
#include "shardstage/system.h"
#include "shardstage/threads.h"

#include <errno.h>
#include <signal.h>

/* Keys that the store refuses at once must not make a busy loop of their provider. */
#define REJECTED_SPACING_MS 1000
/* For keys that arrive expired: by a wrong clock, or from a metadata service that AWS has cut off
 * and whose last keys it goes on honouring. The store is the judge of those. */
#define OVERDUE_LIFE_MS 60000

struct stg_s3_keyring {
    const struct stg_gw_store *store;
    pthread_mutex_t lock;
    struct stg_s3_settings *settings; /* the latest; all below is about its plan */
    struct stg_s3_keys keys;
    bool rejected;
    int64_t expires_ms, renew_ms, started_ms;
    unsigned failures; /* of renewals, in a row */
    struct stg_error error;
    int64_t skew_s;

    pthread_t thread;
    bool running, joinable;
    _Atomic bool cancelled;
};

struct stg_s3_keyring *stg_s3_keyring_new(const struct stg_gw_store *store)
{
    struct stg_s3_keyring *keyring = stg_alloc(1, sizeof *keyring);
    keyring->store = store;
    pthread_mutex_init(&keyring->lock, NULL);
    return keyring;
}

void stg_s3_keyring_free(struct stg_s3_keyring *keyring)
{
    keyring->cancelled = true;
    if (keyring->joinable)
        pthread_join(keyring->thread, NULL);
    stg_s3_settings_release(keyring->settings);
    stg_s3_keys_clear(&keyring->keys);
    pthread_mutex_destroy(&keyring->lock);
    free(keyring);
}

static int obtain(struct stg_s3_errand *errand, struct stg_error *err)
{
    static int (*const first_steps[])(struct stg_s3_errand *, struct stg_error *) = {
        [STG_S3_PROCESS] = stg_s3_run_process,
        [STG_S3_CONTAINER] = stg_s3_ask_container,
        [STG_S3_INSTANCE] = stg_s3_ask_instance,
    };
    const struct stg_s3_plan *plan = &errand->settings->plan;
    errand->grant.keys = stg_s3_keys_copy(&plan->keys);
    int rc = first_steps[plan->provider] ? first_steps[plan->provider](errand, err) : 0;
    for (size_t i = 0; rc == 0 && i < plan->role_count; i++)
        rc = stg_s3_assume_role(errand, &plan->roles[i], err);
    return rc;
}

static void accept_grant(struct stg_s3_keyring *keyring, const struct stg_s3_errand *errand)
{
    int64_t now_ms = stg_now_ms();
    int64_t left_ms = (errand->grant.expires_s - errand->skew_s) * 1000 - stg_wall_ms();
    if (left_ms <= 0)
        left_ms = OVERDUE_LIFE_MS;
    bool lasts = errand->grant.expires_s == 0;
    stg_s3_keys_clear(&keyring->keys);
    keyring->keys = stg_s3_keys_copy(&errand->grant.keys);
    keyring->expires_ms = lasts ? INT64_MAX : now_ms + left_ms;
    keyring->renew_ms = lasts ? INT64_MAX : now_ms + stg_s3_renewal_delay_ms(left_ms);
    keyring->rejected = false;
    keyring->failures = 0;
}

static void note_failure(struct stg_s3_keyring *keyring, const struct stg_error *error)
{
    int64_t now_ms = stg_now_ms();
    int64_t left_ms = keyring->rejected ? 0 : keyring->expires_ms - now_ms;
    keyring->error = *error;
    keyring->renew_ms = now_ms + stg_s3_renewal_retry_ms(left_ms, ++keyring->failures);
}

static void *renew(void *argument)
{
    struct stg_s3_keyring *keyring = argument;
    pthread_mutex_lock(&keyring->lock);
    STG_AUTO(stg_s3_settings_releasep)
    struct stg_s3_settings *settings = stg_s3_settings_hold(keyring->settings);
    struct stg_s3_errand errand = { .config = keyring->store->config,
                                    .settings = settings,
                                    .timeout_ms = keyring->store->settings->timeout_ms,
                                    .cancelled = &keyring->cancelled,
                                    .skew_s = keyring->skew_s };
    pthread_mutex_unlock(&keyring->lock);
    struct stg_error err;
    int rc = obtain(&errand, &err);

    STG_HOLD(&keyring->lock);
    bool wanted = stg_s3_plan_equal(&settings->plan, &keyring->settings->plan);
    if (wanted && rc == 0)
        accept_grant(keyring, &errand);
    else if (wanted)
        note_failure(keyring, &err);
    stg_s3_keys_clear(&errand.grant.keys);
    keyring->skew_s = errand.skew_s;
    keyring->running = false;
    return NULL;
}

static void start_renewal(struct stg_s3_keyring *keyring)
{
    if (keyring->joinable) /* it has given up the lock, which is all but its last act */
        pthread_join(keyring->thread, NULL);
    sigset_t all, before; /* signals stay with the program's own threads */
    struct stg_error err;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int rc = stg_spawn(&keyring->thread, "keys", renew, keyring, &err);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    keyring->running = keyring->joinable = rc == 0;
    keyring->started_ms = stg_now_ms();
    if (rc < 0)
        note_failure(keyring, &err);
}

static void follow(struct stg_s3_keyring *keyring, struct stg_s3_settings *settings)
{
    if (settings == keyring->settings)
        return;
    if (!keyring->settings || !stg_s3_plan_equal(&settings->plan, &keyring->settings->plan)) {
        stg_s3_keys_clear(&keyring->keys);
        keyring->rejected = false;
        keyring->expires_ms = keyring->renew_ms = 0;
        keyring->failures = 0;
    }
    stg_s3_settings_release(keyring->settings);
    keyring->settings = stg_s3_settings_hold(settings);
}

static bool has_usable_keys(const struct stg_s3_keyring *keyring)
{
    const struct stg_s3_plan *plan = &keyring->settings->plan;
    bool outlive = plan->provider == STG_S3_INSTANCE && plan->role_count == 0;
    return keyring->keys.access_key && !keyring->rejected &&
           (stg_now_ms() < keyring->expires_ms || (outlive && keyring->failures > 0));
}

static enum stg_s3_fault explain_lack(const struct stg_s3_keyring *keyring, struct stg_error *err)
{
    const struct stg_s3_plan *plan = &keyring->settings->plan;
    bool had_keys = keyring->keys.access_key != NULL;
    if (keyring->failures == 0) {
        stg_error_set(err, EHOSTUNREACH, "check it, or raise the store's timeout",
                      "no credentials have come from %s in time", plan->origin);
        return STG_S3_PASSING;
    }
    *err = keyring->error;
    enum stg_s3_fault fault = err->code == EAGAIN         ? STG_S3_PASSING
                              : err->code == EHOSTUNREACH ? STG_S3_UNREACHABLE
                              : had_keys                  ? STG_S3_EXPIRED
                                                          : STG_S3_DENIED;
    if (plan->last_resort && !had_keys && fault != STG_S3_PASSING) {
        stg_error_set(err, EACCES, STG_S3_NO_KEYS_REMEDY,
                      "no credentials in the environment or the profile, and %s", err->cause);
        fault = STG_S3_DENIED;
    } else {
        err->code = err->code == EACCES ? EACCES : EHOSTUNREACH;
        stg_error_wrap(err, had_keys ? "the credentials have expired and were not renewed"
                                     : "no credentials");
    }
    return keyring->running ? STG_S3_PASSING : fault;
}

int stg_s3_keyring_get(struct stg_s3_keyring *keyring, struct stg_s3_settings *settings,
                       struct stg_s3_keys *out, enum stg_s3_fault *fault, struct stg_error *err)
{
    if (stg_s3_plan_is_fixed(&settings->plan)) {
        *out = stg_s3_keys_copy(&settings->plan.keys);
        return 0;
    }
    STG_HOLD(&keyring->lock);
    follow(keyring, settings);
    if (!keyring->running && stg_now_ms() >= keyring->renew_ms)
        start_renewal(keyring);
    if (has_usable_keys(keyring)) {
        *out = stg_s3_keys_copy(&keyring->keys);
        return 0;
    }
    *fault = explain_lack(keyring, err);
    return stg_error_wrap(err, "store '%s'", keyring->store->settings->name);
}

void stg_s3_keyring_reject(struct stg_s3_keyring *keyring, const struct stg_s3_keys *keys)
{
    STG_HOLD(&keyring->lock);
    if (!keyring->keys.access_key || !stg_s3_keys_equal(keys, &keyring->keys))
        return;
    keyring->rejected = true;
    keyring->renew_ms = STG_MIN(keyring->renew_ms, keyring->started_ms + REJECTED_SPACING_MS);
}
