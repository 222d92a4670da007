"""A throw-away Garage server."""

import http.client
import json

from .s3 import S3Error
from .server import Server

CONFIG = """\
metadata_dir = "meta"
data_dir = "data"
db_engine = "sqlite"
replication_factor = 1
compression_level = "none"
rpc_bind_addr = "127.0.0.1:{rpc}"
rpc_public_addr = "127.0.0.1:{rpc}"
rpc_secret = "{secret}"

[s3_api]
s3_region = "{region}"
api_bind_addr = "{host}:{port}"

[admin]
api_bind_addr = "127.0.0.1:{admin}"
admin_token = "{secret}"
"""


class Garage(Server):
    kind = program = "garage"
    port_count = 3
    _furnished = False

    def _configure(self):
        port, rpc, admin = self.ports
        text = CONFIG.format(
            host=self.host,
            port=port,
            rpc=rpc,
            admin=admin,
            secret=self.secret_key,
            region=self.client.region,
        )
        (self.dir / "garage.toml").write_text(text)
        return ["-c", "garage.toml", "server"], {"RUST_LOG": "warn"}

    def _ready(self):
        if not self._furnished:
            self._furnish(self._administer("GetClusterStatus")["nodes"][0]["id"])
        return super()._ready()

    def _furnish(self, node):
        role = {"id": node, "zone": "test", "capacity": 1 << 40, "tags": []}
        key = {"accessKeyId": self.access_key, "secretAccessKey": self.secret_key}
        self._administer("UpdateClusterLayout", {"roles": [role]})
        self._administer("ApplyClusterLayout", {"version": 1})
        self._administer("ImportKey", key)
        self._administer(f"UpdateKey?id={self.access_key}", {"allow": {"createBucket": True}})
        self._furnished = True

    def _administer(self, call, body=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.ports[2], timeout=60)
        try:
            with self._entered():
                connection.connect()
            headers = {"Authorization": f"Bearer {self.secret_key}"}
            content = body and json.dumps(body)
            connection.request("POST" if body else "GET", f"/v2/{call}", content, headers)
            reply = connection.getresponse()
            text = reply.read()
        finally:
            connection.close()
        if reply.status != 200:
            raise S3Error(f"{call}: {reply.status} {text!r}")
        return json.loads(text)
