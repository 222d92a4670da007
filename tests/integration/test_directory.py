"""A lookup of a user or a group that hangs delays only what needs its answer."""

import grp
import pwd
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import control, needs, scripted_squeue
from support.directory import SlowDirectory
from support.sandbox import NOBODY
from support.waiting import wait_until

# Accounts and groups that every Debian and Ubuntu machine has.
ADA, BOB, EVE = (pwd.getpwnam(name) for name in ("daemon", "bin", "sys"))
TEAM, STAFF = (grp.getgrnam(name) for name in ("users", "staff"))


@pytest.fixture
def site(make_cluster, directory_store, scratch):
    """Its dataset "team" is for the group TEAM."""
    needs.root()
    cluster = make_cluster(start=False)
    cluster.directory = SlowDirectory(cluster)
    cluster.queue, settings = scripted_squeue.install(scratch)
    cluster.up(env=cluster.directory.env, settings=settings)
    cluster.source = directory_store.put_all("set/", {"a": b"a"})
    cluster.run("add", "team", cluster.source, "--group", TEAM.gr_name)
    return cluster


def assert_serves_others(site):
    assert site.json("show", "team", timeout=10)["group"] == TEAM.gr_name
    assert site.json("ls", uid=EVE.pw_uid, timeout=10) == []


def reload(site):
    before = site.log("orchestrator").count("reloaded")
    site.signal("orchestrator", signal.SIGHUP)
    wait_until(lambda: site.log("orchestrator").count("reloaded") > before, "the reload", 10)


def test_each_request_waits_for_its_own_lookup_and_is_then_judged_by_the_answer(site):
    for name in ("given", "shared"):
        site.run("add", name, site.source)
    site.directory.set_group(ADA.pw_name, TEAM.gr_gid)
    job = {"request": "dataset=team", "user": BOB.pw_uid}

    def ask(*request):
        return lambda: control.call(site, *request)[1]

    requests = {
        ADA.pw_name: lambda: site.json("show", "team", uid=ADA.pw_uid),
        BOB.pw_name: ask("PUT", "/v1/jobs/1", job),
        "games": ask("PATCH", "/v1/datasets/given", {"owner": "games"}),
        "audio": lambda: site.json("add", "new", site.source, "--group", "audio"),
        STAFF.gr_gid: ask("PATCH", "/v1/datasets/shared", {"group": STAFF.gr_name}),
        "man": ask("POST", "/v1/datasets/team/unpin", {"user": "man"}),
        "ghost": ask("POST", "/v1/s3-credentials/revoke", {"user": "ghost"}),
    }
    with ThreadPoolExecutor(len(requests)) as pool, site.directory.hanging(*requests):
        waiting = [pool.submit(request) for request in requests.values()]
        for name in requests:
            site.directory.wait_for_question(name)
        assert_serves_others(site)
        assert not any(request.done() for request in waiting)

    member, stranger, given, added, shared, unpinned, revoked = (r.result() for r in waiting)
    assert member["name"] == "team"
    assert stranger["error"]["cause"] == "there is no dataset team"
    assert (given["owner"], added["group"], shared["group"]) == ("games", "audio", STAFF.gr_name)
    assert unpinned == {"removed": 0}
    assert revoked["error"]["cause"] == "there is no user 'ghost'"


def test_past_the_deadline_a_request_is_refused_with_the_cause_and_changes_nothing(site):
    with site.directory.hanging(ADA.pw_name):
        pin = site.spawn("shardstage", "pin", "team", uid=ADA.pw_uid)
        gift = site.run("set", "team", "--owner", ADA.pw_uid, expect=7, timeout=20)

        assert "directory service" in gift.stderr
        assert f"about user {ADA.pw_uid}" in pin.communicate(timeout=30)[1]
        assert pin.returncode == 7
        assert site.directory.questions(ADA.pw_name) == 1
    dataset = site.show("team")
    assert (dataset["owner"], dataset["pins"]) == ("root", [])


def test_a_hung_renewal_holds_up_no_reload_and_no_other_users_change_of_groups(site):
    for user in (ADA, BOB, EVE):
        site.directory.set_group(user.pw_name, TEAM.gr_gid)
        site.run("show", "team", uid=user.pw_uid)
    for user in (ADA, BOB):
        site.run("pin", "team", uid=user.pw_uid)

    with site.directory.hanging("root", ADA.pw_name, TEAM.gr_gid):
        for user in (ADA, BOB, EVE):
            site.directory.set_group(user.pw_name, None)
        reload(site)  # renews the groups, as each minute does
        site.directory.wait_for_question(ADA.pw_name)

        assert_serves_others(site)
        wait_until(lambda: site.json("ls", uid=BOB.pw_uid) == [], "the new groups to count")
        assert len(site.json("ls", uid=ADA.pw_uid)) == 1
    wait_until(lambda: site.json("ls", uid=ADA.pw_uid) == [], "the late answer to count")


def test_a_queued_job_whose_owner_is_not_known_yet_holds_up_no_other(site):
    def leases():
        return [(lease["job"], lease["user"]) for lease in site.show("team")["leases"]]

    first, second = (scripted_squeue.job(number, "team") for number in (1, 2))
    for user in (ADA, BOB):
        site.directory.set_group(user.pw_name, TEAM.gr_gid)
    with site.directory.hanging(ADA.pw_name):
        site.queue.write_text(
            first.replace(str(NOBODY), str(ADA.pw_uid))
            + second.replace(str(NOBODY), str(BOB.pw_uid))
        )
        site.directory.wait_for_question(ADA.pw_name)

        assert_serves_others(site)
        wait_until(lambda: leases() == [("2", BOB.pw_name)], "the other job's lease")
        assert [job["error"] for job in site.json("jobs") if job["error"]] == []
    wait_until(lambda: ("1", ADA.pw_name) in leases(), "the first job's lease")


def test_after_a_restart_the_first_answers_have_the_names_of_all_in_the_catalog(site):
    site.run("set", "team", "--owner", ADA.pw_name)
    site.directory.set_group(BOB.pw_name, TEAM.gr_gid)
    site.run("pin", "team", uid=BOB.pw_uid)

    site.kill("orchestrator")
    site.up(env=site.directory.env)

    dataset = site.show("team")
    assert (dataset["owner"], dataset["group"]) == (ADA.pw_name, TEAM.gr_name)
    assert [pin["user"] for pin in dataset["pins"]] == [BOB.pw_name]
