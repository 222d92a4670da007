"""Quotas, with datasets whose files are 1 MiB each."""

import grp
import pwd
import signal
import subprocess

import pytest

from support import needs
from support.shards import MIB, random_files
from support.waiting import wait_until

# Accounts that every Debian and Ubuntu machine has. The first two have one group.
ADA, BOB, EVE = "sync", "nobody", "daemon"
TEAM = "@" + grp.getgrgid(pwd.getpwnam(BOB).pw_gid).gr_name


class Site:
    def __init__(self, cluster, store):
        self.cluster, self.store = cluster, store
        self.base = cluster.config.read_text()
        self.reloads = 0

    def add(self, **mib):
        for name, size in mib.items():
            self.cluster.run("add", name, self.put(name, size), "--public")

    def put(self, name, mib):
        missing = list(random_files(mib, MIB, seed=name).items())
        have = len(self.store.keys(f"{name}/"))
        return self.store.put_all(f"{name}/", dict(missing[have:]))

    def configure(self, text):
        """Returns once it is in force, which a quota of a user who does nothing shows."""
        self.reloads += 1
        self.cluster.config.write_text(f"{self.base}\n{text}\n[quota bin]\nbytes={self.reloads}\n")
        self.cluster.signal("orchestrator", signal.SIGHUP)
        wait_until(lambda: self.quotas().get("bin", {}).get("limit_bytes") == self.reloads)

    def run(self, user, *arguments, **options):
        return self.cluster.run(*arguments, uid=pwd.getpwnam(user).pw_uid, **options)

    def spawn(self, user, *arguments, **options):
        program = self.cluster.programs / "shardstage"
        return self.cluster.spawn(program, *arguments, uid=pwd.getpwnam(user).pw_uid, **options)

    def quotas(self, user="root"):
        rows = self.cluster.json("quota", uid=pwd.getpwnam(user).pw_uid)
        return {row["name"]: row for row in rows}

    def used_mib(self, name):
        return self.quotas()[name]["used_bytes"] / MIB

    def reserved_mib(self, name):
        return self.cluster.show(name)["reserved_bytes"] / MIB

    def pins(self, name):
        return {pin["user"]: pin["version"] for pin in self.cluster.show(name)["pins"]}


@pytest.fixture
def make(make_cluster, directory_store, scratch):
    needs.root()

    def make(quotas, *options, cache="64M"):
        site = Site(make_cluster("--cache", f"{scratch}/cache:{cache}", *options), directory_store)
        site.configure(quotas)
        return site

    return make


def test_a_pin_over_quota_is_refused_with_the_numbers_and_evicts_nothing(make):
    site = make("[quota *]\nbytes = 5M", cache="12M")
    site.add(first=3, second=4, warm=6)
    site.run(ADA, "pin", "first")
    site.run(ADA, "stage", "warm")

    refusal = site.run(ADA, "pin", "second", expect=5).stderr
    site.run(ADA, "run", "second", "--", "true", expect=5)

    for part in ("second@1 needs 4.0 MiB", ADA, "room for 2.0 MiB", "3.0 MiB of its 5.0 MiB"):
        assert part in refusal
    assert (site.reserved_mib("second"), site.reserved_mib("warm")) == (0, 6)
    site.run(EVE, "pin", "second")
    site.run(ADA, "pin", "second", expect=5)
    site.run(ADA, "unpin", "first")
    site.run(ADA, "pin", "second")


def test_a_group_shares_its_quota_and_a_version_counts_once(make):
    site = make(f"[quota {TEAM}]\nbytes = 5M\n[quota {EVE}]\nbytes = 1G")
    site.add(shared=3, other=3, small=2)
    for user, name in [(ADA, "shared"), (ADA, "shared@1"), (BOB, "shared")]:
        site.run(user, "pin", name)
    site.run(BOB, "run", "shared", "--", "true")
    assert [site.used_mib(name) for name in (ADA, BOB, TEAM)] == [3, 3, 3]
    assert TEAM in site.run(BOB, "pin", "other", expect=5).stderr

    job = site.spawn(ADA, "run", "small", "--", "cat", stdin=subprocess.PIPE)
    wait_until(lambda: site.used_mib(TEAM) == 5, "the lease to count")
    assert list(site.quotas(BOB)) == [BOB, TEAM]
    assert list(site.quotas(EVE)) == [EVE]
    table = site.run(BOB, "quota").stdout.splitlines()
    assert table[2].split() == [TEAM, "5.0", "MiB", "5.0", "MiB", "0", "B", "unlimited"]
    job.communicate("")
    assert (job.returncode, site.used_mib(TEAM)) == (0, 3)


def test_racing_pins_never_add_up_to_more_than_the_quota(make):
    site = make(f"[quota {TEAM}]\nbytes = 5M")
    names = [f"set{i}" for i in range(6)]
    site.add(**dict.fromkeys(names, 2))

    with site.cluster.frozen("orchestrator"):
        pins = [site.spawn((ADA, BOB)[i % 2], "pin", name) for i, name in enumerate(names)]

    assert sorted(pin.wait(60) for pin in pins) == [0, 0, 5, 5, 5, 5]
    assert sum(map(site.reserved_mib, names)) == site.used_mib(TEAM) == 4


def test_a_partial_pin_keeps_within_the_quota(make):
    site = make(f"[quota {ADA}]\nbytes = 3.5M")
    site.add(big=6, warm=6, theirs=6)
    site.run(ADA, "stage", "warm")
    site.run(EVE, "pin", "theirs")

    assert "others" in site.run(ADA, "pin", "theirs", "--partial", expect=5).stderr
    site.run(ADA, "pin", "warm", "--partial")
    assert site.reserved_mib("warm") == site.used_mib(ADA) == 3
    assert "first file" in site.run(ADA, "pin", "big", "--partial", expect=5).stderr

    site.run(ADA, "unpin", "warm")
    assert "3.0 MiB of 6.0 MiB" in site.run(ADA, "pin", "big", "--partial").stdout
    site.run(ADA, "stage", "big", expect=5)
    site.put("big", 8)
    site.cluster.run("refresh", "big")
    assert site.pins("big") == {ADA: 2}
    assert site.reserved_mib("big") == site.used_mib(ADA) == 3


def test_refresh_moves_only_the_pins_whose_quotas_allow_it(make):
    site = make(f"[quota *]\nbytes = 4M\n[quota {EVE}]\nbytes = unlimited")
    site.add(grows=3)
    site.run("root", "pin", "grows")
    site.put("grows", 4)
    site.cluster.run("refresh", "grows")
    assert (site.pins("grows"), site.used_mib("root")) == ({"root": 2}, 4)

    site.put("grows", 5)
    assert "grows@3 needs 5.0 MiB" in site.cluster.run("refresh", "grows", expect=5).stderr
    assert (site.pins("grows"), site.reserved_mib("grows@3")) == ({"root": 2}, 0)
    site.run(EVE, "pin", "grows")
    assert (site.pins("grows"), site.used_mib("root")) == ({"root": 2, EVE: 3}, 4)

    site.configure(f"[quota {EVE}]\nbytes = 5M")
    wait_until(lambda: site.pins("grows") == {"root": 3, EVE: 3}, "the pin to move")
    site.put("grows", 6)
    assert EVE in site.cluster.run("refresh", "grows").stderr
    assert site.pins("grows") == {"root": 4, EVE: 3}


def test_copies_count_and_a_lowered_quota_stops_only_growth(make):
    site = make(f"[quota {ADA}]\nbytes = 6M", "--nodes", "3")
    site.add(data=3, more=1)
    site.run(ADA, "pin", "data")

    assert "9.0 MiB for 3 copies" in site.cluster.run("set", "data", "--copies=3", expect=5).stderr
    assert site.cluster.show("data")["copies"] == 1
    site.cluster.run("set", "data", "--copies=2")
    assert site.used_mib(ADA) == 6

    site.configure(f"[quota {ADA}]\nbytes = 2M")
    assert "4.0 MiB over" in site.run(ADA, "quota").stdout
    site.run(ADA, "pin", "data")
    site.run(ADA, "pin", "more", expect=5)
    site.cluster.run("set", "data", "--copies=1")
    assert site.used_mib(ADA) == 3


def test_max_pin_is_the_default_and_the_most(make):
    site = make(f"[quota *]\nmax_pin = 30d\n[quota {TEAM}]\nmax_pin = 7d")
    site.add(data=1)

    refusal = site.run(ADA, "pin", "data", "--for", "8d", expect=5).stderr
    assert f"{TEAM} allows 7d" in refusal
    assert site.reserved_mib("data") == 0
    assert "lasts 7d" in site.run(ADA, "pin", "data").stderr
    assert "quota" not in site.run(EVE, "pin", "data", "--for", "8d").stderr

    expiry = {pin["user"]: pin["expires"] for pin in site.cluster.show("data")["pins"]}
    assert expiry[ADA] < expiry[EVE]
    assert site.quotas()["*"] == {
        "name": "*",
        "used_bytes": None,
        "limit_bytes": None,
        "max_pin_ms": 30 * 86_400_000,
    }
