"""Who may do what in a cluster of separate hosts."""

import grp
import pwd
import shutil
import stat

import pytest

from support.reading import assert_identical, dataset_folder
from support.shards import KIB, random_files
from support.stores import Directory
from support.waiting import wait_until

ONE = {"n1": "64M"}
FILES = random_files(2, 200 * KIB)
# Accounts that every Debian and Ubuntu machine has, each with a group of its own.
ADA, BOB, EVE = (pwd.getpwnam(name) for name in ("daemon", "bin", "sys"))


@pytest.fixture
def site(make_site):
    site = make_site(ONE)
    for team in ("vision", "speech"):
        site.bucket.put_all(f"{team}/", FILES)
    return site


def status_of(site, user, *arguments):
    return site.run(*arguments, uid=user.pw_uid, expect=None).returncode


def group_of(user):
    return grp.getgrgid(user.pw_gid).gr_name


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


def test_a_view_with_another_key_shows_nothing_and_says_why(site):
    site.run("pin", "vision", "s3://data/vision/")
    site.run("keygen", site.dir / "other.key")

    mount = site.start_view("stranger", {"cluster.key_file": site.dir / "other.key"})

    wait_until(lambda: "key" in site.log("fuse-stranger"), "the view to log the cause")
    assert list(mount.iterdir()) == []
    assert site.json("status")["views"] == []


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
    site.reconfigure(rules=[vision_rule])
    wait_until(lambda: status_of(site, BOB, "add", "x", "s3://data/none/") == 4, "the reload")
    site.run("pin", "vision", "s3://data/vision/", uid=ADA.pw_uid)
    shard = dataset_folder(site.start_view("gpu"), "vision") / "00000.bin"

    assert status_of(site, ADA, "add", "speech", "s3://data/speech/") == 4
    assert can_read(site, ADA, shard)
    assert not can_read(site, BOB, shard)
    assert site.json("ls", uid=BOB.pw_uid) == []
    assert "vision" not in site.run("show", "visio", uid=BOB.pw_uid, expect=3).stderr

    site.reconfigure(rules=[vision_rule, f"{BOB.pw_name} s3://data/"])
    wait_until(lambda: can_read(site, BOB, shard), "the new rule to reach the mount")
    site.run("add", "speech", "s3://data/speech/", uid=BOB.pw_uid)

    site.reconfigure(rules=[vision_rule])
    wait_until(lambda: not can_read(site, BOB, shard), "the withdrawal to reach the mount")
    assert status_of(site, BOB, "pin", "speech") in (3, 4)
    assert can_read(site, ADA, shard)


def test_a_caller_on_a_host_without_munge_is_refused_with_the_cause(site):
    elsewhere = site.dir / "no-munge.conf"
    elsewhere.write_text(site.config.read_text().replace("munge.sock", "absent.sock"))

    result = site.run("ls", "--config", elsewhere, uid=ADA.pw_uid, expect=None)

    assert result.returncode in (4, 7)
    assert "munge" in result.stderr.lower()


def test_group_rules_and_sharing_give_the_owner_group_and_mode_on_another_host(site):
    rules = [f"{ADA.pw_name} s3://data/", f"@{group_of(BOB)} s3://data/vision/"]
    site.reconfigure(rules=rules)
    wait_until(lambda: status_of(site, EVE, "add", "x", "s3://data/none/") == 4, "the reload")
    site.run("pin", "vision", "s3://data/vision/", uid=ADA.pw_uid)
    folder = dataset_folder(site.start_view("gpu"), "vision")

    def assert_becomes(readers, mode):
        def reached():
            users = [u for u in (ADA, BOB, EVE) if can_read(site, u, folder / "00000.bin")]
            return users == readers and stat.S_IMODE(folder.stat().st_mode) == mode

        wait_until(reached, f"mode {mode:o} and {len(readers)} readers")

    assert_becomes([ADA, BOB], 0o550)
    assert (folder.stat().st_uid, folder.stat().st_gid) == (ADA.pw_uid, BOB.pw_gid)
    assert status_of(site, BOB, "add", "speech", "s3://data/speech/") == 4
    assert status_of(site, BOB, "add", "all", "s3://data/") == 4
    assert status_of(site, BOB, "set", "vision", "--private") == 4
    assert status_of(site, ADA, "set", "vision", "--public") == 4
    assert status_of(site, ADA, "set", "vision", "--group", group_of(EVE)) == 4

    site.run("set", "vision", "--private", uid=ADA.pw_uid)
    assert_becomes([ADA], 0o500)
    assert site.execute("ls", folder.parent, uid=BOB.pw_uid).stdout == ""
    site.run("set", "vision", "--group", group_of(EVE))
    assert_becomes([ADA, EVE], 0o550)
    assert folder.stat().st_gid == EVE.pw_gid
    site.run("set", "vision", "--public")
    assert_becomes([ADA, BOB, EVE], 0o555)


def test_a_private_name_gets_the_same_answers_as_one_that_does_not_exist(site):
    site.run("pin", "secret", "s3://data/vision/", uid=ADA.pw_uid)
    site.run("set", "secret", "--private", uid=ADA.pw_uid)

    for command in ("show", "pin", "unpin", "path", "shards", "evict", "refresh", "verify", "rm"):
        there, absent = (
            site.run(command, name, uid=BOB.pw_uid, expect=3) for name in ("secret", "secreu")
        )
        assert there.stderr.replace("secret", "secreu") == absent.stderr
    assert "secret" not in site.run("status", "--json", uid=BOB.pw_uid).stdout


def test_a_directory_store_gives_nothing_outside_the_callers_rule_even_by_a_link(site):
    root, outside = site.root / "nfs", site.root / "outside"
    team, other = root / "vision", root / "speech"
    for folder in (team / "set", other, outside):
        Directory(folder).put_all("", FILES)
    links = {"to-other": other, "to-outside": outside}
    for name, target in links.items():
        (team / name).symlink_to(target)
        (team / "set" / f"{name}.bin").symlink_to(target / "00000.bin")
    site.reconfigure(more=f"[store nfs]\nroot = {root}\nallow = {ADA.pw_name} {team}\n")
    wait_until(lambda: status_of(site, ADA, "add", "set", team / "set") == 0, "the reload")

    for source in (outside, other, root, f"file://{team}/../speech", *(team / n for n in links)):
        assert status_of(site, ADA, "add", "x", source) in (2, 4), source
    assert status_of(site, BOB, "add", "x", team / "set") == 4

    site.run("pin", "set", uid=ADA.pw_uid)
    assert len(site.show("set")["skipped"]) == len(links)
    assert_identical(dataset_folder(site.start_view("gpu"), "set"), FILES)


def test_a_file_swapped_for_a_link_after_add_is_neither_staged_nor_read(site):
    team, secret = site.root / "nfs/vision", site.root / "nfs/secret.bin"
    Directory(team).put_all("", FILES)
    site.reconfigure(more=f"[store nfs]\nroot = {team.parent}\nallow = {ADA.pw_name} {team}\n")
    wait_until(lambda: status_of(site, ADA, "add", "set", team) == 0, "the reload")
    folder = dataset_folder(site.start_view("gpu"), "set")

    # The same size and time, which are all that stand for an ETag.
    shard = team / "00000.bin"
    secret.write_bytes(FILES["00001.bin"])
    shutil.copystat(shard, secret)
    shard.unlink()
    shard.symlink_to(secret)

    assert not can_read(site, ADA, folder / "00000.bin")
    assert status_of(site, ADA, "pin", "set") in (1, 6)
