"""Writing to stores alone: a real S3 server behind the fault proxy, and a directory."""

import os
import random
import stat

import pytest

from support import needs
from support.faulty_s3 import FaultyS3, Reply, error_reply, is_commit, is_put
from support.probe import probe
from support.shards import MIB
from support.uploading import Uploader
from support.waiting import seconds_of

SMALL = b"a small checkpoint"
LARGE = random.Random(1).randbytes(10 * MIB + 1)  # three parts
SIZES = pytest.mark.parametrize("data", [SMALL, LARGE], ids=["small", "large"])


@pytest.fixture
def s3(sandbox, proxy, bucket):
    sandbox.env |= proxy.env
    return Uploader(sandbox, bucket)


@pytest.fixture
def folder(sandbox, directory_store):
    return Uploader(sandbox, directory_store)


@pytest.fixture(params=["s3", "folder"])
def up(request):
    return request.getfixturevalue(request.param)


def is_part(request):
    return "partNumber" in request.query


def is_create(request):
    return request.method == "POST" and "uploads" in request.query


def assert_holds(store, files):
    assert {key: store.get(key) for key in store.keys("")} == files
    assert not any(store.unfinished(key) for key in files)


def test_files_of_any_size_and_name_arrive_and_are_copied_and_deleted(up):
    files = {"empty": b"", "d/a b+c%20&<é?#": SMALL, "d/e/large": LARGE}
    etags = {key: up.put(key, data)["etag"] for key, data in files.items()}
    assert_holds(up.store, files)
    for key, data in files.items():
        copied = up.copy(key, etags[key], len(data), f"new/{key}")
        assert copied["sent"] == "0"
        up("delete", key, expect=etags[key])
        up("delete", key, expect=etags[key])
        etags[key] = copied["etag"]
    assert_holds(up.store, {f"new/{key}": data for key, data in files.items()})
    for key in files:
        up("delete", f"new/{key}", expect=etags[key])
    assert up.store.keys() == []


@SIZES
def test_someone_elses_object_is_reported_and_left_unless_forced(up, data):
    ours = up.put("k", b"ours", author="us")["etag"]
    up.store.put("k", b"theirs")
    assert "someone else has created" in up.put("k", data, error="EEXIST")["message"]
    refused = up.put("k", data, expect=ours, author="us", error="EEXIST")
    assert "--overwrite" in refused["message"] and refused["sent"] == "0"
    up("delete", "k", expect=ours, author="us", error="EEXIST")
    assert_holds(up.store, {"k": b"theirs"})
    up.put("k", data, force=1)
    assert_holds(up.store, {"k": data})


def test_our_own_object_is_known_though_its_etag_never_reached_us(up):
    first = up.put("k", SMALL, token="one", author="us")
    again = up.put("k", SMALL, token="one", author="us")
    assert (again["etag"], again["sent"]) == (first["etag"], "0")
    up.put("k", b"newer", author="them", error="EEXIST")
    up.put("k", b"newer", author="us")
    assert_holds(up.store, {"k": b"newer"})


@SIZES
def test_a_source_that_changes_or_shrinks_never_becomes_the_object(up, data):
    old = up.put("k", b"old")["etag"]
    up.put("k", data, expect=old, then="change", error="EAGAIN")
    up.put("k", data, expect=old, size=len(data) + 1, error="EAGAIN")
    assert_holds(up.store, {"k": b"old"})


def test_cancelling_leaves_nothing_and_a_crash_leaves_what_abort_removes(up):
    up.put("k", LARGE, then="cancel", after=MIB, error="ECANCELED")
    assert up.store.unfinished("k") == []
    begun = up.put("k", LARGE, then="die", after=MIB)["begun"]
    assert len(up.store.unfinished("k")) == 1
    for _ in range(2):
        up("abort", "k", resume=begun)
    assert (up.store.unfinished("k"), up.store.keys()) == ([], [])


def test_a_link_is_a_file_to_others_and_a_link_to_us_even_when_copied(up):
    link = up("link", "latest", "../step 7")["etag"]
    plain = up("text", "plain", "../step 7")["etag"]
    copy = up.copy("latest", link, 9, "copy")["etag"]
    assert_holds(up.store, dict.fromkeys(["copy", "latest", "plain"], b"../step 7"))
    etags = {"latest": link, "copy": copy, "plain": plain}
    targets = [up("readlink", key, etag=etag, size=9).get("target") for key, etag in etags.items()]
    assert targets == ["../step 7", "../step 7", None]


def test_the_copy_of_a_replaced_object_fails_and_writes_nothing(up):
    etag = up.put("k", SMALL)["etag"]
    up.store.put("k", b"something else entirely")
    up.copy("k", etag, len(SMALL), "new", error="ESTALE")
    up.copy("gone", etag, len(SMALL), "new", error="ESTALE")
    assert up.store.keys() == ["k"] and not up.store.unfinished("new")


def test_a_rate_limit_slows_an_upload_without_looking_like_a_stall(up):
    up.settings["timeout"] = "500ms" if up.store.kind == "s3" else "30s"
    assert seconds_of(up.put, "k", bytes(MIB), rate=MIB * 2) >= 0.5
    assert_holds(up.store, {"k": bytes(MIB)})


def test_parts_grow_to_stay_within_the_limit_and_a_file_past_it_is_refused(s3, proxy):
    s3.settings["max_parts"] = 2
    s3.put("k", LARGE)
    sizes = [int(each.headers["content-length"]) for each in proxy.requests if is_part(each)]
    assert sorted(sizes) == [4 * MIB + 1, 6 * MIB]
    assert "max_parts" in s3.put("huge", b"", size=11 << 30, error="EFBIG")["message"]
    assert_holds(s3.store, {"k": LARGE})


@pytest.mark.parametrize("checksum", ["md5", "crc32c"])
def test_a_resumed_upload_sends_only_what_is_missing_or_differs(s3, proxy, checksum):
    s3.settings |= {"upload_parts": 1, "upload_checksum": checksum}
    stopped = s3.put("k", LARGE, token="t", then="suspend", after=len(LARGE) - 1, error="ECANCELED")
    assert stopped["unfinished"] == "1"
    proxy.forget()
    s3.put("k", LARGE, token="t", resume=stopped["begun"])
    resent = {each.query["partNumber"] for each in proxy.requests if is_part(each)}
    assert "3" in resent and not any(map(is_create, proxy.requests))
    assert "1" not in resent or s3.store.server.kind == "seaweedfs"  # which keeps no CRC32C
    begun = s3.put("k2", LARGE, token="t", then="die", after=6 * MIB)["begun"]
    s3.put("k2", b"X" + LARGE[1:], token="t", resume=begun)
    s3.put("k3", LARGE, token="t", resume=begun)
    assert_holds(s3.store, {"k": LARGE, "k2": b"X" + LARGE[1:], "k3": LARGE})


def test_an_outage_keeps_the_parts_for_later(s3, proxy):
    s3.settings["timeout"] = "300ms"
    proxy.fail(when=is_commit)
    failed = s3.put("k", LARGE, token="t", error="EHOSTUNREACH")
    assert failed["unfinished"] == "1"
    proxy.heal()
    s3.settings["timeout"] = "30s"
    assert s3.put("k", LARGE, token="t", resume=failed["begun"])["sent"] == "0"
    assert_holds(s3.store, {"k": LARGE})


@SIZES
def test_the_store_rejects_damaged_bytes_and_they_are_sent_again(s3, proxy, data):
    def damage(request, forward):
        request.body = bytes([request.body[0] ^ 1]) + request.body[1:]
        return forward()

    proxy.intercept(damage, when=is_put, times=1)
    s3.put("k", data)
    proxy.intercept(damage, when=is_put)
    assert "damaged" in s3.put("other", data, error="EIO")["message"]
    assert_holds(s3.store, {"k": data})
    assert not s3.store.unfinished("other")


@SIZES
def test_a_lost_reply_to_any_request_is_not_taken_for_a_conflict(s3, proxy, data):
    for kind in (is_create, is_part, is_commit, lambda request: request.method == "DELETE"):
        proxy.lose_reply(when=kind, times=1)
    etag = s3.put("k", data)["etag"]
    proxy.lose_reply(when=is_commit, times=1)
    s3.copy("k", etag, len(data), "new")
    s3("delete", "k", expect=etag)
    assert_holds(s3.store, {"new": data})
    assert not s3.store.unfinished("k")


def test_an_upload_whose_id_was_never_learnt_is_dropped_but_not_someone_elses(s3):
    client, path = s3.store.server.client, f"/{s3.store.name}/a b"
    theirs = s3.put("a b", LARGE, then="die", after=len(LARGE))["begun"]
    client.request("PUT", path, b"part", query={"partNumber": "9", "uploadId": theirs})
    client.request("POST", path, query={"uploads": ""})
    s3("abort", "a b", resume="")
    assert len(s3.store.unfinished("a b")) == 1
    s3("abort", "a b", resume=theirs)
    assert s3.store.unfinished("a b") == []


def test_an_error_or_half_a_reply_inside_a_200_is_no_success(s3, proxy):
    replies = [error_reply(200, "InternalError"), Reply(200, b"  \n <CompleteMultipartUploadRes")]
    proxy.intercept(lambda *_: replies.pop(), when=is_commit, times=2)
    etag = s3.put("k", LARGE)["etag"]
    proxy.fail(200, "SlowDown", when=is_commit, times=1)
    s3.copy("k", etag, len(LARGE), "new")
    proxy.fail(200, "InvalidPart", when=is_commit)
    assert "InvalidPart" in s3.put("bad", LARGE, error="EIO")["message"]
    assert_holds(s3.store, {"k": LARGE, "new": LARGE})
    assert not s3.store.unfinished("bad")


def test_a_change_during_the_upload_is_seen_though_the_store_ignores_conditions(s3, proxy):
    def unconditionally(request, forward):
        return (
            error_reply(501, "NotImplemented") if "if-none-match" in request.headers else forward()
        )

    proxy.intercept(unconditionally, when=is_commit)
    s3.put("plain", SMALL)
    proxy.at_read(1, lambda: s3.store.put("k", b"theirs"), when=is_part)
    s3.put("k", LARGE, error="EEXIST")
    assert_holds(s3.store, {"k": b"theirs", "plain": SMALL})


@SIZES
def test_a_store_with_conditional_writes_stops_a_change_at_the_last_moment(sandbox, minio, data):
    from_minio = minio.new_bucket()
    with FaultyS3(minio) as proxy:
        sandbox.env |= proxy.env
        up = Uploader(sandbox, from_minio)
        for key, expect in [("new", None), ("old", up.put("old", b"ours")["etag"])]:
            proxy.at_read(1, lambda key=key: from_minio.put(key, b"theirs"), when=is_commit)
            up.put(key, data, expect=expect, error="EEXIST")
    assert_holds(from_minio, {"new": b"theirs", "old": b"theirs"})


def test_a_large_copy_goes_in_parts_and_through_us_only_if_the_store_cannot(s3, proxy):
    data = LARGE * 2
    etag = s3.put("k", data)["etag"]
    proxy.forget()
    assert s3.copy("k", etag, len(data), "copied")["sent"] == "0"
    assert sum(map(is_part, proxy.requests)) == 2
    proxy.fail(501, "NotImplemented", when=lambda request: "x-amz-copy-source" in request.headers)
    assert s3.copy("k", etag, len(data), "relayed")["sent"] == str(len(data))
    s3.copy("small", s3.put("small", SMALL)["etag"], len(SMALL), "small2")
    expected = dict.fromkeys(["k", "copied", "relayed"], data)
    assert_holds(s3.store, expected | {"small": SMALL, "small2": SMALL})


def test_refusals_name_their_cause(s3, proxy):
    proxy.fail(403, "AccessDenied", when=is_put, times=1)
    assert "s3:PutObject" in s3.put("k", SMALL, error="EACCES")["message"]
    proxy.fail(404, "NoSuchBucket", when=is_put)  # SeaweedFS would make a missing one
    assert "no such bucket" in s3.put("k", SMALL, error="ENOENT")["message"]


def test_a_small_file_takes_two_requests_and_telling_it_from_a_link_none(s3, proxy):
    etag = s3.put("k", SMALL)["etag"]
    s3("readlink", "k", etag=etag, size=len(SMALL))
    assert [request.method for request in proxy.requests] == ["HEAD", "PUT"]


def test_a_folders_marker_comes_and_goes(s3):
    for _ in range(2):
        s3("text", "d/empty/")
    assert s3.store.keys() == ["d/empty/"]
    s3("delete", "d/empty/")
    assert s3.store.keys() == []


def test_a_directory_keeps_named_folders_and_loses_those_made_for_a_file(folder):
    root = folder.store.root
    (root / "run").mkdir()
    folder("text", "run/kept/")
    for key in ("run/kept/a", "run/step.tmp/deep/a"):
        folder("delete", key, expect=folder.put(key, SMALL)["etag"])
    assert [path.name for path in root.rglob("*")] == ["run", "kept"]
    folder("delete", "run/kept/")
    assert [path.name for path in root.rglob("*")] == ["run"]


def test_a_directory_without_marks_knows_its_own_file_by_the_bytes(folder):
    folder.store.put("k", LARGE)
    folder.put("k", LARGE)
    folder.put("k", LARGE[:-1] + bytes([LARGE[-1] ^ 1]), error="EEXIST")


def test_an_unfinished_file_is_not_listed_and_is_replaced_on_resuming(folder, sandbox):
    folder.store.put("d/other", SMALL)
    begun = folder.put("d/k", LARGE, then="die", after=2 * MIB)["begun"]
    listed = probe(sandbox, folder.store.url("d/"), read=False, root=folder.store.root)
    assert list(listed.sizes) == ["other"] and not listed.skipped
    folder.put("d/k", LARGE, resume=begun)
    assert_holds(folder.store, {"d/k": LARGE, "d/other": SMALL})


def test_nothing_is_written_outside_the_root_or_through_a_link(folder, scratch):
    root, outside = folder.store.root, scratch / "outside"
    outside.mkdir()
    (outside / "file").write_bytes(b"private")
    (root / "door").symlink_to(outside)
    (root / "pointer").symlink_to(outside / "file")
    for key in ("../outside/file", "door/file", "door/new/file", "a/../../outside/file"):
        folder.put(key, SMALL, force=1, error="EACCES")
        folder("delete", key, force=1, error="EACCES")
    folder.copy("../outside/file", "7-0.0", 7, "stolen", error="EACCES")
    folder.put("pointer", SMALL, error="EEXIST")
    folder.put("pointer", SMALL, force=1)
    assert [(path.name, path.read_bytes()) for path in outside.iterdir()] == [("file", b"private")]
    with folder.store.switched_off():
        assert "mounted" in folder.put("k", SMALL, error="EHOSTUNREACH")["message"]


def test_what_is_made_in_a_directory_belongs_to_the_owner_of_its_folder(folder):
    needs.root()
    team = folder.store.root / "team"
    team.mkdir()
    os.chown(team, 1234, 5678)
    team.chmod(0o2770)
    folder.put("team/run/k", SMALL)
    made = [path.stat() for path in (team / "run", team / "run/k")]
    assert [(each.st_uid, each.st_gid, stat.S_IMODE(each.st_mode)) for each in made] == [
        (1234, 5678, 0o2770),
        (1234, 5678, 0o660),
    ]
