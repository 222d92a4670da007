"""A throw-away SeaweedFS server. Each start takes about 16 s."""

import json
from pathlib import Path

from .server import Server

SERVICES = ("s3", "master", "volume", "filer")
OPTIONS = """-logtostderr=true server -dir=data -master.telemetry=false -master.peers=none
-master.volumeSizeLimitMB=1024 -volume.max=4096 -volume.preStopSeconds=0 -s3 -s3.config=s3.json
-s3.port.iceberg=0 -filer.localSocket=filer.sock -s3.localSocket=s3.sock"""


class Seaweedfs(Server):
    kind, program = "seaweedfs", "weed"
    port_count = 2 * len(SERVICES)
    _probe_bucket = None

    def stop(self):
        super().stop()
        for port in self.ports:  # it keeps these in /tmp whatever TMPDIR says
            for socket in Path("/tmp").glob(f"seaweedfs-*-grpc-{port}.sock"):
                socket.unlink(missing_ok=True)

    def _configure(self):
        identity = {
            "name": "test",
            "credentials": [{"accessKey": self.access_key, "secretKey": self.secret_key}],
            "actions": ["Admin", "Read", "Write", "List", "Tagging"],
        }
        (self.dir / "s3.json").write_text(json.dumps({"identities": [identity]}))
        (self.dir / "data").mkdir(exist_ok=True)
        names = [f"-{service}.port{end}" for service in SERVICES for end in ("", ".grpc")]
        ports = [f"{name}={port}" for name, port in zip(names, self.ports, strict=True)]
        return [*OPTIONS.split(), f"-ip={self.host}", f"-ip.bind={self.host}", *ports], {}

    def _ready(self):
        """It takes one write and then stalls for some seconds."""
        self._probe_bucket = self._probe_bucket or self.new_bucket()
        for data in (b"first", b"second"):
            self._probe_bucket.put("probe", data)
        return self._probe_bucket.get("probe")
