"""Who may do what in a cluster of separate hosts."""

import pwd
import signal

import pytest

from support.reading import assert_identical, dataset_folder
from support.shards import KIB, random_files
from support.waiting import wait_until

ONE = {"n1": "64M"}
FILES = random_files(2, 200 * KIB)
# Two accounts that every Debian and Ubuntu machine has, each with a group of its own.
ADA, BOB = (pwd.getpwnam(name) for name in ("daemon", "bin"))


@pytest.fixture
def site(make_site):
    site = make_site(ONE)
    for team in ("vision", "speech"):
        site.bucket.put_all(f"{team}/", FILES)
    return site


def reload_rules(site, *rules):
    site.write_config(rules)
    for daemon in site.pids():
        site.signal(daemon, signal.SIGHUP)


def status_of(site, user, *arguments):
    return site.run(*arguments, uid=user.pw_uid, expect=None).returncode


def can_read(site, user, path):
    return site.execute("cat", path, uid=user.pw_uid, text=False, expect=None).returncode == 0


def test_a_node_with_another_key_is_kept_out_and_told_why(site):
    site.run("keygen", site.dir / "other.key")
    other = {"cluster.key_file": site.dir / "other.key", "cache.path": f"{site.dir}/other:64M"}

    site.start_daemon("cache-stranger", "cache", "stranger", other)

    wait_until(lambda: "key" in site.log("cache-stranger"), "the stranger to log the cause")
    assert list(site.node_reports()) == ["n1"]
    site.run("pin", "vision", "s3://data/vision/")
    assert_identical(dataset_folder(site.start_view("gpu"), "vision"), FILES)


@pytest.mark.parametrize("program", ["orchestrator", "cache", "fuse"])
def test_a_key_file_that_others_can_read_is_refused_at_start(sandbox, program):
    key, config = sandbox.root / "cluster.key", sandbox.root / "shardstage.conf"
    sandbox.run("keygen", key)
    key.chmod(0o644)
    config.write_text(f"[cluster]\nkey_file = {key}\nrun_dir = {sandbox.root}/run\n")

    result = sandbox.execute(f"shardstage-{program}", "--config", config, expect=None)

    assert result.returncode in (2, 4)
    assert str(key) in result.stderr and "chmod" in result.stderr


def test_munge_tells_the_orchestrator_who_is_calling_from_another_host(site):
    site.run("pin", "vision", "s3://data/vision/", uid=ADA.pw_uid, env={"USER": "root"})

    dataset = site.show("vision")
    assert dataset["owner"] == ADA.pw_name
    assert [pin["user"] for pin in dataset["pins"]] == [ADA.pw_name]
    assert status_of(site, BOB, "unpin", "vision", "--user", ADA.pw_name) == 4
    assert status_of(site, BOB, "rm", "vision") == 4
    assert status_of(site, BOB, "node", "drain", "n1") == 4
    assert site.show("vision")["pins"] == dataset["pins"]


def test_sighup_grants_and_withdraws_access_at_the_command_and_the_mount(site):
    vision_rule = f"{ADA.pw_name} s3://data/vision/"
    reload_rules(site, vision_rule)
    wait_until(lambda: status_of(site, BOB, "add", "x", "s3://data/none/") == 4, "the reload")
    site.run("pin", "vision", "s3://data/vision/", uid=ADA.pw_uid)
    shard = dataset_folder(site.start_view("gpu"), "vision") / "00000.bin"

    assert status_of(site, ADA, "add", "speech", "s3://data/speech/") == 4
    assert can_read(site, ADA, shard)
    assert not can_read(site, BOB, shard)
    assert site.json("ls", uid=BOB.pw_uid) == []
    assert "vision" not in site.run("show", "visio", uid=BOB.pw_uid, expect=3).stderr

    reload_rules(site, vision_rule, f"{BOB.pw_name} s3://data/")
    wait_until(lambda: can_read(site, BOB, shard), "the new rule to reach the mount")
    site.run("add", "speech", "s3://data/speech/", uid=BOB.pw_uid)

    reload_rules(site, vision_rule)
    wait_until(lambda: not can_read(site, BOB, shard), "the withdrawal to reach the mount")
    assert status_of(site, BOB, "pin", "speech") in (3, 4)
    assert can_read(site, ADA, shard)
