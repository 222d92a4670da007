"""Temporary keys from each provider. Every provider is a stand-in on loopback."""

import calendar
import time

import pytest

from support import machine, needs
from support.faulty_s3 import FaultyS3, Reply, error_reply, is_any, is_read
from support.issuer import PROVIDERS, ROLE, ROLES_PATH, Issuer
from support.probe import probe
from support.reading import assert_identical
from support.shards import KIB, random_files
from support.waiting import wait_until

FILES = random_files(40, KIB)
FIRST = min(FILES)


@pytest.fixture(scope="module")
def source(minio):
    return minio.new_bucket().put_all("d/", FILES)


@pytest.fixture
def proxy(minio, sandbox):
    with FaultyS3(minio) as faulty:
        sandbox.env |= faulty.env
        yield faulty


@pytest.fixture
def issuer(proxy):
    with Issuer(proxy.server) as stand_in:
        yield stand_in


def token_of(request):
    return request.headers.get("x-amz-security-token")


def assert_no_secret(text, issuer):
    secrets = [keys[name] for keys in issuer.issued for name in ("SecretAccessKey", "SessionToken")]
    assert not [word for word in [*secrets, issuer.token, issuer.server.secret_key] if word in text]


@pytest.mark.parametrize("provider", PROVIDERS)
def test_one_grant_serves_every_request(sandbox, proxy, issuer, source, provider):
    issuer.select(provider, sandbox)
    assert probe(sandbox, source).files == FILES
    [keys] = issuer.issued
    assert {token_of(request) for request in proxy.requests} == {keys["SessionToken"]}


@pytest.mark.parametrize("provider", PROVIDERS)
def test_keys_are_renewed_before_they_expire_and_no_read_waits(
    sandbox, proxy, issuer, source, provider
):
    """The store sends one byte a request until it sees new keys. Their provider holds those back
    until the store has seen the old ones again, as it would not if renewing blocked the client."""
    issuer.select(provider, sandbox)
    issuer.lifetime = 4
    asked_at = []

    def renewal(_request, forward):
        asked_at.append(time.time())
        reads = len(proxy.reads)
        wait_until(lambda: len(proxy.reads) > reads, "a read during the renewal")
        return forward()

    def dribble(request, forward):
        if token_of(request) != issuer.issued[0]["SessionToken"]:
            return forward()
        issuer.rotate_token("second-proof")  # from the second time on, the first is refused
        issuer.lifetime = 3600
        time.sleep(0.05)
        reply = forward()
        reply.stop_at = 1.5 / len(reply.body)
        return reply

    issuer.intercept(renewal, when=lambda _: len(issuer.issued) == 1, times=1)
    proxy.intercept(dribble)
    assert probe(sandbox, source + FIRST).files == {FIRST: FILES[FIRST]}
    expiry = time.strptime(issuer.issued[0]["Expiration"], "%Y-%m-%dT%H:%M:%SZ")
    assert len(issuer.issued) == 2 and asked_at[0] < calendar.timegm(expiry)


def test_keys_that_the_store_calls_expired_are_renewed_once_for_all(sandbox, proxy, issuer, source):
    issuer.select("container", sandbox)

    def is_old(request):
        return is_read(request) and token_of(request) == issuer.issued[0]["SessionToken"]

    proxy.fail(400, "ExpiredToken", when=is_old)
    assert probe(sandbox, source).files == FILES
    assert len(issuer.issued) == 2


def test_a_provider_that_is_throttled_is_asked_again(sandbox, issuer, source):
    issuer.select("web-identity", sandbox)
    throttled = b"<ErrorResponse><Error><Code>Throttling</Code></Error></ErrorResponse>"
    issuer.intercept(lambda *_: Reply(400, throttled), when=is_any, times=1)
    assert probe(sandbox, source, read=False).sizes
    issuer.fail(503, None, when=is_any)
    assert "HTTP 503" in probe(sandbox, source, expect=7, timeout="500ms").message


@pytest.mark.parametrize(
    ("provider", "words"),
    [
        ("process", "the credential_process ended with status 1"),
        ("role", f"cannot assume role {ROLE}: STS at http://127.0.0.1"),
        ("web-identity", "answered HTTP 403 AccessDenied"),
        ("container", "the container's agent answered HTTP 403"),
        ("instance", "no credentials in the environment or the profile, and the instance's"),
    ],
    ids=PROVIDERS,
)
def test_a_provider_that_refuses_is_named(sandbox, proxy, issuer, source, provider, words):
    issuer.select(provider, sandbox)
    issuer.intercept(lambda *_: error_reply(403, "AccessDenied", Message=issuer.token), when=is_any)
    message = probe(sandbox, source, expect=4).message
    assert words in message and len(issuer.requests) == 1 and not proxy.requests
    assert_no_secret(message, issuer)


def test_a_role_is_assumed_at_the_stores_own_endpoint(sandbox, proxy, issuer, source):
    """MinIO checks the signature of this AssumeRole."""
    issuer.select("role", sandbox)
    env = {"AWS_ENDPOINT_URL_STS": None, "AWS_ENDPOINT_URL": None}
    env["https_proxy"] = issuer.endpoint  # should it try AWS, the request stays on this machine
    assert probe(sandbox, source, env=env, endpoint=proxy.endpoint).files == FILES
    assert proxy.requests[0].method == "POST" and all(map(token_of, proxy.reads))
    assert not issuer.requests


def test_a_chain_of_roles_signs_each_step_with_the_keys_before(sandbox, issuer, source):
    issuer.select("instance", sandbox)
    sandbox.env["AWS_CONFIG_FILE"].write_text(
        f"[default]\nrole_arn = {ROLE}\nsource_profile = hop\nexternal_id = a&b=c\n"
        "duration_seconds = 900\nrole_session_name = ada\n"
        f"[profile hop]\nrole_arn = {ROLE}-hop\ncredential_source = Ec2InstanceMetadata\n"
    )
    assert probe(sandbox, source).files == FILES
    steps = [request for request in issuer.requests if request.method == "POST"]
    assert [*map(token_of, steps)] == [keys["SessionToken"] for keys in issuer.issued[:2]]
    assert issuer.forms[1] == {
        "Action": "AssumeRole",
        "Version": "2011-06-15",
        "RoleArn": ROLE,
        "RoleSessionName": "ada",
        "ExternalId": "a&b=c",
        "DurationSeconds": "900",
    }


def test_a_host_with_no_role_is_told_to_give_keys(sandbox, issuer, source):
    issuer.select("instance", sandbox)
    closed = machine.ReservedPort()
    absent = {"AWS_EC2_METADATA_SERVICE_ENDPOINT": f"http://127.0.0.1:{closed.number}"}
    assert "set AWS_ACCESS_KEY_ID" in probe(sandbox, source, expect=4, env=absent).message
    closed.close()
    probe(sandbox, source, expect=4, env={"AWS_EC2_METADATA_DISABLED": "True"})
    assert not issuer.requests
    issuer.fail(404, None, when=lambda request: request.path == ROLES_PATH)
    assert "has no role" in probe(sandbox, source, expect=4).message


@pytest.mark.parametrize("provider", ["container", "instance"])
def test_the_hosts_own_agents_are_not_asked_through_a_proxy(
    sandbox, proxy, issuer, source, provider
):
    issuer.select(provider, sandbox)
    assert probe(sandbox, source, read=False, env={"http_proxy": proxy.endpoint}).sizes
    assert all(request.path.startswith("/test-") for request in proxy.requests)


def test_a_process_that_misbehaves_is_named_and_never_quoted(sandbox, issuer, source):
    issuer.select("process", sandbox)
    pid_file = sandbox.root / "pid"
    for command, status, words in [
        ("echo hunter2 && echo hunter2 >&2", 4, "did not give a JSON object"),
        ("/absent/hunter2", 4, "was not found"),
        ("yes hunter2", 4, "printed more than 256"),
        (f"sleep 60 & echo $! >{pid_file} && wait", 7, "credential_process"),
    ]:
        sandbox.env["AWS_CONFIG_FILE"].write_text(f"[default]\ncredential_process = {command}\n")
        timeout = "500ms" if status == 7 else "30s"
        message = probe(sandbox, source, expect=status, timeout=timeout).message
        assert words in message and "hunter2" not in message
    wait_until(lambda: not machine.is_alive(int(pid_file.read_text())), "its child to be killed")


def test_daemons_outlive_their_keys_and_say_why_when_none_come(make_cluster, proxy, issuer, source):
    needs.fuse()
    cluster = make_cluster(env=proxy.env, start=False)
    issuer.select("web-identity", cluster)
    assert f"with keys from role {ROLE}" in cluster.up(settings={"store.timeout": "2s"}).stdout
    cluster.run("pin", "first", source + "0000*")
    cluster.run("add", "all", source)
    old = {keys["SessionToken"] for keys in issuer.issued}
    proxy.fail(400, "ExpiredToken", when=lambda request: token_of(request) in old)
    issuer.fail(400, "ExpiredTokenException", when=is_any)

    message = cluster.run("pin", "all", expect=1).stderr
    assert "expired and were not renewed" in message and "ExpiredTokenException" in message

    issuer.heal()
    wait_until(lambda: cluster.run("pin", "all", expect=None).returncode == 0, "a renewal")
    assert_identical(cluster.path("all"), FILES)
    logs = "".join(path.read_text() for path in cluster.log_files())
    assert_no_secret(message + logs, issuer)
