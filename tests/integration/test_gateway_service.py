"""The gateway as a service: who gets in, its limits, and what it does when other parts fail."""

import contextlib
import http.client
import os
import pwd
import signal
import socket
import sqlite3
import ssl

import pytest

from support import machine, needs
from support.certificates import self_signed
from support.cluster import Cluster
from support.directory import SlowDirectory
from support.gateway import GatewayUser
from support.metrics import scrape
from support.sandbox import NOBODY
from support.shards import KIB, MIB, random_bytes
from support.stores import Directory
from support.waiting import wait_until

BIG = random_bytes(24 * MIB)  # more than a socket's buffers hold
FILES = {"big": BIG, "small": b"small"}
ADA, BOB = (pwd.getpwnam(name).pw_uid for name in ("daemon", "bin"))


def slow_download(user, target="/set/big"):
    return user.begin("GET", target, receive_buffer=4 * KIB)


def assert_breaks_off(download):
    with download, pytest.raises((http.client.IncompleteRead, ConnectionResetError)):
        download.read()


def is_closed(link):
    with contextlib.suppress(ConnectionResetError):
        try:
            return link.recv(1, socket.MSG_DONTWAIT) == b""
        except BlockingIOError:
            return False
    return True


def in_flight(cluster):
    return scrape(cluster, "gateway")("gateway_requests_in_flight")


@pytest.fixture(scope="module")
def shared(programs):
    """`set` is private to root, and cached. A rule lets the group `bin` read `team`."""
    needs.root()
    with Cluster(programs) as cluster:
        store = cluster.source = Directory(cluster.root / "source")
        cluster.rule = {"store.files.allow": f"@bin {store.put_all('team/', FILES)}"}
        cluster.up("--gateway", settings=cluster.rule | {"gateway.max_requests": 8})
        cluster.run("pin", "set", store.put_all("set/", FILES))
        cluster.run("pin", "team", store.url("team/"))
        yield cluster


@pytest.fixture
def cluster(shared, show_logs):
    return show_logs(shared)


def test_a_key_reads_what_its_user_may_and_a_withdrawn_rule_ends_that(cluster):
    ada, bob = GatewayUser(cluster, uid=ADA), GatewayUser(cluster, uid=BOB)
    assert [bucket["Name"] for bucket in bob.boto3().list_buckets()["Buckets"]] == ["team"]
    assert bob.get("/team/small").body == b"small"
    for target in ("/team", "/team/small", "/team--v1/small", "/team?location", "/absent"):
        assert ada.get(target).refusal == (404, "NoSuchBucket")

    download = slow_download(bob, "/team/big")
    cluster.up(settings={"store.files.allow": ""})
    wait_until(lambda: in_flight(cluster) == 0, "the download to be ended")
    assert_breaks_off(download)
    assert bob.get("/team/small").refusal == (404, "NoSuchBucket")

    cluster.run("set", "team", "--public")
    assert ada.get("/team/small").body == b"small"


def test_revoking_or_rotating_ends_a_key_its_urls_and_its_downloads(cluster):
    root, ada = GatewayUser(cluster), GatewayUser(cluster, uid=ADA)
    assert GatewayUser(cluster).key == root.key
    assert cluster.run("s3-credentials").stdout.split()[1::2] == [
        root.key[name] for name in ("endpoint", "access_key", "secret_key")
    ]
    url = root.boto3().generate_presigned_url("get_object", {"Bucket": "set", "Key": "small"})
    download = slow_download(root)

    cluster.run("s3-credentials", "--revoke", "--user", "root", uid=ADA, expect=4)
    cluster.run("s3-credentials", "--user", "daemon", expect=2)
    assert root.fetch(url).body == b"small"
    successor = GatewayUser(cluster, "--rotate")
    assert successor.get("/set/small").body == b"small"
    assert root.get("/set/small").refusal == root.fetch(url).refusal == (403, "InvalidAccessKeyId")
    wait_until(lambda: in_flight(cluster) == 0, "the download to be ended")
    assert_breaks_off(download)

    revoked = cluster.json("s3-credentials", "--revoke", "--user", "daemon")
    assert revoked == {"user": "daemon", "revoked": ada.key["access_key"]}
    wait_until(lambda: ada.get("/").status == 403, "the key to be refused")
    assert cluster.json("s3-credentials", "--revoke", uid=ADA)["revoked"] is None

    kept = [
        path
        for name in ("state", "log", "gateway", "view")
        for path in (cluster.dir / name).rglob("*")
    ]
    written = b"".join(path.read_bytes() for path in kept if path.is_file())
    assert successor.key["access_key"].encode() in written
    for secret in (root.key["secret_key"], successor.key["secret_key"], url.rpartition("=")[2]):
        assert secret.encode() not in written


def test_a_frozen_bucket_and_a_listing_under_way_keep_their_version(cluster):
    user = GatewayUser(cluster)
    cluster.run("pin", "moving", cluster.source.put_all("moving/", {"a": b"1", "c": b"1"}))
    token = user.get("/moving?list-type=2&max-keys=1").field("NextContinuationToken")
    cluster.run("pin", "moving@1")
    cluster.source.put_all("moving/", {"a": b"22", "b": b"22"})
    cluster.run("refresh", "moving")

    assert user.get("/moving--v2/a").body == user.get("/moving/a").body == b"22"
    assert user.get("/moving--v1/a").body == b"1"
    assert user.get("/moving--v1/b").refusal == (404, "NoSuchKey")
    rest = user.boto3().list_objects_v2(Bucket="moving", ContinuationToken=token)
    assert [item["Key"] for item in rest["Contents"]] == ["c"]
    assert user.get(f"/moving--v2?continuation-token={token}&list-type=2").status == 400


def test_one_user_cannot_take_every_place_nor_can_strangers(cluster):
    root, bob = GatewayUser(cluster), GatewayUser(cluster, uid=BOB)
    with contextlib.ExitStack() as stack:
        downloads = [stack.enter_context(slow_download(root)) for _ in range(6)]
        assert root.get("/set/small").refusal == (503, "SlowDown")
        cluster.run("unpin", "set")
        cluster.run("evict", "set", expect=None)
        assert cluster.show("set")["cached_bytes"] > len(BIG)
        cluster.run("pin", "set")
        strangers = [stack.enter_context(root.connect()) for _ in range(40)]
        assert bob.get("/").status == 200
        for link in strangers:
            link.setblocking(False)
        assert all(map(is_closed, strangers[:30])) and not is_closed(strangers[-1])
        assert downloads[0].read() == BIG
    wait_until(lambda: root.get("/set/small").status == 200, "room for root")


def test_a_cache_file_that_is_cut_short_breaks_its_download_and_spares_the_next(cluster):
    user, data = GatewayUser(cluster), BIG[1:]
    cluster.run("pin", "cut", cluster.source.put_all("cut/", {"big": data}))
    [cached] = [path for path in cluster.cache.rglob("*") if path.stat().st_size == len(data)]
    download = slow_download(user, "/cut/big")
    os.truncate(cached, 12 * MIB)
    assert_breaks_off(download)
    assert user.get("/cut/big").body == data


def test_it_serves_without_the_orchestrator_and_the_store_even_after_a_restart(cluster):
    user = GatewayUser(cluster)
    assert f"{user.endpoint} on " in cluster.run("status").stdout
    assert user.get("/set/small").status == 200
    saved = cluster.dir / "gateway/namespace.json"
    wait_until(lambda: user.key["access_key"] in saved.read_text(), "the key to be saved")
    cluster.kill("orchestrator")
    with cluster.source.switched_off():
        assert user.get("/set/big").body == BIG
        cluster.kill("gateway")
        again = cluster.spawn("sh", "-c", "exec shardstage-gateway --ready-fd 3 3>&1", text=False)
        assert again.stdout.read(4) == bytes(4)
        assert user.get("/set/big").body == BIG
        assert user.get("/set?list-type=2").field("KeyCount") == "2"
    with slow_download(user) as download:
        again.terminate()
        assert again.wait(10) == 0
        assert_breaks_off(download)
    assert cluster.json("up", "--dir", cluster.dir)["gateway"] == user.endpoint


def test_a_key_does_not_pass_to_the_next_holder_of_its_uid(cluster):
    earlier = GatewayUser(cluster, uid=ADA)
    assert earlier.get("/").status == 200
    cluster.kill("orchestrator")
    with contextlib.closing(sqlite3.connect(cluster.dir / "state/catalog.db")) as catalog, catalog:
        catalog.execute("UPDATE s3_keys SET name = 'departed' WHERE user = ?", [ADA])
    cluster.up()
    wait_until(lambda: earlier.get("/").status == 403, "the key to lapse")
    later = GatewayUser(cluster, uid=ADA)
    assert later.key["access_key"] != earlier.key["access_key"] and later.get("/").status == 200


def test_a_directory_service_that_hangs_over_a_keys_holder_stalls_no_one(make_cluster):
    needs.root()
    cluster = make_cluster(start=False)
    directory = SlowDirectory(cluster)
    cluster.up("--gateway", env=directory.env)
    ada = GatewayUser(cluster, uid=ADA)
    with directory.hanging("daemon"):
        cluster.signal("orchestrator", signal.SIGHUP)  # renews the groups, as each minute does
        directory.wait_for_question("daemon")
        assert GatewayUser(cluster, timeout=10).get("/").status == 200
        assert ada.get("/").status == 200
        wait_until(lambda: "reloaded" in cluster.log("orchestrator"), "the reload to end")
    assert ada.get("/").status == 200


def test_a_failing_store_gives_an_error_or_a_broken_connection_and_never_a_short_file(
    make_cluster, bucket, proxy
):
    settings = {"store.default.timeout": "300ms", "view.read_ahead": 0}
    cluster = make_cluster("--gateway", env=proxy.env, settings=settings)
    files = dict.fromkeys(("a", "b", "replaced"), BIG[: 2 * MIB])
    cluster.run("add", "set", bucket.put_all("set/", files))
    user = GatewayUser(cluster)

    bucket.put("set/replaced", b"other")
    assert user.get("/set/replaced").refusal == (500, "InternalError")
    proxy.fail(when=lambda request: request.key == "set/a")
    assert user.get("/set/a").refusal == (503, "ServiceUnavailable")
    assert user.ask("HEAD", "/set/a").status == 200
    proxy.fail(403, "AccessDenied", when=lambda request: request.range and request.range[1] > MIB)
    download = user.begin("GET", "/set/b")
    assert (download.status, download.read(KIB)) == (200, BIG[:KIB])
    assert_breaks_off(download)
    scrape(cluster, "gateway").wait_for(1, "gateway_broken_downloads_total")


def test_slow_clients_take_bounded_memory_and_stalled_ones_are_dropped(
    make_cluster, directory_store
):
    settings = {"view.memory": "16M", "gateway.timeout": "3s"}
    cluster = make_cluster("--gateway", "--nodes", "2", settings=settings)
    names = [f"{number}" for number in range(4)]
    cluster.run("pin", "set", directory_store.put_all("set/", dict.fromkeys(names, BIG)))
    user = GatewayUser(cluster)
    before = machine.peak_memory_bytes(cluster.pid("gateway"))

    downloads = [slow_download(user, f"/set/{name}") for name in names * 8]
    assert user.get("/set/0").body == BIG
    if not machine.programs_are_sanitized():
        assert machine.peak_memory_bytes(cluster.pid("gateway")) - before < 48 * MIB

    def drips_in_vain():
        with contextlib.suppress(OSError):
            dripping.send(b"a")
        return is_closed(dripping)

    with user.connect() as dripping, slow_download(user, "/set/1") as steady:
        dripping.sendall(b"GET / HTTP/1.1\r\nX: ")
        dripping.setblocking(False)
        got = bytearray()
        wait_until(lambda: got.extend(steady.read(16 * KIB)) or drips_in_vain(), "the deadline")
        wait_until(
            lambda: got.extend(steady.read(16 * KIB)) or in_flight(cluster) == 1,
            "the stalled to go",
        )
        assert got + steady.read() == BIG
    for download in downloads:
        assert_breaks_off(download)


def test_without_root_it_checks_reads_when_asked_and_speaks_tls(
    make_cluster, directory_store, scratch
):
    cluster = make_cluster(uid=NOBODY, start=False)
    certificate, key = self_signed(scratch)
    os.chown(key, NOBODY, NOBODY)
    cluster.up("--gateway")
    cluster.run("pin", "set", directory_store.put_all("set/", {"big": BIG[:MIB]}))
    plain = GatewayUser(cluster)
    assert plain.address[0] == "127.0.0.1"

    def sent(via):
        return scrape(cluster, "gateway")("gateway_sent_bytes_total", via=via)

    assert plain.get("/set/big").body == BIG[:MIB]
    wait_until(lambda: sent("sendfile") == MIB, "sendfile to be counted")

    cluster.up(settings={"view.verify": "always"})
    [cached] = [path for path in cluster.cache.rglob("*") if path.stat().st_size == MIB]
    with open(cached, "r+b") as file:
        file.write(b"damage")
    assert plain.get("/set/big").body == BIG[:MIB]
    wait_until(lambda: sent("reader") == MIB, "the checked read to be counted")

    tls = {"gateway.tls_cert_file": certificate, "gateway.tls_key_file": certificate}
    assert "cannot set up TLS" in cluster.up(settings=tls, expect=2).stderr
    cluster.up(settings=tls | {"gateway.tls_key_file": key})
    user = GatewayUser(cluster, ca_file=certificate)
    assert user.endpoint == plain.endpoint.replace("http", "https")
    assert user.boto3().get_object(Bucket="set", Key="big")["Body"].read() == BIG[:MIB]
    with pytest.raises((ConnectionError, http.client.BadStatusLine, ssl.SSLError)):
        plain.get("/set/big")

    assert cluster.json("up", "--dir", cluster.dir, "--no-gateway")["gateway"] is None
    assert "gateway" not in cluster.pids() and cluster.json("status")["gateways"] == []
