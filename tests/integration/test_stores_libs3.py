"""The backend for `signature = v2`, on MinIO. Only a build with WITH_LIBS3=1 runs these."""

import pytest

from support import needs
from support.faulty_s3 import FaultyS3, is_any, is_listing
from support.probe import probe as probe_any
from support.reading import assert_identical
from support.shards import MIB, random_bytes, random_files

DATA = random_bytes(MIB)


def probe(*arguments, **options):
    return probe_any(*arguments, signature="v2", **options)


@pytest.fixture
def bucket(minio):
    return minio.new_bucket()


@pytest.fixture
def proxy(minio, sandbox):
    with FaultyS3(minio) as faulty:
        sandbox.env |= faulty.env
        yield faulty


@pytest.fixture
def source(bucket):
    return bucket.put_all("d/", {"a": DATA})


def test_a_dataset_is_staged_and_read_with_signature_version_2(make_cluster, proxy, bucket):
    needs.fuse()
    files = random_files(2, 9 * MIB) | {"a/b/c": b"c", "empty": b""}
    cluster = make_cluster(env=proxy.env | {"TZ": "XXX-9"}, start=False)
    assert "through libs3" in cluster.up("--nodes", 2, settings={"store.signature": "v2"}).stdout
    cluster.run("add", "cold", bucket.put_all("cold/", {"a": DATA}))
    cluster.run("pin", "set", bucket.put_all("set/", files))

    assert_identical(cluster.path("set"), files)
    assert_identical(cluster.path("cold"), {"a": DATA})
    assert all(request.headers["authorization"].startswith("AWS GK") for request in proxy.requests)
    assert all(read.headers["if-match"] for read in proxy.reads)
    listed = (cluster.path("cold") / "a").stat().st_mtime
    assert abs(listed - cluster.config.stat().st_mtime) < 600


@pytest.mark.parametrize("page_size", [1, 32, 1000])
def test_every_page_is_listed_and_a_key_with_a_space_is_never_read(
    sandbox, proxy, bucket, page_size
):
    names = ["a+b", "a%20b", "50%", "é日本", "&<>\"'", "?#=", *map(str, range(60))]
    files = {name: name.encode() for name in names}
    outcome = probe(sandbox, bucket.put_all("d/", files | {"a b": b"x"}), page_size=page_size)
    assert outcome.files == files and "space" in outcome.skipped["d/a b"]


def test_names_are_looked_up_and_a_missing_one_is_named(sandbox, proxy, bucket, source):
    bucket.put_all("d/", {"empty": b"", "a+b": b"plus"})
    outcome = probe(sandbox, source + "{a,empty,a b}")
    assert (outcome.files, list(outcome.skipped)) == ({"a": DATA, "empty": b""}, ["d/a b"])
    assert "d/b" in probe(sandbox, source + "{a,b}", expect=3).message
    for name in ("", "{a,b}"):
        assert "no such bucket" in probe(sandbox, f"s3://absent/{name}", expect=3).message
        wrong = {"AWS_SECRET_ACCESS_KEY": "wrong"}
        assert "secret key is wrong" in probe(sandbox, source + name, expect=4, env=wrong).message


def test_cuts_stalls_and_throttling_are_retried(sandbox, proxy, source):
    proxy.cut(0.5, when=is_listing, times=2)
    proxy.cut(0.5, times=1)
    proxy.fail(503, "SlowDown", times=1)
    proxy.stall(0.5, times=1)
    assert probe(sandbox, source, timeout="2s").files == {"a": DATA}
    assert [read.range[0] for read in proxy.reads] == [0, MIB // 2, MIB // 2, 3 * MIB // 4]


@pytest.mark.parametrize("name", ["", "{a,b}"])
@pytest.mark.parametrize(("status", "code"), [(503, "SlowDown"), (503, "Unheard"), (502, None)])
def test_a_lasting_fault_is_never_reported_as_missing(sandbox, proxy, source, name, status, code):
    proxy.fail(status, code, when=is_any)
    assert "keeps failing" in probe(sandbox, source + name, expect=7, timeout="200ms").message


def test_an_object_replaced_between_two_halves_is_not_mixed(sandbox, proxy, bucket, source):
    proxy.cut(0.5, times=1)
    proxy.at_read(1, lambda: bucket.put("d/a", DATA[::-1]))
    assert "replaced" in probe(sandbox, source, expect=1).message


def test_a_store_that_ignores_the_condition_or_the_range_is_refused(sandbox, proxy, source):
    proxy.alter(lambda reply: reply.headers.update(etag='"other"'), times=1)
    assert "ETag has changed" in probe(sandbox, source, expect=1).message
    proxy.cut(0.5, times=1)
    proxy.alter(lambda reply: vars(reply).update(status=200, body=DATA))
    assert "range asked for" in probe(sandbox, source, expect=1).message


def test_what_libs3_cannot_do_safely_is_refused_before_any_request(sandbox, proxy, source):
    for words, options in {
        "does not verify TLS": {"endpoint": proxy.endpoint.replace("http:", "https:")},
        "has a path": {"endpoint": proxy.endpoint + "/s3"},
        "temporary credentials": {"env": {"AWS_SESSION_TOKEN": "x"}},
        "signs every request": {"anonymous": "yes"},
        "cannot agree to pay": {"requester_pays": "yes"},
        "http_proxy": {"proxy": proxy.endpoint},
    }.items():
        assert words in probe(sandbox, source, expect=2, **options).message
    assert not proxy.requests
