"""`shardstage jobs`, for jobs that the test announces as a hook would."""

import re

from support import control, needs
from support.sandbox import NOBODY
from support.shards import KIB, random_files
from support.waiting import wait_until


def announce(cluster, job, dataset):
    body = {"request": f"dataset={dataset}", "user": NOBODY, "running": False}
    status, reply = control.call(cluster, "PUT", f"/v1/jobs/{job}", body)
    assert status == 200, reply


def test_a_pending_job_shows_bytes_rate_and_time_left_and_needs_no_quota(
    make_cluster, directory_store
):
    needs.root()
    cluster = make_cluster(settings={"cache.staging_rate": "512K", "quota.*.bytes": "0"})
    for name, count in [("small", 1), ("large", 256)]:
        source = directory_store.put_all(f"{name}/", random_files(count, 128 * KIB))
        cluster.run("add", name, source, "--public")
    cluster.run("pin", "small", uid=NOBODY, expect=5)
    announce(cluster, 1, "small")
    wait_until(lambda: cluster.json("jobs")[0]["ready"], "the first job's data")
    announce(cluster, 2, "large")

    row = r"^2 +nobody +pending +large@1 .*iB of 32.0 MiB .*iB/s +\d.*  staging$"
    wait_until(lambda: re.search(row, cluster.run("jobs", uid=NOBODY).stdout, re.M), "a rate")

    assert re.search(r"^1 .* ready; waiting for Slurm$", cluster.run("jobs").stdout, re.M)
    assert cluster.json("jobs", uid=1) == []
    assert cluster.json("quota", uid=NOBODY)[0]["used_bytes"] == 0


def test_it_warns_when_the_queue_cannot_be_read(make_cluster, scratch):
    cluster = make_cluster(settings={"slurm.squeue": "/bin/false", "slurm.conf": scratch / "conf"})

    wait_until(lambda: "cannot read Slurm's queue" in cluster.run("jobs").stderr, "the warning")

    assert cluster.json("jobs") == []
