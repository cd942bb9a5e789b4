"""Container images that a test makes itself, and Debian's docker-registry to serve them."""

import gzip
import hashlib
import io
import json
import socket
import subprocess
import tarfile
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from harness import certs
from harness.base import DEADLINE_S, Json, require_isolation, wait_for
from harness.internet import Internet
from harness.node import BUILD

MEDIA = "application/vnd.oci.image."
TIME = 1_700_000_000
USERNAME, PASSWORD = "builder", "open sesame"
PASSWORD_BCRYPT = "$2b$04$fXwQDi/oAURqK6i9nl0kkOzKjEQ/fN7DzjG5lZqXJp48c/Bt6TOhq"

Entry = tuple[tarfile.TarInfo, bytes]


def entry(name: str, kind: bytes, data: bytes = b"", **attributes: Any) -> Entry:
    """The attributes are those of a TarInfo, and `xattrs`, a dict of bytes."""
    info = tarfile.TarInfo(name)
    info.type, info.size, info.mtime = kind, len(data), TIME
    info.pax_headers = {
        f"SCHILY.xattr.{key}": value.decode(errors="surrogateescape")
        for key, value in attributes.pop("xattrs", {}).items()
    }
    for key, value in attributes.items():
        setattr(info, key, value)
    return info, data


def file(name: str, data: str | bytes = b"", **attributes: Any) -> Entry:
    contents = data.encode() if isinstance(data, str) else data
    return entry(name, tarfile.REGTYPE, contents, **attributes)


def directory(name: str, **attributes: Any) -> Entry:
    return entry(name, tarfile.DIRTYPE, b"", **{"mode": 0o755} | attributes)


def symlink(name: str, target: str, **attributes: Any) -> Entry:
    return entry(name, tarfile.SYMTYPE, linkname=target, **attributes)


def hard_link(name: str, target: str) -> Entry:
    return entry(name, tarfile.LNKTYPE, linkname=target)


def tar(*entries: Entry) -> bytes:
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for info, data in entries:
            archive.addfile(info, io.BytesIO(data))
    return out.getvalue()


def compress(data: bytes, how: str) -> bytes:
    """With gzip, zstd, or "" for not at all."""
    if how == "zstd":
        return subprocess.run(["zstd", "-c"], input=data, capture_output=True, check=True).stdout
    return gzip.compress(data, 6, mtime=0) if how else data


def digest(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()


def busybox_layer() -> bytes:
    """Like Alpine's: sh but no bash, and an /etc/profile that replaces PATH."""
    busybox = BUILD / "test/busybox"
    applets = subprocess.check_output([busybox, "--list"], text=True).split()
    profile = "export PATH=/usr/bin:/bin\n"
    profile += 'for each in /etc/profile.d/*.sh; do [ ! -r "$each" ] || . "$each"; done\n'
    return tar(
        file("bin/busybox", busybox.read_bytes(), mode=0o755),
        *(symlink(f"bin/{name}", "busybox") for name in applets if name not in ("busybox", "bash")),
        directory("root", mode=0o700),
        directory("tmp", mode=0o1777),
        directory("etc/profile.d"),
        file("etc/profile", profile),
        file("etc/passwd", "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n"),
        file("etc/group", "root:x:0:\nstaff:x:50:nobody\nnobody:x:65534:\n"),
    )


@dataclass
class Image:
    layers: Sequence[bytes]
    config: Json = field(default_factory=dict)  # Env, User, WorkingDir
    architecture: str = "amd64"
    compression: str = "gzip"
    # In place of the true ones.
    diff_ids: Sequence[str] = ()

    def config_blob(self) -> bytes:
        diff_ids = list(self.diff_ids) or [digest(layer) for layer in self.layers]
        whole = {"os": "linux", "architecture": self.architecture, "config": self.config}
        return json.dumps(whole | {"rootfs": {"type": "layers", "diff_ids": diff_ids}}).encode()


def layout(images: dict[str, Image | Sequence[Image]]) -> dict[str, bytes]:
    """The files of an OCI layout, with these tags. Several images make a multi-platform index."""
    files = {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}'}

    def blob(data: bytes, kind: str) -> Json:
        files["blobs/" + digest(data).replace(":", "/")] = data
        return {"mediaType": MEDIA + kind, "digest": digest(data), "size": len(data)}

    def document(kind: str, **members: object) -> Json:
        whole = {"schemaVersion": 2, "mediaType": MEDIA + kind} | members
        return blob(json.dumps(whole).encode(), kind)

    def manifest(image: Image) -> Json:
        kind = f"layer.v1.tar+{image.compression}".rstrip("+")
        return document(
            "manifest.v1+json",
            config=blob(image.config_blob(), "config.v1+json"),
            layers=[blob(compress(layer, image.compression), kind) for layer in image.layers],
        ) | {"platform": {"os": "linux", "architecture": image.architecture}}

    tops = [
        (
            manifest(each)
            if isinstance(each, Image)
            else document("index.v1+json", manifests=[manifest(image) for image in each])
        )
        | {"annotations": {"org.opencontainers.image.ref.name": tag}}
        for tag, each in images.items()
    ]
    return files | {"index.json": json.dumps({"schemaVersion": 2, "manifests": tops}).encode()}


def oci_archive(images: dict[str, Image | Sequence[Image]]) -> bytes:
    return tar(*(file(name, data) for name, data in layout(images).items()))


def write_layout(parent: Path, image: Image | Sequence[Image], tag: str = "latest") -> Path:
    root = Path(tempfile.mkdtemp(prefix="layout", dir=parent))
    for name, data in layout({tag: image}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)
    return root


def _skopeo_copy(parent: Path, image: Image | Sequence[Image], *rest: str) -> None:
    source = f"oci:{write_layout(parent, image)}:latest"
    done = subprocess.run(
        ["skopeo", "--insecure-policy", "copy", source, *rest],
        env={"PATH": "/usr/bin:/bin", "HOME": str(parent)},
        capture_output=True,
        timeout=DEADLINE_S,
    )
    assert done.returncode == 0, done.stderr.decode()


def docker_archive(parent: Path, image: Image, name: str = "saved:latest") -> Path:
    """In the format of `docker save`, as skopeo writes it."""
    path = Path(tempfile.mkdtemp(dir=parent)) / "saved.tar"
    _skopeo_copy(parent, image, f"docker-archive:{path}:{name}")
    return path


class Registry:
    """On a host of the made-up internet, until that is cleared.

    Its certificate is from the CA that the node trusts, or from `authority`.
    """

    def __init__(
        self,
        internet: Internet,
        login: bool = False,
        tls: bool = True,
        authority: certs.Identity | None = None,
    ) -> None:
        require_isolation()
        self.host = internet.host("registry")
        self.port = 5000
        self.name = f"{self.host.name}:{self.port}"
        self._directory = Path(tempfile.mkdtemp(prefix="registry", dir=internet.directory))
        self._log = self._directory / "log"
        http: Json = {"addr": f"{self.host.address}:{self.port}", "secret": "none"}
        storage = {"filesystem": {"rootdirectory": str(self._directory / "store")}}
        config: Json = {"version": "0.1", "http": http, "storage": storage}
        if tls:
            names = f"DNS:{self.host.name},IP:{self.host.address}"
            own = certs.issue_server(self._directory, authority or internet.authority, names)
            http["tls"] = {"certificate": str(own.cert), "key": str(own.key)}
        if login:
            (self._directory / "htpasswd").write_text(f"{USERNAME}:{PASSWORD_BCRYPT}\n")
            config["auth"] = {"htpasswd": {"realm": "test", "path": "htpasswd"}}
        (self._directory / "config.yml").write_text(json.dumps(config))
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                ["docker-registry", "serve", "config.yml"],
                cwd=self._directory,
                stdout=log,
                stderr=log,
            )
        internet.until_cleared.callback(self.close)
        wait_for(self._listens, "the registry to listen")

    def _listens(self) -> bool:
        assert self._process.poll() is None, self._log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex((self.host.address, self.port)) == 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._process.kill()
        self._process.wait()

    def push(self, name: str, image: Image | Sequence[Image], docker_format: bool = False) -> str:
        """name is REPOSITORY:TAG. Returns the whole reference."""
        _skopeo_copy(
            self._directory,
            image,
            f"docker://{self.host.address}:{self.port}/{name}",
            *("--all", "--dest-tls-verify=false", f"--dest-creds={USERNAME}:{PASSWORD}"),
            "--format=v2s2" if docker_format else "--preserve-digests",
        )
        return f"{self.name}/{name}"

    def downloads(self, blob: bytes) -> int:
        """How often it has been fetched."""
        lines = self._log.read_text().splitlines()
        return sum('"GET /v2/' in line and f"/blobs/{digest(blob)} " in line for line in lines)
