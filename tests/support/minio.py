"""A throw-away MinIO server with keys of its own."""

import contextlib
import os
import secrets
import subprocess

from . import machine
from .s3 import S3Client, S3Error
from .stores import Bucket
from .waiting import wait_until


class Minio:
    """Runs for the length of a `with`. Its address and data survive stop() and start().

    It listens on loopback, or on the control network of a network.Host.
    """

    def __init__(self, parent=None, host=None):
        self.dir = machine.scratch_dir(parent)
        self._reserved = machine.ReservedPort()
        self._entered = host.entered if host else contextlib.nullcontext
        self._process = None
        self.host = host.addresses["control"] if host else "127.0.0.1"
        self.port = self._reserved.number
        self.endpoint = f"http://{self.host}:{self.port}"
        self.access_key, self.secret_key = secrets.token_hex(10), secrets.token_hex(20)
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
        self._reserved.close()
        machine.remove_scratch(self.dir)

    @property
    def pid(self):
        return self._process.pid

    def start(self):
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.dir),
            "MINIO_ROOT_USER": self.access_key,
            "MINIO_ROOT_PASSWORD": self.secret_key,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
            # MinIO derives its limit from free memory, and throttles on a busy machine.
            "MINIO_API_REQUESTS_MAX": "1000",
        }
        command = [machine.which("minio"), "server", "--quiet"]
        command += ["--address", f"{self.host}:{self.port}", self.dir / "data"]
        with open(self.dir / "log", "ab") as log, self._entered():
            self._process = subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        wait_until(self._answers, "MinIO to start", timeout=90)

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None

    def new_bucket(self, name=None):
        name = name or f"test-{secrets.token_hex(5)}"
        self.client.request("PUT", f"/{name}")
        return Bucket(self, name)

    def _answers(self):
        if self._process.poll() is not None:
            raise RuntimeError(f"MinIO exited:\n{(self.dir / 'log').read_text()}")
        try:
            return self.client.request("GET", "/")
        except (OSError, S3Error):
            return None
