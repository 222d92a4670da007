"""Objects are compared with the checksums that their store keeps."""

import base64
import hashlib
import zlib
from xml.etree import ElementTree

import pytest

from support import needs
from support.faulty_s3 import FaultyS3, is_read
from support.probe import probe
from support.reading import assert_identical
from support.shards import KIB, MIB, random_bytes, webdataset_shard

DATA = random_bytes(100 * KIB + 3)


def crc(width, polynomial):
    def compute(data):
        table = list(range(256))
        for _ in range(8):
            table = [entry >> 1 ^ (polynomial if entry & 1 else 0) for entry in table]
        state = ones = (1 << width) - 1
        for byte in data:
            state = table[(state ^ byte) & 255] ^ state >> 8
        return (state ^ ones).to_bytes(width // 8, "big")

    return compute


ALGORITHMS = {
    "crc32": lambda data: zlib.crc32(data).to_bytes(4, "big"),
    "crc32c": crc(32, 0x82F63B78),
    "crc64nvme": crc(64, 0x9A6C9329AC4BC9B5),
    "sha1": lambda data: hashlib.sha1(data).digest(),
    "sha256": lambda data: hashlib.sha256(data).digest(),
}


def checksum(algorithm, data):
    return {f"x-amz-checksum-{algorithm}": base64.b64encode(ALGORITHMS[algorithm](data)).decode()}


def put(bucket, key, data, algorithm="crc32"):
    path = f"/{bucket.name}/{key}"
    bucket.server.client.request("PUT", path, data, headers=checksum(algorithm, data))
    return bucket.url(key)


def put_in_parts(bucket, key, parts):
    """Its checksum is one of the parts' checksums."""
    request, path = bucket.server.client.request, f"/{bucket.name}/{key}"
    kind = {"x-amz-checksum-algorithm": "CRC32"}
    begun = request("POST", path, query={"uploads": ""}, headers=kind)
    upload = {"uploadId": ElementTree.fromstring(begun).findtext("{*}UploadId")}
    listed = ""
    for number, part in enumerate(parts, 1):
        headers = checksum("crc32", part)
        request("PUT", path, part, upload | {"partNumber": str(number)}, headers)
        listed += (
            f"<Part><PartNumber>{number}</PartNumber><ETag>{hashlib.md5(part).hexdigest()}</ETag>"
            f"<ChecksumCRC32>{headers['x-amz-checksum-crc32']}</ChecksumCRC32></Part>"
        )
    document = f"<CompleteMultipartUpload>{listed}</CompleteMultipartUpload>"
    request("POST", path, document.encode(), upload)
    return bucket.url(key)


def flip(reply):
    reply.body = bytes([reply.body[0] ^ 1]) + reply.body[1:]


@pytest.fixture
def keeper(s3_server, request):
    """SeaweedFS keeps no checksums."""
    return request.getfixturevalue("minio") if s3_server.kind == "seaweedfs" else s3_server


@pytest.fixture
def bucket(keeper):
    return keeper.new_bucket()


@pytest.fixture
def proxy(keeper, sandbox):
    with FaultyS3(keeper) as faulty:
        sandbox.env |= faulty.env
        yield faulty


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_an_object_damaged_on_the_way_is_fetched_again(sandbox, proxy, bucket, algorithm):
    proxy.alter(flip, times=1)
    assert probe(sandbox, put(bucket, "a", DATA, algorithm)).files == {"a": DATA}
    assert len(proxy.reads) == 2


def test_the_checksum_covers_both_halves_of_a_resumed_read(sandbox, proxy, bucket):
    proxy.cut(0.5, times=1)
    proxy.alter(flip, times=1)
    assert probe(sandbox, put(bucket, "a", DATA)).files == {"a": DATA}
    assert [read.status for read in proxy.reads] == [200, 206, 200]


def test_an_object_that_is_always_damaged_is_named_unless_checksums_are_off(sandbox, proxy, bucket):
    source = put(bucket, "a", DATA)
    proxy.alter(flip)
    message = probe(sandbox, source, expect=1).message
    assert source in message and "store's own checksum" in message and "CRC32" in message
    assert len(proxy.reads) == 3
    assert probe(sandbox, source, checksums="no").files["a"][1:] == DATA[1:]


def test_a_checksum_of_parts_is_not_taken_for_damage(sandbox, proxy, bucket):
    parts = [bytes(5 * MIB), DATA]
    assert probe(sandbox, put_in_parts(bucket, "a", parts)).files == {"a": b"".join(parts)}
    assert len(proxy.reads) == 1


def test_an_object_in_stripes_on_several_nodes_is_compared_as_a_whole(make_cluster, proxy, bucket):
    """The flipped bit is in a sample's bytes, where checking the shard alone would not look."""
    needs.fuse()
    shard = webdataset_shard(0, samples=1, sample_size=3 * MIB)
    files = {"bad.tar": shard, "good.tar": shard, "plain": bytes(2 * MIB + 1)}
    for name, data in files.items():
        put(bucket, f"set/{name}", data)
    cluster = make_cluster("--nodes", 3, env=proxy.env)
    proxy.alter(flip, when=lambda r: is_read(r) and "bad" in r.key and r.range[0] == MIB)

    cluster.run("pin", "set", bucket.url("set/"), "--stripe-size", "1M", expect=6)

    [problem] = cluster.show("set")["problems"]
    assert problem["file"] == "bad.tar" and "CRC32" in problem["message"]
    assert proxy.bytes_read == sum(map(len, files.values()))
    assert sum(request.method == "HEAD" for request in proxy.requests) == len(files)

    proxy.heal()
    cluster.run("unpin", "set")
    cluster.run("evict", "set")
    assert cluster.json("pin", "set")["problems"] == []
    assert_identical(cluster.path("set"), files)


def test_a_checksum_that_cannot_be_asked_for_is_a_warning(make_cluster, proxy, bucket):
    cluster = make_cluster(env=proxy.env, settings={"store.timeout": "1s"})
    put(bucket, "set/a", bytes(2 * MIB))
    proxy.fail(503, None, when=lambda request: request.method == "HEAD")

    dataset = cluster.json("pin", "set", bucket.url("set/"), "--stripe-size", "1M")

    [problem] = dataset["problems"]
    assert (dataset["state"], problem["severity"]) == ("ready", "warning")
    assert "could not be asked for its checksum" in problem["message"]
