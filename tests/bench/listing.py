"""An S3 endpoint that only lists, and makes its objects up.

A real server is slow to fill with a million objects, and its time to list them would hide ours.
"""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

PAGE = 1000
URL = "s3://data/set/"


def page(first, count, size):
    last = min(first + PAGE, count)
    objects = "".join(
        f"<Contents><Key>set/{i // 1000:05}/{i:08}.bin</Key><ETag>&quot;{i:032x}&quot;</ETag>"
        f"<Size>{size}</Size></Contents>"
        for i in range(first, last)
    )
    more = f"<NextContinuationToken>{last}</NextContinuationToken>" if last < count else ""
    truncated = f"<IsTruncated>{'true' if more else 'false'}</IsTruncated>"
    return f"<ListBucketResult>{truncated}{more}{objects}</ListBucketResult>".encode()


@contextlib.contextmanager
def listing_server(count, size):
    """Yields the AWS variables that lead to it."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self):
            query = dict(parse_qsl(urlsplit(self.path).query))
            if "list-type" not in query:
                return self.send_error(404)
            body = page(int(query.get("continuation-token", 0)), count, size)
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield {
                "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}",
                "AWS_ACCESS_KEY_ID": "unchecked",
                "AWS_SECRET_ACCESS_KEY": "unchecked",
            }
        finally:
            server.shutdown()
