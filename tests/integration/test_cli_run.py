"""`shardstage run`: the lease, the job's variables, and standing in for the command."""

import signal
import subprocess

import pytest

from support.shards import KIB, random_files
from support.waiting import wait_until


@pytest.fixture
def cluster(cluster, store):
    cluster.run("add", "cc-3m", store.put_all("cc/", {"a": b"first"}))
    return cluster


def start_job(cluster, script):
    """Returns once the script has printed a line."""
    job = cluster.spawn(
        "shardstage", "run", "cc-3m", "--", "sh", "-c", script, stdin=subprocess.PIPE
    )
    assert job.stdout.readline(), job.stderr.read()
    return job


def test_the_command_gets_its_variables_its_input_and_a_stdout_of_its_own(cluster, store):
    cluster.run("add", "coco", store.put_all("coco/", random_files(1, KIB)))
    script = 'cat "$SHARDSTAGE_DATA/a" -; echo "$SHARDSTAGE_DATA_CC_3M $SHARDSTAGE_DATA_COCO"'

    result = cluster.run("run", "cc-3m,coco", "--", "sh", "-c", script, input=" typed\n")

    assert result.stdout == f"first typed\n{cluster.mount}/cc-3m@1 {cluster.mount}/coco@1\n"
    assert [(d["state"], d["leases"]) for d in cluster.json("ls")] == [("ready", [])] * 2
    inner = ["sh", "-c", 'cat "$SHARDSTAGE_DATA/a"; shardstage path cc-3m']
    options = ["--direct", "--config", cluster.config]
    result = cluster.run("run", "cc-3m", *options, "--", *inner, env={"SHARDSTAGE_CONFIG": None})
    assert result.stdout == f"first{cluster.dir}/direct/cc-3m@1\n"


def test_run_exits_as_the_command_does(cluster):
    endings = {"exit 42": 42, "kill -KILL $$": 137, "kill -INT $$": -signal.SIGINT}
    for script, status in endings.items():
        cluster.run(
            "run", "cc-3m", "--", "env", "--default-signal", "sh", "-c", script, expect=status
        )
    cluster.run("run", "cc-3m", "--", "no-such-program", expect=127)
    cluster.run("run", "cc-3m", "--", cluster.config, expect=126)
    cluster.run("run", "cc-3m,absent", "--", "true", expect=3)
    assert cluster.show("cc-3m")["leases"] == []


def test_a_job_keeps_its_version_through_refresh_evict_and_rm(cluster, store):
    job = start_job(cluster, 'echo started; read line; cat "$(shardstage path cc-3m)/a"')
    store.put("cc/a", b"the second")

    assert cluster.json("refresh", "cc-3m")["version"] == 2
    assert cluster.json("evict", "cc-3m")["kept_bytes"] == len(b"first")
    cluster.run("rm", "cc-3m", expect=1)

    assert job.communicate("go\n", 30)[0] == "first"
    cluster.run("rm", "cc-3m")


def test_signals_reach_the_command_and_ignored_ones_stay_ignored(cluster):
    ignoring = "trap '' HUP INT; exec shardstage run cc-3m -- grep SigIgn /proc/self/status"
    assert int(cluster.execute("sh", "-c", ignoring).stdout.split()[1], 16) & 3 == 3

    script = "trap 'echo saved' USR1; trap 'exit 9' TERM; echo started; while :; do read x; done"
    job = start_job(cluster, script)
    job.send_signal(signal.SIGUSR1)
    assert job.stdout.readline() == "saved\n"
    job.terminate()
    job.stdin.close()
    assert job.wait(30) == 9


def test_the_lease_ends_when_run_is_killed(cluster):
    job = start_job(cluster, "echo started; read line")
    assert len(cluster.show("cc-3m")["leases"]) == 1

    job.kill()
    job.communicate(timeout=30)

    wait_until(lambda: not cluster.show("cc-3m")["leases"], "the lease to end", timeout=45)
