"""A cache node with no orchestrator, and a client written from docs/cache-node.md alone."""

import contextlib
import hashlib
import hmac
import os
import re
import secrets
import socket
import struct
import subprocess
from dataclasses import dataclass

from .sandbox import Sandbox
from .waiting import wait_until

HELLO, CHALLENGE, PROOF, READ, OPEN, SUMS, SUSPECT, DONE, ERROR, DATA, CHECKSUMS = range(1, 12)
FETCH, KEEP, BACKGROUND = 1, 2, 4
BLOCK = 64 << 10
TIMEOUT_S = 30


class Refused(Exception):
    """args are the errno's name, the cause and the remedy."""


@dataclass
class Object:
    url: str
    etag: str
    size: int
    stripe_size: int = 8 << 20
    store: str = "default"

    @classmethod
    def of_file(cls, path, **rest):
        status = path.stat()
        seconds, nanoseconds = divmod(status.st_mtime_ns, 10**9)
        etag = f"{status.st_size}-{seconds}.{nanoseconds:09}"
        return cls(f"file://{path}", etag, status.st_size, **rest)

    def request(self, kind, offset=0, length=0, flags=0):
        names = [text.encode() for text in (self.store, self.url, self.etag)]
        identity = b"".join(b"%d:%s" % (len(name), name) for name in names) + b"%d" % self.size
        body = hashlib.sha256(identity).digest()[:16]
        body += struct.pack("<QIQII", self.size, self.stripe_size, offset, length, flags)
        return frame(kind, body + (b"\0".join([*names, b""]) if flags & FETCH else b""))


def frame(kind, body=b"", length=None):
    return struct.pack("<2sHI", b"SW", kind, len(body) if length is None else length) + body


def hello(name="reader", version=1, nonce=bytes(16)):
    return frame(HELLO, struct.pack("<H", version) + nonce + name.encode() + b"\0")


class Client:
    def __init__(self, address):
        self.socket = socket.create_connection(address, TIMEOUT_S)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.send = self.socket.sendall
        self.sums = []
        self.received = 0

    def greet(self, key, name):
        def mac(purpose):
            derived = hmac.digest(hashlib.sha256(key).digest(), purpose, "sha256")
            return hmac.digest(derived, greeting, "sha256")

        nonce = secrets.token_bytes(16)
        self.send(hello(name, nonce=nonce))
        challenge = self.expect(CHALLENGE)
        greeting = nonce + challenge[:16] + name.encode().ljust(64, b"\0")
        self.send(frame(PROOF, mac(b"data port: client")))
        return challenge[16:] == mac(b"data port: node")

    def expect(self, kind):
        magic, actual, length = struct.unpack("<2sHI", self._take(8))
        body = self._take(length)
        if actual == ERROR:
            raise Refused(*body.decode().split("\0")[:3])
        assert (magic, actual) == (b"SW", kind)
        return body

    def receive(self, length):
        """The bytes of one read. Leaves their checksums, unchecked, in `sums`."""
        data, self.sums = bytearray(), []
        while len(data) < length:
            body = self.expect(DATA)
            (count,) = struct.unpack_from("<I", body)
            self.sums += [value for (value,) in struct.iter_unpack("<I", body[4:-count])]
            data += memoryview(body)[-count:]
            self.received += count
        return data

    def read(self, item, offset, length, flags=0):
        self.send(item.request(READ, offset, length, flags))
        return self.receive(length)

    def until_closed(self):
        """All that the node sends before it hangs up."""
        data = b""
        with contextlib.suppress(ConnectionResetError):
            while chunk := self.socket.recv(BLOCK):
                data += chunk
        return data

    def _take(self, size):
        data = bytearray(size)
        rest = memoryview(data)
        while rest:
            count = self.socket.recv_into(rest)
            if not count:
                raise ConnectionResetError("the node hung up")
            rest = rest[count:]
        return data


class LoneNode(Sandbox):
    """Its store is the folder `store`, or with `env` the S3 endpoint named there."""

    def __init__(self, programs, env=None):
        super().__init__(programs, env)
        self.store = self.root / "store"
        self.store.mkdir()
        self.key = secrets.token_hex(32).encode()
        with open(os.open(self.root / "key", os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.write(self.key)
        (self.root / "conf").write_text(
            f"[cluster]\nkey_file = {self.root}/key\nrun_dir = {self.root}/run\n"
            f"[cache]\npath = {self.root}/cache:1G\nlisten = 127.0.0.1:0\n"
            f"[store default]\n{'' if env else f'root = {self.store}'}\n"
        )
        self.process = None
        self._clients = []

    def start(self, **settings):
        """settings are keys of [cache]."""
        command = [self.programs / "shardstage-cache", "--config", self.root / "conf"]
        command += [f"--set=cache.{key}={value}" for key, value in settings.items()]
        with open(self.root / "log", "w") as log:
            self.process = self.spawn(*command, stdout=subprocess.DEVNULL, stderr=log)
        found = wait_until(lambda: re.search(r"serving at (\S+):(\d+)", self.log()), "the node")
        self.address = found[1], int(found[2])
        return self

    def dial(self):
        self._clients.append(Client(self.address))
        return self._clients[-1]

    def connect(self, name="reader"):
        client = self.dial()
        assert client.greet(self.key, name), "the node did not prove the key"
        return client

    def put(self, name, data, **rest):
        (self.store / name).write_bytes(data)
        return Object.of_file(self.store / name, **rest)

    def log(self):
        return (self.root / "log").read_text(errors="replace")

    def log_files(self):
        return list(self.root.glob("log"))

    def shut_down(self):
        """With its clients still connected."""
        try:
            if self.process:
                self.process.terminate()
                status = self.process.wait(TIMEOUT_S)
            return [f"the node exited with {status}"] if self.process and status else []
        finally:
            for client in self._clients:
                client.socket.close()
