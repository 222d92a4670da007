"""A proxy in front of a real S3 server, which records requests and causes faults.

    with FaultyS3(minio) as proxy:
        cluster = make_cluster(env=proxy.env)
        proxy.cut(0.6, times=2)
        ...
        assert len(proxy.reads) == 3

The Host header passes through unchanged, so the real server still checks every signature.
"""

import contextlib
import http.client
import select
import socket
import socketserver
import ssl
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, unquote, urlsplit

CHUNK = 64 * 1024
HOP_HEADERS = {"connection", "transfer-encoding", "content-length", "keep-alive"}


@dataclass
class Request:
    method: str
    path: str  # "/bucket/key", decoded
    query: dict
    headers: dict  # names in lower case
    connection: int  # the same for requests that shared one
    status: int | None = None
    sent: int = 0  # bytes of the reply's body so far
    body: bytes = field(default=b"", repr=False)  # until it is answered; an action may change it

    @property
    def key(self):
        return self.path[1:].partition("/")[2]

    @property
    def range(self):
        """(first, last), or None, as for a read of a whole object."""
        text = self.headers.get("range", "").removeprefix("bytes=")
        return tuple(map(int, text.split("-"))) if text else None


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)  # names in lower case
    stop_at: float | None = None  # the share of the body after which nothing more is sent
    hang: bool = False  # then stay silent instead of closing the connection


def error_reply(status, code, headers=None, **elements):
    inner = "".join(f"<{name}>{text}</{name}>" for name, text in elements.items())
    body = f'<?xml version="1.0" encoding="UTF-8"?><Error><Code>{code}</Code>{inner}</Error>'
    return Reply(status, body.encode() if code else b"", headers or {})


def is_read(request):
    """A GET of an object's bytes."""
    return request.method == "GET" and bool(request.key)


def is_listing(request):
    return request.method == "GET" and not request.key


def is_put(request):
    """Of an object or a part, sent or copied."""
    return request.method == "PUT" and bool(request.key)


def is_commit(request):
    """A request that makes an object appear."""
    multipart = "uploadId" in request.query
    return request.method == "POST" if multipart else is_put(request)


def is_any(_request):
    return True


@dataclass
class _Rule:
    action: Callable
    when: Callable
    after: int
    times: int | None
    matched: int = 0

    def fires(self, request):
        if not self.when(request):
            return False
        self.matched += 1
        fired = self.matched - self.after
        return fired > 0 and (self.times is None or fired <= self.times)


class FaultyS3:
    """Runs for the length of a `with`. Everything may be changed while it does.

    rate     bytes a second for all replies together; None is no limit
    latency  seconds before each reply

    Every fault takes when= (a test of the Request; by default is_read), after= (how many matching
    requests pass first) and times= (how many it then hits; by default all). The earliest fault
    that fires gets the request. With certificate=(cert, key), the proxy speaks TLS.

    It listens on the server's own address, so make it in the server's network namespace.
    """

    def __init__(self, server, certificate=None):
        self.server = server
        self.rate, self.latency = None, 0.0
        self._requests, self._rules, self._sockets = [], [], set()
        self._lock, self._healed = threading.Lock(), threading.Event()
        self._line_free_at = 0.0
        self._tls = None
        if certificate:
            self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self._tls.load_cert_chain(*certificate)
        self._listener = _Listener((server.host, 0), _Handler)
        self._listener.proxy = self
        self.host, self.port = self._listener.server_address
        self.endpoint = f"{'https' if certificate else 'http'}://{server.host}:{self.port}"
        self.env = server.env | {"AWS_ENDPOINT_URL": self.endpoint}

    def __enter__(self):
        threading.Thread(target=self._listener.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.heal()
        self._listener.shutdown()
        self._listener.server_close()
        for connection in list(self._sockets):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    @property
    def requests(self):
        return list(self._requests)

    @property
    def reads(self):
        return [request for request in self.requests if is_read(request)]

    @property
    def listings(self):
        return [request for request in self.requests if is_listing(request)]

    @property
    def bytes_read(self):
        return sum(request.sent for request in self.reads if request.status in (200, 206))

    def forget(self):
        """Empties the record of requests."""
        self._requests.clear()

    def heal(self):
        """Removes every fault, rate and latency too. Stalled replies are cut off."""
        with self._lock:
            self._rules.clear()
            self.rate, self.latency, self._line_free_at = None, 0.0, 0.0
            self._healed.set()
            self._healed = threading.Event()

    def intercept(self, action, when=is_read, after=0, times=None):
        """action(request, forward) returns a Reply; forward() gets the real server's."""
        with self._lock:
            self._rules.append(_Rule(action, when, after, times))

    def fail(self, status=503, code="SlowDown", headers=None, **which):
        """Answers with an S3 error, or with no body if code is None."""
        self.intercept(lambda *_: error_reply(status, code, headers), **which)

    def alter(self, change, **which):
        """Calls change(reply) on the real server's reply before it is sent."""

        def action(_request, forward):
            reply = forward()
            change(reply)
            return reply

        self.intercept(action, **which)

    def cut(self, share=0.6, **which):
        """Closes the connection after that share of the body."""
        self.alter(lambda reply: vars(reply).update(stop_at=share), **which)

    def stall(self, share=0.0, **which):
        """Goes silent after that share of the body, until heal()."""
        self.alter(lambda reply: vars(reply).update(stop_at=share, hang=True), **which)

    def lose_reply(self, **which):
        """The real server acts, and the connection closes with nothing said."""

        def action(_request, forward):
            forward()
            raise ConnectionResetError

        self.intercept(action, **which)

    @contextlib.contextmanager
    def withheld(self, when=is_read):
        """Matching requests wait meanwhile, and are then answered as usual."""
        released = threading.Event()

        def action(_request, forward):
            released.wait()
            return forward()

        self.intercept(action, lambda request: not released.is_set() and when(request))
        try:
            yield
        finally:
            released.set()

    def at_read(self, number, callback, when=is_read):
        """Calls callback() once, before the Nth GET from now (1 is the next) is passed on."""

        def action(_request, forward):
            callback()
            return forward()

        self.intercept(action, when, after=number - 1, times=1)

    def _answer(self, request, forward):
        with self._lock:
            self._requests.append(request)
            rule = next((rule for rule in self._rules if rule.fires(request)), None)
        time.sleep(self.latency)
        return rule.action(request, forward) if rule else forward()

    def _pace(self, size):
        with self._lock:
            if not self.rate:
                return
            now = time.monotonic()
            self._line_free_at = max(self._line_free_at, now) + size / self.rate
            delay, healed = self._line_free_at - now, self._healed
        healed.wait(delay)


class _Listener(socketserver.ThreadingTCPServer):
    daemon_threads = True
    block_on_close = False
    request_queue_size = 512

    def finish_request(self, request, client_address):
        proxy = self.proxy
        # A client may leave at any moment, and the real server may be switched off.
        with contextlib.suppress(OSError, http.client.HTTPException):
            if proxy._tls:
                request = proxy._tls.wrap_socket(request, server_side=True)
            with request:
                proxy._sockets.add(request)
                try:
                    super().finish_request(request, client_address)
                finally:
                    proxy._sockets.discard(request)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        real = self.server.proxy.server
        self.upstream = http.client.HTTPConnection(real.host, real.port, timeout=120)
        with contextlib.closing(self.upstream):
            super().handle()

    def do_GET(self):
        proxy, url = self.server.proxy, urlsplit(self.path)
        healed = proxy._healed
        request = Request(
            self.command,
            unquote(url.path, errors="surrogateescape"),
            dict(parse_qsl(url.query, keep_blank_values=True)),
            {name.lower(): value for name, value in self.headers.items()},
            self.client_address[1],
        )
        length = int(request.headers.get("content-length", 0))
        request.body = self.rfile.read(length)
        if len(request.body) < length:
            raise ConnectionResetError("the client left in the middle of its request")
        target = f"{url.path}?{url.query}".rstrip("?")
        reply = proxy._answer(request, lambda: self._forward(request, target))
        request.body = b""
        self._send(request, reply)
        if reply.hang:
            healed.wait()
        self.close_connection |= reply.stop_at is not None

    do_HEAD = do_PUT = do_POST = do_DELETE = do_GET

    def do_CONNECT(self):
        """Tunnels to the real server alone, whatever host was asked for."""
        proxy = self.server.proxy
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, self.path, {}, headers, self.client_address[1])
        reply = proxy._answer(request, lambda: Reply(200))
        self._send(request, reply)
        self.close_connection = True
        if reply.status != 200:
            return
        with socket.create_connection((proxy.server.host, proxy.server.port)) as far:
            other = {far: self.connection, self.connection: far}
            while data := (source := select.select([*other], [], [])[0][0]).recv(CHUNK):
                other[source].sendall(data)

    def _forward(self, request, target):
        self.upstream.request(self.command, target, request.body or None, request.headers)
        real = self.upstream.getresponse()
        headers = {name.lower(): value for name, value in real.getheaders()}
        return Reply(real.status, real.read(), headers)

    def _send(self, request, reply):
        head = self.command == "HEAD"
        headers = {"date": formatdate(usegmt=True)} | reply.headers
        length = headers.get("content-length", 0) if head else len(reply.body)
        request.status = reply.status
        self.send_response_only(reply.status)
        for name, value in headers.items():
            if name not in HOP_HEADERS:
                # libs3 knows only this spelling.
                self.send_header("ETag" if name == "etag" else name, value)
        self.send_header("Content-Length", str(length))
        self.end_headers()
        share = 0 if head else 1 if reply.stop_at is None else reply.stop_at
        body = memoryview(reply.body)[: int(len(reply.body) * share)]
        for start in range(0, len(body), CHUNK):
            chunk = body[start : start + CHUNK]
            self.server.proxy._pace(len(chunk))
            request.sent += len(chunk)
            self.wfile.write(chunk)

    def log_message(self, *_):
        pass
