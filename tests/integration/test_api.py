"""The orchestrator's port, as a careless or unknown client meets it."""

import contextlib
import socket
import threading

import pytest

from support import control, machine
from support.waiting import wait_until


@pytest.fixture
def cluster(make_cluster):
    port = machine.ReservedPort()
    cluster = make_cluster(settings={"orchestrator.listen": f"127.0.0.1:{port.number}"})
    cluster.address = ("127.0.0.1", port.number)
    yield cluster
    port.close()


def reply_until_closed(address, request):
    with socket.create_connection(address, timeout=30) as connection:
        reply = b""
        with contextlib.suppress(ConnectionError):
            connection.sendall(request)
            while data := connection.recv(65536):
                reply += data
        return reply


def test_each_wrong_request_is_refused_with_its_cause(cluster, directory_store):
    cluster.run("add", "set", directory_store.put_all("set/", {"a": b"a"}))
    new = {"source": directory_store.url("set/")}
    mistakes = [
        ("GET", "/v2/datasets", None, 404, "no route"),
        ("GET", "/v1/datasets/a%00b", None, 400, "escape"),
        ("GET", "/v1/datasets/a';DROP", None, 400, "name"),
        ("GET", "/v1/namespace", None, 403, "cluster key"),
        ("POST", "/v1/nodes/cache-1/sync", {}, 403, "cluster key"),
        ("POST", "/v1/datasets/set/pin", [], 400, "malformed"),
        ("POST", "/v1/datasets/set/pin", {"for_ms": -1}, 400, "lasts"),
        ("POST", "/v1/datasets/set/pin", {"partial": "yes"}, 400, "true or false"),
        ("PATCH", "/v1/datasets/set", {"copies": 65}, 400, "from 1 to 64"),
        ("PATCH", "/v1/datasets/set", {"layout": "raid"}, 400, "no layout"),
        ("PATCH", "/v1/datasets/set", {"group": "no such"}, 400, "no group"),
        ("PATCH", "/v1/datasets/set@1", {}, 400, "all of set"),
        ("DELETE", "/v1/datasets/set@1", None, 400, "newest"),
        ("PUT", "/v1/datasets/new", {}, 400, ""),
        ("PUT", "/v1/datasets/new", new | {"stripe_size": 1000}, 400, "stripe"),
        ("PUT", "/v1/datasets/new", new | {"store": "default"}, 400, "directories"),
        ("PUT", "/v1/datasets/new", {"source": "@x", "list": "0"}, 404, "expired"),
        ("DELETE", "/v1/nodes/cache-1", None, 409, "in service"),
    ]
    for method, path, body, status, cause in mistakes:
        got, reply = control.call(cluster, method, path, body)
        assert got == status and cause in reply["error"]["cause"], (method, path, reply)
    assert [dataset["name"] for dataset in cluster.json("ls")] == ["set"]


def test_bad_connections_are_closed_with_one_log_line_while_others_are_served(cluster):
    stalled = socket.create_connection(cluster.address, timeout=30)
    stalled.sendall(b"GET /v1/nodes HTTP/1.1\r\nX-Slow: ")
    forged = b"Authorization: Shardstage " + b"00" * 48 + b"\r\n"
    requests = {
        b"GET /v1/datasets HTTP/1.1\r\n\r\n": b" 403 ",
        b"GET /v1/namespace HTTP/1.1\r\n" + forged + b"\r\n": b" 403 ",
        b"\x16\x03\x01 not http\r\n\r\n": b" 400 ",
        b"PUT /v1/datasets/x HTTP/1.1\r\nContent-Length: 99999999\r\n\r\n": b" 413 ",
        b"GET /" + b"a" * 100_000: b"",
    }
    for request, status in requests.items():
        assert status in reply_until_closed(cluster.address, request)[:16]
    assert cluster.log("orchestrator").count("closed a connection") == 1
    assert cluster.json("nodes")[0]["state"] == "up"

    def trickle():
        try:
            stalled.sendall(b"x")
        except ConnectionError:
            return True
        return False

    with stalled:
        wait_until(trickle, "a request that trickles in to be cut off", interval=0.2)


def test_a_request_that_was_overheard_cannot_be_sent_again(cluster):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(30)
        overheard = []

        def overhear():
            while not overheard:  # the node's call about outputs may come first
                with listener.accept()[0] as connection:
                    if b"/sync" in (request := connection.recv(65536)):
                        overheard.append(request)

        thread = threading.Thread(target=overhear)
        thread.start()
        node = cluster.spawn(
            *("shardstage-cache", "--config", cluster.config, "--name", "overheard"),
            *("--set", f"cache.path={cluster.root}/overheard:16M"),
            *("--set", f"cluster.orchestrator=127.0.0.1:{listener.getsockname()[1]}"),
        )
        thread.join()
        node.terminate()
        node.wait()
    request = overheard[0].replace(b"\r\n", b"\r\nConnection: close\r\n", 1)

    assert b" 200 " in reply_until_closed(cluster.address, request)
    assert b"used before" in reply_until_closed(cluster.address, request)
    altered = request.replace(b"/overheard/sync", b"/cache-1/sync")
    assert b"does not prove" in reply_until_closed(cluster.address, altered)


def test_a_second_node_with_a_name_that_is_in_use_is_turned_away(cluster, directory_store):
    cluster.run("pin", "set", directory_store.put_all("set/", {"a": b"a"}))
    before = cluster.json("nodes")

    twin = cluster.spawn(
        *("shardstage-cache", "--config", cluster.config, "--name", "cache-1"),
        *("--set", f"cache.path={cluster.root}/twin:16M"),
        *("--set", f"cluster.run_dir={cluster.root}/twin-run"),
        *("--set", f"cluster.orchestrator=127.0.0.1:{cluster.address[1]}"),
    )

    assert any("another node is called cache-1" in line for line in twin.stderr)
    assert cluster.json("nodes") == before
    assert cluster.show("set")["state"] == "ready"


def test_over_quota_is_a_lack_of_space_and_not_a_fault_of_the_server(make_cluster, directory_store):
    cluster = make_cluster()
    cluster.run("add", "set", directory_store.put_all("set/", {"a": bytes(8192)}))
    with cluster.config.open("a") as config:
        config.write("\n[quota *]\nbytes = 4K\n")
    cluster.up()

    status, reply = control.call(cluster, "POST", "/v1/datasets/set/pin")

    assert (status, reply["error"]["code"]) == (507, "EDQUOT")
