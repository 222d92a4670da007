"""Building and installing, as an administrator or a packager does it."""

import shutil

from support import loader, needs
from support.checkout import Checkout
from support.cluster import Cluster
from support.shards import webdataset_shards


def files_below(folder):
    return [path for path in folder.rglob("*") if not path.is_dir()]


def test_installed_programs_run_the_main_job_with_the_checkout_gone(sandbox, private_store, adopt):
    needs.fuse()
    checkout = Checkout(sandbox)
    checkout.make("install", f"DESTDIR={sandbox.root}/staging area", "PREFIX=/opt/stg")
    shutil.rmtree(checkout.dir)
    prefix = (sandbox.root / "staging area/opt/stg").rename(sandbox.root / "installed")
    shards = webdataset_shards(2)

    cluster = adopt(Cluster(prefix / "bin", private_store.env))
    cluster.up()
    cluster.run("pin", "cc3m", private_store.put_all("cc3m/", shards))
    private_store.switch_off()

    script = prefix / "share/doc/shardstage/examples/pytorch_loader.py"
    job = loader.command("--shards", cluster.path("cc3m"), script=script)
    assert loader.epochs(cluster.execute(*job, timeout=180)) == [loader.expected_epoch(shards)]


def test_uninstall_removes_every_file_that_install_copied(sandbox):
    checkout, prefix = Checkout(sandbox), sandbox.root / "prefix"
    checkout.make("install", f"PREFIX={prefix}")
    assert prefix / "share/doc/shardstage/docs/api.md" in files_below(prefix)

    checkout.make("uninstall", f"PREFIX={prefix}")
    assert files_below(prefix) == []


def test_make_names_the_packages_to_install_when_libraries_are_missing(sandbox):
    hidden = {"PKG_CONFIG_LIBDIR": "/nonexistent", "PKG_CONFIG_PATH": None}

    result = Checkout(sandbox).make(env=hidden, expect=2)

    assert "apt-get install" in result.stderr
    assert "libfuse3-dev" in result.stderr
