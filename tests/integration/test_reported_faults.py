"""Faults of similar tools around restarts and checkpoints. test_stores_scenarios.py has those of
names and stores."""

import itertools
import os
from concurrent.futures import ThreadPoolExecutor

from support import needs
from support.faulty_s3 import is_any
from support.outputs import SETTINGS, Output, contents
from support.reading import assert_identical
from support.shards import KIB, random_files
from support.waiting import wait_until


def test_a_pin_outlives_a_kill_of_every_daemon_and_nothing_is_fetched_again(
    make_cluster, proxy, bucket
):
    needs.fuse()
    files = random_files(4, 300 * KIB)
    cluster = make_cluster(env=proxy.env)
    cluster.run("pin", "set", bucket.put_all("set/", files))
    proxy.forget()

    for daemon in cluster.pids():
        cluster.kill(daemon)
    cluster.up()

    assert_identical(cluster.path("set"), files)
    dataset = cluster.show("set")
    assert (dataset["state"], len(dataset["pins"]), proxy.reads) == ("ready", 1, [])


def test_a_checkpoints_folder_is_renamed_at_once_and_without_the_store(make_cluster, proxy, bucket):
    needs.fuse()
    output = Output(make_cluster(env=proxy.env, settings=SETTINGS), bucket)
    files = random_files(8, 64 * KIB) | {"commit_success.txt": b"ok"}
    draft, final = output.folder / "step.tmp", output.folder / "step"
    draft.mkdir()
    for name, data in files.items():
        (draft / name).write_bytes(data)
    output.flushed()
    inodes = {path.name: path.stat().st_ino for path in draft.iterdir()}

    def rename_to_and_fro():
        for old, new in itertools.islice(itertools.cycle([(draft, final), (final, draft)]), 41):
            old.rename(new)

    with ThreadPoolExecutor(1) as pool, proxy.withheld(is_any):
        folder = os.open(draft, os.O_RDONLY)
        renames = pool.submit(rename_to_and_fro)

        def has_ended():
            assert os.listdir(output.folder) in (["step.tmp"], ["step"])
            assert sorted(os.listdir(folder)) == sorted(files)
            return renames.done()

        try:
            wait_until(has_ended, "the renames", interval=0)
        finally:
            os.close(folder)
        renames.result()
        assert {path.name: path.stat().st_ino for path in final.iterdir()} == inodes
        assert contents(final) == files

    assert output.flushed() == {f"step/{name}": data for name, data in files.items()}
