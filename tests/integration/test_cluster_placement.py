"""Where the bytes of a dataset go in a cluster of separate hosts, and how they get there."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import machine
from support.reading import Job, assert_identical, dataset_folder
from support.shards import MIB, random_bytes, random_files
from support.waiting import wait_until

THREE = dict.fromkeys(["n1", "n2", "n3"], "256M")
RACKS = {"a1": "a", "a2": "a", "b1": "b", "b2": "b"}
FILES = random_files(6, 6 * MIB)
SIZE = 36 * MIB
# Protocol headers, checksums and heartbeats.
OVERHEAD = 1.1


def pin(site, *options, files=FILES):
    site.run("pin", "set", site.bucket.put_all("set/", files), "--stripe-size", "1M", *options)


def used_bytes(site):
    return {name: node["used_bytes"] for name, node in site.node_reports().items()}


def sent_bytes(site, network):
    return {name: site.network[name].sent_bytes(network) for name in site.nodes}


def sent_during_read(site, folder, network="data", files=FILES):
    before = sent_bytes(site, network)
    assert_identical(folder, files)
    return {name: sent - before[name] for name, sent in sent_bytes(site, network).items()}


def test_one_striped_file_is_served_by_every_node_over_the_data_network(make_site):
    site = make_site(THREE)
    files = random_files(1, 24 * MIB)
    pin(site, files=files)
    site.server.stop()
    folder = dataset_folder(site.start_view("gpu"), "set")
    control_before = sum(sent_bytes(site, "control").values())

    sent = sent_during_read(site, folder, files=files)

    assert sent == pytest.approx(dict.fromkeys(THREE, 8 * MIB), rel=0.3)
    assert sum(sent_bytes(site, "control").values()) - control_before < MIB
    for name, node in site.node_reports().items():
        assert node["address"] == site.network[name].addresses["data"] + ":7471"


def test_random_reads_bring_no_read_ahead_across_the_network(make_site):
    site = make_site(THREE)
    files = random_files(1, 32 * MIB)
    pin(site, files=files)
    site.server.stop()
    folder = dataset_folder(site.start_view("gpu"), "set")

    with open(folder / "00000.bin", "rb", buffering=0) as file:
        for offset in (megabytes * MIB for megabytes in (20, 3, 27, 9, 30, 14, 6, 23)):
            assert os.pread(file.fileno(), 4096, offset) == files["00000.bin"][offset:][:4096]

    assert sum(sent_bytes(site, "data").values()) < 2 * MIB


def test_layout_and_copies_change_from_peers_while_a_job_reads(make_site):
    site = make_site(THREE)
    pin(site)
    site.server.stop()
    folder = dataset_folder(site.start_view("gpu"), "set")

    def whole_files():
        names = (p.name for host in THREE for p in site.drive(host).glob("objects/*/*"))
        return sum("." not in name for name in names)

    with Job(folder, FILES):
        site.run("set", "set", "--layout", "whole", "--copies", 2)
        wait_until(lambda: whole_files() == 2 * len(FILES), "two whole copies of each file")
        wait_until(lambda: sum(used_bytes(site).values()) == 2 * SIZE, "the old stripes to go")
        site.run("set", "set", "--copies", 1)
        wait_until(lambda: sum(used_bytes(site).values()) == SIZE, "the second copies to go")
    assert site.show("set")["state"] == "ready"


def test_whole_shards_are_shared_out_to_the_ranks_on_the_hosts_that_hold_them(make_site):
    site = make_site(THREE)
    pin(site, "--layout", "whole")
    site.server.stop()

    def share(rank, host):
        options = ["--rank", rank, "--world", 3, "--hosts", "n1,n2,n3"]
        lines = site.run("shards", "set", *options, host=host).stdout.splitlines()
        return [os.path.basename(line) for line in lines]

    shares = {host: share(rank, host) for rank, host in enumerate(THREE)}
    assert sorted(sum(shares.values(), [])) == sorted(FILES)
    assert [share(rank, "login") for rank in range(3)] == list(shares.values())
    for host, names in shares.items():
        folder = dataset_folder(site.start_view(host), "set")
        assert len(names) == 2
        assert all((folder / name).read_bytes() == FILES[name] for name in names)
    assert sum(sent_bytes(site, "data").values()) < MIB


def test_a_mirrored_dataset_reaches_every_node_with_the_store_read_once(make_site):
    site = make_site(THREE)
    pin(site, "--layout", "mirrored")
    wait_until(lambda: min(used_bytes(site).values()) >= SIZE, "a copy on every node")

    assert SIZE < site.network["s3"].sent_bytes("control") < SIZE * OVERHEAD
    site.server.stop()
    site.kill("cache-n1")
    site.kill("cache-n2")
    assert_identical(dataset_folder(site.start_view("gpu"), "set"), FILES)


def test_two_copies_cost_one_read_of_the_store_and_survive_the_loss_of_a_rack(make_site):
    site = make_site(dict.fromkeys(RACKS, "256M"), RACKS)
    pin(site, "--copies", 2)

    assert SIZE < site.network["s3"].sent_bytes("control") < SIZE * OVERHEAD
    site.server.stop()
    site.kill("cache-a1")
    site.kill("cache-a2")
    assert_identical(dataset_folder(site.start_view("gpu"), "set"), FILES)


def test_a_reader_prefers_its_own_host_and_then_its_rack(make_site):
    site = make_site(dict.fromkeys(RACKS, "256M"), RACKS)
    pin(site, "--copies", 2)

    sent = sent_during_read(site, dataset_folder(site.start_view("b1"), "set"))

    assert sent["a1"] + sent["a2"] < MIB
    assert sent["b2"] == pytest.approx(used_bytes(site)["b2"], rel=OVERHEAD - 1)


def test_unequal_nodes_fill_evenly_and_a_pin_that_cannot_fit_is_refused_up_front(make_site):
    sizes = {"small1": 20, "small2": 20, "big": 80}
    site = make_site({name: f"{size}M" for name, size in sizes.items()})
    block = random_bytes(10 * MIB)
    files = {f"{i}.bin": block for i in range(9)}
    pin(site, files=files)

    filled = {name: used / MIB / sizes[name] for name, used in used_bytes(site).items()}
    assert filled == pytest.approx(dict.fromkeys(sizes, 0.75), abs=0.15)

    source = site.bucket.put_all("more/", {f"{i}.bin": block for i in range(5)})
    refusal = site.run("pin", "more", source, expect=5)
    assert "50" in refusal.stderr and "MiB" in refusal.stderr
    assert site.show("more")["cached_bytes"] == 0
    site.server.stop()
    assert_identical(dataset_folder(site.start_view("gpu"), "set"), files)


def test_readers_on_many_hosts_that_miss_the_same_stripes_cause_one_fetch(make_site):
    site = make_site(THREE)
    site.run("add", "set", site.bucket.put_all("set/", FILES), "--stripe-size", "1M")
    folders = [dataset_folder(site.start_view(f"gpu{i}"), "set") for i in range(3)]

    with ThreadPoolExecutor(len(folders)) as pool:
        list(pool.map(lambda folder: assert_identical(folder, FILES), folders))

    assert SIZE < site.network["s3"].sent_bytes("control") < SIZE * OVERHEAD


def test_the_example_configuration_gives_a_host_the_rack_of_its_node_section(make_site):
    site = make_site({})
    example = (machine.REPOSITORY / "examples/cluster.conf").read_text()
    local = {
        "head:7470": site.network["head"].addresses["control"] + ":7470",
        "/etc/shardstage": str(site.dir),
        "https://s3.example.org": site.server.endpoint,
        "%h-data": site.network["store02"].addresses["data"],
        "/nvme/shardstage:30T": f"{site.dir}/nvme:64M",
    }
    for there, here in local.items():
        assert there in example
        example = example.replace(there, here)
    (site.dir / "example.conf").write_text(example)

    site.start_daemon("cache-store02", "cache", "store02", config=site.dir / "example.conf")

    site.wait_for_nodes("up", "store02")
    node = site.node_reports()["store02"]
    assert (node["rack"], node["capacity_bytes"]) == ("b", 64 * MIB)
