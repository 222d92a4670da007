/* Proofs, the conventions of the JSON, and the API client against a server that answers once. */
#include "check.h"

#include "shardstage/api.h"
#include "shardstage/net.h"
#include "shardstage/proof.h"
#include "shardstage/term.h"

#include <poll.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/socket.h>

#define NOW_MS INT64_C(1767225600000)
#define PATIENCE_MS 30000

static const struct stg_key key = { { 1 } }, other_key = { { 2 } };

TEST(a_daemons_proof_holds_only_for_its_request_key_and_time)
{
    const struct stg_digest request = stg_digest_of_request("PUT", "/a", "{}", 2);
    const struct stg_digest others[] = { stg_digest_of_request("GET", "/a", "{}", 2),
                                         stg_digest_of_request("PUT", "/b", "{}", 2),
                                         stg_digest_of_request("PUT", "/a", NULL, 0) };
    STG_AUTO_FREE char *proof = stg_proof_of_daemon(&key, &request, NOW_MS);
    STG_AUTO_FREE char *second = stg_proof_of_daemon(&key, &request, NOW_MS);
    struct stg_error err;
    uint64_t nonce = 0, next = 0;
    assert_ok(stg_proof_check_daemon(&key, proof, &request, NOW_MS, &nonce, &err));
    assert_ok(
        stg_proof_check_daemon(&key, second, &request, NOW_MS + STG_PROOF_WINDOW_MS, &next, &err));
    assert_int_not_equal(nonce, next);
    EACH (it, others)
        assert_fails(stg_proof_check_daemon(&key, proof, it, NOW_MS, &nonce, &err), EACCES, "key");
    assert_fails(stg_proof_check_daemon(&other_key, proof, &request, NOW_MS, &nonce, &err), EACCES,
                 "key");
    for (int sign = -1; sign <= 1; sign += 2) {
        int64_t then_ms = NOW_MS + sign * (STG_PROOF_WINDOW_MS + 1);
        assert_fails(stg_proof_check_daemon(&key, proof, &request, then_ms, &nonce, &err), EACCES,
                     "time");
    }
}

TEST(no_altered_proof_passes)
{
    const struct stg_digest request = stg_digest_of_request("GET", "/", NULL, 0);
    STG_AUTO_FREE char *proof = stg_proof_of_daemon(&key, &request, NOW_MS);
    uint64_t seed = 1, nonce = 0;
    for (int i = 0; i < 2000; i++) {
        STG_AUTO_FREE char *altered = mutate(&seed, proof);
        struct stg_error err;
        if (strcasecmp(altered, proof) != 0)
            assert_fails(stg_proof_check_daemon(&key, altered, &request, NOW_MS, &nonce, &err),
                         EACCES, "key");
    }
}

TEST(without_munge_nobody_is_vouched_for)
{
    const struct stg_digest request = { { 0 } };
    const char *absent = here("^/munge.sock");
    struct stg_error err;
    char *proof = NULL;
    uid_t uid;
    gid_t gid;
    assert_fails(stg_proof_of_person(absent, &request, &proof, &err), EACCES, "MUNGE");
    assert_fails(stg_proof_check_person(absent, "", &request, &uid, &gid, &err), EACCES, "who");
    assert_fails(stg_proof_check_person(absent, "Munge MUNGE:x:", &request, &uid, &gid, &err),
                 EACCES, "MUNGE");
}

TEST(any_bytes_make_json_that_can_be_read_again)
{
    uint64_t seed = 2;
    for (int i = 0; i < 3000; i++) {
        char text[24];
        struct stg_error sent, err;
        uint64_t slots = draw(&seed) >> i % 64;
        draw_text(&seed, i % 2 ? "\x80\xa0\xbf\xc2\xe0\xed\xf0\xf4\x8f\x90%s" : NULL, text,
                  sizeof text);
        stg_error_set(&sent, ESTALE, "refresh", "%s", text);
        STG_AUTO_JSON json_t *made =
            json_pack("{so so}", "e", stg_json_from_error(&sent), "s", stg_json_from_slots(slots));
        STG_AUTO_FREE char *dumped = json_dumps(made, 0);
        STG_AUTO_JSON json_t *back = json_loads(dumped, 0, NULL);
        assert_int_equal(stg_json_to_error(json_object_get(back, "e"), &err), -ESTALE);
        assert_made(stg_text_utf8(text), err.cause);
        assert_int_equal(stg_json_slots(back, "s"), slots);
    }
}

TEST(a_field_that_is_missing_or_malformed_reads_as_nothing)
{
    STG_AUTO_JSON json_t *object = json_pack("{si ss ss}", "n", 1, "a", "-1", "b", "fz");
    assert_string_equal(stg_json_string(object, "n"), "");
    assert_string_equal(stg_json_string(NULL, "n"), "");
    assert_int_equal(stg_json_int(object, "a"), 0);
    assert_false(stg_json_bool(object, "n"));
    assert_int_equal(stg_json_slots(object, "a") | stg_json_slots(object, "b"), 0);
}

struct server {
    int status;
    const char *body;
    const struct stg_key *key; /* signs the reply */
    size_t missing_bytes;      /* promised, and never sent */
    const char *term;          /* as the proof covers it */
    const char *altered_term;

    int listener;
    pthread_t thread;
    char request[4096];
    char authorization[256];
};

static bool request_is_whole(const char *text)
{
    const char *body = strstr(text, "\r\n\r\n"), *length = strstr(text, "Content-Length:");
    return body && (!length || strlen(body + 4) >= strtoul(strchr(length, ' '), NULL, 10));
}

static void *answer_once(void *context)
{
    struct server *server = context;
    poll(&(struct pollfd){ server->listener, POLLIN, 0 }, 1, PATIENCE_MS);
    STG_AUTO_CLOSE int fd = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC);
    for (size_t used = 0; !request_is_whole(server->request); used = strlen(server->request))
        if (read(fd, server->request + used, sizeof server->request - 1 - used) <= 0)
            return NULL;
    const char *header = strstr(server->request, "Authorization: ");
    if (header)
        sscanf(header, "Authorization: %255[^\r]", server->authorization);
    struct stg_digest body = stg_digest_of(server->body, strlen(server->body));
    const char *term = server->term ? server->term : "";
    STG_AUTO_FREE char *subject = stg_format("%s%s", server->authorization, term);
    STG_AUTO_FREE char *proof =
        server->key ? stg_proof_of_reply(server->key, subject, server->status, &body)
                    : stg_copy("");
    dprintf(fd,
            "HTTP/1.1 %d X\r\n" STG_PROOF_HEADER ": %s\r\n" STG_TERM_HEADER
            ": %s\r\nContent-Length: %zu\r\n\r\n%s",
            server->status, proof, server->altered_term ? server->altered_term : term,
            strlen(server->body) + server->missing_bytes, server->body);
    return NULL;
}

static void start_server(struct server *server, const char *address)
{
    struct stg_error err;
    server->listener = stg_listen(here(address), &err);
    assert_ok(server->listener);
    assert_int_equal(pthread_create(&server->thread, NULL, answer_once, server), 0);
}

static void join_server(struct server *server)
{
    pthread_join(server->thread, NULL);
    close(server->listener);
}

static struct stg_api *client(const struct stg_key *own_key, const char *more)
{
    STG_AUTO_FREE char *text =
        stg_format("[cluster]\nrun_dir = ^\nmunge_socket = ^/munge.sock\n%s", more);
    STG_AUTO(stg_config_releasep) struct stg_config *config = config_of(text, "");
    return stg_api_new(config, own_key);
}

static int call(struct server *server, const struct stg_key *own_key, json_t **reply,
                struct stg_error *err)
{
    STG_AUTO(stg_api_freep) struct stg_api *api = client(own_key, "");
    STG_AUTO_JSON json_t *body = json_pack("{si}", "n", 1);
    start_server(server, "^/orchestrator.sock");
    int rc = stg_api_call(api, "PUT", "/v1/x/../a%2Fb", body, PATIENCE_MS, reply, err);
    join_server(server);
    return rc;
}

TEST(a_daemons_call_proves_the_bytes_that_it_sends)
{
    struct server server = { 200, "{\"m\": 2}", .key = &key };
    const struct stg_digest sent = stg_digest_of_request("PUT", "/v1/x/../a%2Fb", "{\"n\":1}", 7);
    STG_AUTO_JSON json_t *reply = NULL;
    struct stg_error err;
    uint64_t nonce = 0;
    assert_ok(call(&server, &key, &reply, &err));
    assert_int_equal(stg_json_int(reply, "m"), 2);
    assert_contains(server.request, "PUT /v1/x/../a%2Fb HTTP/1.1");
    assert_contains(server.request, "\r\n\r\n{\"n\":1}");
    assert_ok(
        stg_proof_check_daemon(&key, server.authorization, &sent, stg_wall_ms(), &nonce, &err));
}

TEST(each_kind_of_bad_reply_has_its_error)
{
    static const char refusal[] = "{\"error\": {\"code\": \"ENOSPC\", \"cause\": \"100%s full\"}}";
    static const struct {
        const struct stg_key *own_key, *servers_key;
        int status;
        const char *body;
        size_t missing_bytes;
        int code;
        const char *words;
    } cases[] = {
        { NULL, NULL, 507, refusal, 0, ENOSPC, "100%s full" },
        { &key, &key, 507, refusal, 0, ENOSPC, "100%s full" },
        { &key, NULL, 507, refusal, 0, EACCES, "do not trust each other" },
        { &key, NULL, 200, "{}", 0, EACCES, "does not prove the cluster key" },
        { &key, &other_key, 200, "{}", 0, EACCES, "does not prove the cluster key" },
        { NULL, NULL, 200, "<html>", 0, EPROTO, "no JSON" },
        { NULL, NULL, 502, "", 0, EPROTO, "502" },
        { NULL, NULL, 200, "{}", 5, EHOSTUNREACH, "lost the orchestrator" },
    };
    EACH (it, cases) {
        struct server server = { it->status, it->body, .key = it->servers_key,
                                 .missing_bytes = it->missing_bytes };
        struct stg_error err;
        assert_fails(call(&server, it->own_key, NULL, &err), it->code, it->words);
    }
}

static int call_in_term(const char *term, const char *altered_term, struct stg_error *err)
{
    struct server server = { 200, "{}", &key, .term = term, .altered_term = altered_term };
    return call(&server, &key, NULL, err);
}

TEST(a_daemon_takes_no_answer_from_an_earlier_term_even_after_a_restart)
{
    STG_AUTO(stg_strings_clear) struct stg_strings files = { 0 };
    stg_strings_add(&files, here("^/term"));
    struct stg_error err;
    stg_witness_keep_in(&files, &key);
    assert_ok(call_in_term("20 3", NULL, &err));
    assert_fails(call_in_term("20 3", "99 3", &err), EACCES, "does not prove");

    stg_witness_keep_in(&files, &key);
    assert_fails(call_in_term("19 7", NULL, &err), EHOSTUNREACH, "has been replaced");
    struct server server = { 200, "{}", &key, .term = "21 1" };
    assert_ok(call(&server, &key, NULL, &err));
    assert_contains(server.request, "?term=20&last_version=3 HTTP");
    assert_int_equal(stg_witness_knows().last_version, 3);

    stg_witness_keep_in(&files, &other_key); /* the drive has gone to another cluster */
    assert_int_equal(stg_witness_knows().number, 0);
}

TEST(a_download_replaces_the_file_and_is_vouched_for)
{
    const struct stg_key *const signers[] = { &key, &other_key };
    EACH (it, signers) {
        struct server server = { 200, "bytes", .key = *it };
        struct stg_error err;
        char text[32] = "";
        STG_AUTO_CLOSE int fd = memfd_create("download", MFD_CLOEXEC);
        dprintf(fd, "longer, older contents");
        start_server(&server, "127.0.0.1:0");
        STG_AUTO_FREE char *line =
            stg_format("orchestrator = 127.0.0.1:%d", stg_socket_port(server.listener));
        STG_AUTO(stg_api_freep) struct stg_api *api = client(&key, line);
        int rc = stg_api_download(api, "/v1/m", fd, PATIENCE_MS, &err);
        join_server(&server);
        assert_int_equal(rc, *it == &key ? 0 : -EACCES);
        stg_pread_all(fd, text, sizeof text - 1, 0);
        assert_string_equal(text, "bytes");
    }
}

static bool give_up(void *context)
{
    return ++*(int *)context == 2;
}

TEST(no_call_waits_on_an_orchestrator_that_is_gone_or_silent)
{
    STG_AUTO(stg_api_freep) struct stg_api *api = client(NULL, "");
    struct stg_error err;
    int asked = 0;
    assert_fails(stg_api_call(api, "GET", "/", NULL, PATIENCE_MS, NULL, &err), EHOSTUNREACH,
                 "cannot reach");
    assert_contains(err.remedy, "shardstage up");
    STG_AUTO_CLOSE int silent = stg_listen(here("^/orchestrator.sock"), &err);
    assert_ok(silent);
    assert_fails(stg_api_call(api, "GET", "/", NULL, 30, NULL, &err), ETIMEDOUT, "in time");
    stg_api_on_wait(api, give_up, &asked);
    assert_fails(stg_api_call(api, "GET", "/", NULL, PATIENCE_MS, NULL, &err), ECANCELED,
                 "stopped");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_daemons_proof_holds_only_for_its_request_key_and_time),
        cmocka_unit_test(no_altered_proof_passes),
        scratch_test(without_munge_nobody_is_vouched_for),
        cmocka_unit_test(any_bytes_make_json_that_can_be_read_again),
        cmocka_unit_test(a_field_that_is_missing_or_malformed_reads_as_nothing),
        scratch_test(a_daemons_call_proves_the_bytes_that_it_sends),
        scratch_test(each_kind_of_bad_reply_has_its_error),
        scratch_test(a_daemon_takes_no_answer_from_an_earlier_term_even_after_a_restart),
        scratch_test(a_download_replaces_the_file_and_is_vouched_for),
        scratch_test(no_call_waits_on_an_orchestrator_that_is_gone_or_silent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
