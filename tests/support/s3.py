"""A small S3 client, independent of the product's, for filling and inspecting buckets."""

import contextlib
import hashlib
import hmac
import http.client
import time
from urllib.parse import quote, unquote_plus
from xml.etree import ElementTree


class S3Error(Exception):
    pass


class S3Client:
    """It connects inside `with entered()`, which may enter the server's network namespace."""

    region = "us-east-1"

    def __init__(self, host, port, access_key, secret_key, entered=contextlib.nullcontext):
        self.host, self.port, self._entered = host, port, entered
        self.access_key, self.secret_key = access_key, secret_key

    def request(self, method, path, body=b"", query=None, headers=None, service="s3"):
        """Returns the reply's body. path is "/bucket/key", not yet encoded."""
        target = quote(path, errors="surrogateescape")
        pairs = sorted((query or {}).items())
        parameters = "&".join(f"{name}={quote(value, safe='')}" for name, value in pairs)
        payload = "UNSIGNED-PAYLOAD" if service == "s3" else hashlib.sha256(body).hexdigest()
        signed = self._sign(method, target, parameters, headers or {}, service, payload)
        connection = http.client.HTTPConnection(self.host, self.port, timeout=120)
        try:
            with self._entered():
                connection.connect()
            connection.request(method, f"{target}?{parameters}".rstrip("?"), body, signed)
            reply = connection.getresponse()
            content = reply.read()
        finally:
            connection.close()
        if reply.status >= 300:
            raise S3Error(f"{method} {path}: {reply.status} {content[:400]!r}")
        return content

    def list(self, bucket, prefix=""):
        query = {"list-type": "2", "prefix": prefix, "encoding-type": "url"}
        while True:
            page = ElementTree.fromstring(self.request("GET", f"/{bucket}", query=query))
            yield from (unquote_plus(key.text) for key in page.iterfind("{*}Contents/{*}Key"))
            query["continuation-token"] = page.findtext("{*}NextContinuationToken")
            if not query["continuation-token"]:
                return

    def _sign(self, method, target, parameters, extra, service, payload):
        now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        headers = {name.lower(): value for name, value in extra.items()} | {
            "host": f"{self.host}:{self.port}",
            "x-amz-content-sha256": payload,
            "x-amz-date": now,
        }
        names = ";".join(sorted(headers))
        lines = "".join(f"{name}:{value}\n" for name, value in sorted(headers.items()))
        canonical = "\n".join([method, target, parameters, lines, names, payload])
        scope = f"{now[:8]}/{self.region}/{service}/aws4_request"
        digest = hashlib.sha256(canonical.encode()).hexdigest()
        chain = f"AWS4{self.secret_key}".encode()
        for link in [*scope.split("/"), f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{digest}"]:
            chain = hmac.digest(chain, link.encode(), "sha256")
        headers["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={self.access_key}/{scope}, "
            f"SignedHeaders={names}, Signature={chain.hex()}"
        )
        return headers
