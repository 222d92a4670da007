"""A stand-in, on loopback, for each service that hands out temporary keys.

The keys are real: MinIO issues them, and so checks every signature and token made with them.
"""

import json
import shlex
import time
from urllib.parse import parse_qsl
from xml.etree import ElementTree

from .faulty_s3 import FaultyS3, Reply, error_reply

ROLE = "arn:aws:iam::123456789012:role/reader"
ROLES_PATH = "/latest/meta-data/iam/security-credentials/"
PROVIDERS = ["process", "role", "web-identity", "container", "instance"]
# `credential_process` asks the stand-in too, so that every provider is counted and faulted alike.
PROCESS = """exec 3<>/dev/tcp/127.0.0.1/$1; printf 'GET /process HTTP/1.0\\r\\n\\r\\n' >&3
read -r _ status _ <&3; [ "$status" = 200 ] && sed '1,/^\\r$/d' <&3"""


class Issuer(FaultyS3):
    """Faults that are set with when=is_any come before its own answers."""

    def __init__(self, minio):
        super().__init__(minio)
        self.lifetime = 3600
        self.issued, self.forms = [], []
        self.token = "first-proof"

    def mint(self):
        self.issued.append(self._mint())
        return self.issued[-1]

    def select(self, provider, sandbox):
        """Sets the sandbox up to take its keys from that provider, and from no other."""
        env, profile = sandbox.env, ""
        self.token_file = sandbox.root / "token"
        self.rotate_token(self.token)
        keys = [env.pop(f"AWS_{name}") for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY")]
        env["AWS_ENDPOINT_URL_STS"] = env["AWS_EC2_METADATA_SERVICE_ENDPOINT"] = self.endpoint
        if provider == "process":
            (sandbox.root / "get keys").write_text(PROCESS)
            command = shlex.join(["bash", str(sandbox.root / "get keys"), str(self.port)])
            profile = f"credential_process = {command}\n"
        elif provider == "role":
            profile = f"role_arn = {ROLE}\nsource_profile = base\n[profile base]\n"
            profile += "aws_access_key_id = {}\naws_secret_access_key = {}\n".format(*keys)
        elif provider == "web-identity":
            env |= {"AWS_WEB_IDENTITY_TOKEN_FILE": self.token_file, "AWS_ROLE_ARN": ROLE}
        elif provider == "container":
            env["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = f"{self.endpoint}/container?id=1"
            env["AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"] = self.token_file
        else:
            env["AWS_EC2_METADATA_DISABLED"] = "false"
        env["AWS_CONFIG_FILE"] = sandbox.root / "aws-config"
        env["AWS_CONFIG_FILE"].write_text(f"[default]\n{profile}")

    def rotate_token(self, token):
        fresh = self.token_file.with_suffix(".new")
        fresh.write_text(token + "\n")
        fresh.rename(self.token_file)
        self._earlier_token, self.token = self.token, token

    def _answer(self, request, _forward):
        return super()._answer(request, lambda: self._serve(request))

    def _serve(self, request):
        form, headers = dict(parse_qsl(request.body.decode())), request.headers
        self.forms += [form] if form else []
        proofs = (self.token, self._earlier_token)
        if request.path == "/process":
            return self._json("SessionToken", Version=1)
        if request.path == "/container" and headers.get("authorization") in proofs:
            return self._json("Token")
        if form.get("Action") == "AssumeRole" and "/sts/" in headers.get("authorization", ""):
            return self._xml(form["Action"])
        if form.get("WebIdentityToken") in proofs and "authorization" not in headers:
            return self._xml(form["Action"])
        if (request.method, request.path) == ("PUT", "/latest/api/token"):
            return Reply(200 if "x-aws-ec2-metadata-token-ttl-seconds" in headers else 400, b"ses")
        if headers.get("x-aws-ec2-metadata-token") == "ses":
            if request.path == ROLES_PATH:
                return Reply(200, b"node+role")
            if request.path == ROLES_PATH + "node+role":
                return self._json("Token", Code="Success")
        return error_reply(403, "AccessDenied")

    def _mint(self):
        # The lifetime makes two tokens of one second differ.
        form = f"Action=AssumeRole&Version=2011-06-15&DurationSeconds={3600 + len(self.issued)}"
        kind = {"content-type": "application/x-www-form-urlencoded"}
        reply = self.server.client.request("POST", "/", form.encode(), headers=kind, service="sts")
        fields = ElementTree.fromstring(reply).find(".//{*}Credentials")
        expiry = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + self.lifetime))
        return {item.tag.rpartition("}")[2]: item.text for item in fields} | {"Expiration": expiry}

    def _json(self, token_name, **more):
        keys = dict(self.mint())
        keys[token_name] = keys.pop("SessionToken")
        return Reply(200, json.dumps(keys | more).encode())

    def _xml(self, action):
        inner = "".join(f"<{name}>{text}</{name}>" for name, text in self.mint().items())
        result = f"<{action}Result><Credentials>{inner}</Credentials></{action}Result>"
        return Reply(200, f"<{action}Response>{result}</{action}Response>".encode())
