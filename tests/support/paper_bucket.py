"""A bucket that exists only in a FaultyS3, for keys and listings that MinIO will not produce."""

import bisect
import hashlib
from urllib.parse import quote_plus

from .faulty_s3 import Reply, error_reply


def listing_page(entries, more=""):
    """entries is {key: bytes}; more is the XML that says how the listing goes on."""
    contents = "".join(
        f"<Contents><Key>{quote_plus(key)}</Key><Size>{len(data)}</Size>"
        f"<ETag>&quot;{_etag(data)}&quot;</ETag></Contents>"
        for key, data in entries.items()
    )
    truncated = f"<IsTruncated>{'true' if more else 'false'}</IsTruncated>"
    text = f"{contents}{truncated}{more}<EncodingType>url</EncodingType>"
    return Reply(200, f"<ListBucketResult>{text}</ListBucketResult>".encode())


def token(text):
    return f"<NextContinuationToken>{text}</NextContinuationToken>"


def _etag(data):
    return hashlib.md5(data).hexdigest()


class PaperBucket:
    """Answers for s3://paper/ with {key: bytes}. It checks no signature."""

    url = "s3://paper/"

    def __init__(self, proxy, objects):
        self.objects, self._keys = objects, sorted(objects)
        proxy.intercept(self._answer, when=lambda request: request.path.startswith("/paper"))

    def _answer(self, request, _forward):
        if not request.key:
            return self._list(request.query)
        if request.key not in self.objects:
            return error_reply(404, "NoSuchKey")
        data = self.objects[request.key]
        headers = {"etag": f'"{_etag(data)}"', "content-length": len(data)}
        if not request.range:
            return Reply(200, data, headers)
        first, last = request.range
        headers["content-range"] = f"bytes {first}-{last}/{len(data)}"
        return Reply(206, data[first : last + 1], headers)

    def _list(self, query):
        prefix, size = query["prefix"], int(query["max-keys"])
        start = int(query.get("continuation-token") or bisect.bisect_left(self._keys, prefix))
        keys = [key for key in self._keys[start : start + size + 1] if key.startswith(prefix)]
        more = token(start + size) if len(keys) > size else ""
        return listing_page({key: self.objects[key] for key in keys[:size]}, more)
