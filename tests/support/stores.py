"""Where a test keeps its source data: a bucket or a directory, behind the same methods."""

import contextlib
import os
from xml.etree import ElementTree


class Store:
    def put_all(self, prefix, files):
        """Stores {name: bytes} under prefix, which ends in "/", and returns the prefix's URL."""
        for name, data in files.items():
            self.put(prefix + name, data)
        return self.url(prefix)

    @contextlib.contextmanager
    def switched_off(self):
        self.switch_off()
        try:
            yield
        finally:
            self.switch_on()


class Bucket(Store):
    kind = "s3"

    def __init__(self, server, name):
        self.server, self.name, self.env = server, name, server.env

    def url(self, key=""):
        return f"s3://{self.name}/{key}"

    def put(self, key, data):
        self.server.client.request("PUT", f"/{self.name}/{key}", data)

    def get(self, key):
        return self.server.client.request("GET", f"/{self.name}/{key}")

    def delete(self, key):
        self.server.client.request("DELETE", f"/{self.name}/{key}")

    def keys(self, prefix=""):
        return list(self.server.client.list(self.name, prefix))

    def unfinished(self, key):
        """The ids of a key's multipart uploads. MinIO cannot list them by prefix."""
        query = {"uploads": "", "prefix": key}
        page = self.server.client.request("GET", f"/{self.name}", query=query)
        return [node.text for node in ElementTree.fromstring(page).iterfind(".//{*}UploadId")]

    def switch_off(self):
        self.server.stop()

    def switch_on(self):
        self.server.start()


class Directory(Store):
    kind = "directory"

    def __init__(self, root):
        self.root, self.env = root, {}
        root.mkdir(parents=True, exist_ok=True)

    def url(self, key=""):
        return f"file://{self.root}/{key}"

    def put(self, key, data):
        path = self.root / key
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)

    def get(self, key):
        return (self.root / key).read_bytes()

    def delete(self, key):
        (self.root / key).unlink()

    def keys(self, prefix=""):
        files = (path for path in self.root.rglob("*") if path.is_file())
        keys = (str(path.relative_to(self.root)) for path in files)
        return sorted(key for key in keys if key.startswith(prefix))

    def unfinished(self, key):
        return [path.name for path in (self.root / key).parent.glob(".shardstage-upload-*")]

    def switch_off(self):
        self.root.rename(f"{self.root}.off")

    def switch_on(self):
        os.rename(f"{self.root}.off", self.root)
