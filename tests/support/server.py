"""What the throw-away S3 servers have in common."""

import contextlib
import os
import secrets
import subprocess

from . import machine
from .s3 import S3Client, S3Error
from .stores import Bucket
from .waiting import wait_until


class Server:
    """Runs for the length of a `with`, with keys of its own. Its address and data survive stop()
    and start(). It listens on loopback, or on the control network of a network.Host.
    """

    kind = program = None
    port_count = 1  # the first is for S3

    def __init__(self, parent=None, host=None):
        self.dir = machine.scratch_dir(parent)
        self._reserved = [machine.ReservedPort() for _ in range(self.port_count)]
        self._entered = host.entered if host else contextlib.nullcontext
        self._process = None
        self.host = host.addresses["control"] if host else "127.0.0.1"
        self.ports = [reserved.number for reserved in self._reserved]
        self.port = self.ports[0]
        self.endpoint = f"http://{self.host}:{self.port}"
        # Garage insists on this form of key.
        self.access_key, self.secret_key = f"GK{secrets.token_hex(12)}", secrets.token_hex(32)
        self.client = S3Client(
            self.host, self.port, self.access_key, self.secret_key, self._entered
        )
        self.env = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": self.access_key,
            "AWS_SECRET_ACCESS_KEY": self.secret_key,
            "AWS_REGION": self.client.region,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        for reserved in self._reserved:
            reserved.close()
        machine.remove_scratch(self.dir)

    @property
    def pid(self):
        return self._process.pid

    def start(self):
        arguments, environment = self._configure()
        self._process = self._launch(arguments, environment)
        wait_until(self._answers, f"{self.program} to start", timeout=120)

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None

    def new_bucket(self, name=None):
        name = name or f"test-{secrets.token_hex(5)}"
        self.client.request("PUT", f"/{name}")
        return Bucket(self, name)

    def _configure(self):
        """Returns the server's arguments and variables."""
        raise NotImplementedError

    def _ready(self):
        """May raise OSError or S3Error instead of returning False."""
        return self.client.request("GET", "/")

    def _launch(self, arguments, environment=None):
        with open(self.dir / "log", "ab") as log, self._entered():
            return subprocess.Popen(
                [machine.which(self.program), *arguments],
                env={"PATH": os.environ["PATH"], "HOME": str(self.dir)} | (environment or {}),
                cwd=self.dir,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def _answers(self):
        if self._process.poll() is not None:
            raise RuntimeError(f"{self.program} exited:\n{(self.dir / 'log').read_text()}")
        try:
            return self._ready()
        except (OSError, S3Error):
            return None
