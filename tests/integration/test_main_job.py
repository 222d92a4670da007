"""The job that Shardstage exists for: PyTorch trains on shards pinned from S3."""

from support import loader, needs
from support.shards import KIB, digests, tree_digests, webdataset_shards


def test_pytorch_reads_pinned_shards_by_passthrough_with_the_store_off(
    private_s3_server, make_cluster
):
    needs.passthrough()
    bucket = private_s3_server.new_bucket()
    # Each shard is longer than one stripe.
    shards = webdataset_shards(4, samples=100, sample_size=90 * KIB)
    bucket.put_all("cc3m/", shards)
    cluster = make_cluster(store=bucket)

    cluster.run("pin", "cc3m", bucket.url("cc3m/{00000..00003}.tar"))
    private_s3_server.stop()

    folder = cluster.path("cc3m")
    job = loader.command("--shards", f"{folder}/{{00000..00003}}.tar", "--epochs", 2)
    assert loader.epochs(cluster.execute(*job, timeout=180)) == [loader.expected_epoch(shards)] * 2
    assert tree_digests(folder) == digests(shards)
    assert [view["passthrough"] for view in cluster.json("status")["views"]] == [True]


def test_an_open_shard_is_read_by_the_kernel_alone(cluster, store):
    needs.passthrough()
    shards = webdataset_shards(1, samples=64, sample_size=64 * KIB)
    cluster.run("pin", "cc3m", store.put_all("cc3m/", shards))

    with open(cluster.path("cc3m") / "00000.tar", "rb", buffering=0) as shard:
        for daemon in ("fuse", "cache-1", "orchestrator"):
            cluster.kill(daemon)
        data = b"".join(iter(lambda: shard.read(64 * KIB), b""))
        assert digests({"00000.tar": data}) == digests(shards)


def test_run_stages_the_shards_and_tells_the_loader_where_they_are(cluster, store):
    shards = webdataset_shards(3)
    cluster.run("add", "cc3m", store.put_all("cc3m/", shards))

    result = cluster.run("run", "cc3m", "--", *loader.command(), timeout=180)

    assert loader.epochs(result) == [loader.expected_epoch(shards)]
    assert cluster.show("cc3m")["state"] == "ready"
