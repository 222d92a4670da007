"""A throw-away MinIO server."""

from .server import Server


class Minio(Server):
    kind = program = "minio"

    def _configure(self):
        return ["server", "--quiet", "--address", f"{self.host}:{self.port}", "data"], {
            "MINIO_ROOT_USER": self.access_key,
            "MINIO_ROOT_PASSWORD": self.secret_key,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
            # MinIO derives its limit from free memory, and throttles on a busy machine.
            "MINIO_API_REQUESTS_MAX": "1000",
        }
