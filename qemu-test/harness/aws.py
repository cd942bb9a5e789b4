"""As much of AWS as roles need. Each service checks a signature as a server does, from scratch."""

import calendar
import hashlib
import hmac
import json
import posixpath
import re
import secrets
import time
from dataclasses import dataclass
from urllib.parse import parse_qsl, quote, unquote, unquote_to_bytes
from xml.sax.saxutils import escape

from harness.internet import METADATA, STS, Internet
from harness.web import App, Request

REGION, STS_NAME = "eu-west-1", "sts.test"
ROLE = "arn:aws:iam::123456789012:role/reader"
SKEW_S = 300
AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=([^/]+)/(\S+), SignedHeaders=(\S+), Signature=([0-9a-f]{64})"
)


@dataclass
class Keys:
    id: str
    secret: str
    token: str | None
    expires: float
    # For a role's keys: what AssumeRole was asked, and by whom.
    asked: dict[str, str]
    parent: "Keys | None"

    @property
    def value(self) -> str:
        """As a secret holds them."""
        return ":".join(filter(None, [self.id, self.secret, self.token]))


class Refusal(Exception):
    """Its arguments are a code and a message."""


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def tags(**fields: str) -> str:
    return "".join(f"<{name}>{text}</{name}>" for name, text in fields.items())


def canonical(request: Request, service: str, names: str) -> str:
    path, _, query = request.target.partition("?")
    if service == "s3":
        path = quote(unquote_to_bytes(path))
    else:
        path = quote(posixpath.normpath(path).rstrip("/") + "/" * path.endswith("/"))
    pairs = sorted((quote(k, ""), quote(v, "")) for k, v in parse_qsl(query, True))
    lines = [request.method, path, "&".join(f"{k}={v}" for k, v in pairs)]
    for name in names.split(";"):
        values = request.headers.get_all(name, [])
        lines.append(name + ":" + ",".join(" ".join(each.split()) for each in values))
    payload = request.headers.get("X-Amz-Content-SHA256", "")
    if "UNSIGNED" not in payload or service != "s3":
        payload = sha256(request.body)
    return "\n".join([*lines, "", names, payload])


def without_aws_chunks(body: bytes) -> bytes:
    pieces, at = [], 0
    while size := int(body[at : (end := body.index(b"\r\n", at))], 16):
        pieces.append(body[end + 2 : end + 2 + size])
        at = end + size + 4
    return b"".join(pieces)


class Aws:
    """STS where the node's configuration has it, S3, and a JSON service that echoes."""

    def __init__(self, internet: Internet) -> None:
        self._internet = internet
        self.keys: dict[str, Keys] = {}
        self.user = self.new_keys()
        self.sessions: list[Keys] = []
        self.life_s: int | None = None
        self.refusal = ""
        self.objects: dict[str, bytes] = {}
        # The keys of each call to S3 or the JSON service that was well signed.
        self.callers: list[Keys] = []
        s3, api = internet.host("s3"), internet.host("api")
        self.s3_name, self.api_name = s3.name, api.name
        self.hosts = [STS_NAME, s3.name, api.name]
        sts = internet.host(STS_NAME, STS)
        self.sts = sts.http(
            self._guarded(self._serve_sts), 443, sts.tls(f"DNS:{STS_NAME},IP:{STS}")
        )
        self.s3 = s3.https(self._guarded(self._serve_s3))
        self.api = api.https(self._guarded(self._serve_api))

    def new_keys(
        self, life_s: int = 0, asked: dict[str, str] | None = None, parent: Keys | None = None
    ) -> Keys:
        """With a life, they are a session's."""
        keys = Keys(
            "TEST" + secrets.token_hex(8).upper(),
            secrets.token_hex(20),
            secrets.token_hex(400) + "/+==" if life_s else None,
            int(time.time()) + (life_s or 86400),
            asked or {},
            parent,
        )
        self.keys[keys.id] = keys
        return keys

    def start_metadata(self) -> Keys:
        """IMDSv2 alone. Returns the instance role's keys."""
        keys, token = self.new_keys(3600), secrets.token_urlsafe()
        folder = "/latest/meta-data/iam/security-credentials/"
        document = {"AccessKeyId": keys.id, "SecretAccessKey": keys.secret, "Token": keys.token}
        files = {folder: "node-role", folder + "node-role": json.dumps(document)}

        def serve(request: Request) -> None:
            if (request.method, request.target) == ("PUT", "/latest/api/token"):
                timed = "X-aws-ec2-metadata-token-ttl-seconds" in request.headers
                request.reply(token, 200 if timed else 400)
            elif request.headers["X-aws-ec2-metadata-token"] != token:
                request.reply(status=401)
            else:
                request.reply(files[request.target])

        self._internet.host("metadata", METADATA).http(serve)
        return keys

    @staticmethod
    def _guarded(app: App) -> App:
        def serve(request: Request) -> None:
            try:
                app(request)
            except Refusal as refusal:
                error = tags(Code=refusal.args[0], Message=escape(refusal.args[1]))
                request.reply(tags(ErrorResponse=tags(Error=error)), 403)

        return serve

    def _verify(self, request: Request, service: str) -> Keys:
        if not (found := AUTHORIZATION.fullmatch(request.headers.get("Authorization", ""))):
            raise Refusal("MissingAuthenticationToken", "It is not signed.")
        key_id, scope, names, signature = found.groups()
        keys, stamp = self.keys.get(key_id), request.headers["X-Amz-Date"]
        if not keys or request.headers["X-Amz-Security-Token"] != keys.token:
            raise Refusal("InvalidClientTokenId", "The key is unknown.")
        if time.time() > keys.expires:
            raise Refusal("ExpiredToken", "The key has expired.")
        if abs(calendar.timegm(time.strptime(stamp, "%Y%m%dT%H%M%SZ")) - time.time()) > SKEW_S:
            raise Refusal("RequestTimeTooSkewed", stamp)
        needed = {name.lower() for name in request.headers if name.lower().startswith("x-amz-")}
        text = canonical(request, service, names)
        mac = b"AWS4" + keys.secret.encode()
        to_sign = "\n".join(["AWS4-HMAC-SHA256", stamp, scope, sha256(text.encode())])
        for part in (stamp[:8], REGION, service, "aws4_request", to_sign):
            mac = hmac.digest(mac, part.encode(), "sha256")
        if mac.hex() != signature or not needed | {"host"} <= set(names.split(";")):
            raise Refusal("SignatureDoesNotMatch", f"It should have covered this.\n\n{text}")
        return keys

    def _serve_sts(self, request: Request) -> None:
        caller = self._verify(request, "sts")
        asked = dict(parse_qsl(request.target.partition("?")[2]) + parse_qsl(request.body.decode()))
        action = asked["Action"]
        if action == "GetCallerIdentity":
            result = tags(Arn=f"{caller.asked['RoleArn']}/{caller.asked['RoleSessionName']}")
        elif self.refusal:
            raise Refusal("AccessDenied", self.refusal)
        else:
            keys = self.new_keys(self.life_s or int(asked["DurationSeconds"]), asked, caller)
            self.sessions.append(keys)
            fields = tags(
                AccessKeyId=keys.id,
                SecretAccessKey=keys.secret,
                SessionToken=str(keys.token),
                Expiration=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(keys.expires)),
            )
            result = tags(Credentials=fields)
        request.reply(tags(**{f"{action}Response": tags(**{f"{action}Result": result})}))

    def _serve_s3(self, request: Request) -> None:
        self.callers.append(self._verify(request, "s3"))
        name = unquote(request.target.partition("?")[0])
        if request.method == "PUT":
            chunks = "aws-chunked" in request.headers.get("Content-Encoding", "")
            self.objects[name] = without_aws_chunks(request.body) if chunks else request.body
            request.reply()
        else:
            request.reply(self.objects.get(name, b""), 200 if name in self.objects else 404)

    def _serve_api(self, request: Request) -> None:
        """DynamoDB's GetItem finds its key, and Lambda's Invoke returns its payload's digest."""
        dynamodb = "X-Amz-Target" in request.headers
        self.callers.append(self._verify(request, "dynamodb" if dynamodb else "lambda"))
        if dynamodb:
            request.reply(json.dumps({"Item": json.loads(request.body)["Key"]}))
        else:
            request.reply(sha256(request.body))
