"""A package index for pip, a registry for npm and a repository for apt, each with one package."""

import base64
import hashlib
import io
import json
import subprocess
import tarfile
import tempfile
import zipfile
from pathlib import Path

from harness.web import App, Request

Files = dict[str, tuple[str, bytes]]


def serving(files: Files) -> App:
    """Each path has a content type and a body."""

    def app(request: Request) -> None:
        if request.target in files:
            kind, body = files[request.target]
            request.reply(body, headers={"Content-Type": kind})
        else:
            request.reply(status=404)

    return app


def python_index(name: str, contents: dict[str, bytes]) -> App:
    """The index is /simple/."""
    info = f"{name}-1.0.dist-info"
    contents = contents | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n".encode(),
        f"{info}/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": b"",
    }
    wheel, path = io.BytesIO(), f"/files/{name}-1.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for each in contents.items():
            archive.writestr(*each)
    link = f'<a href="{path}#sha256={hashlib.sha256(wheel.getvalue()).hexdigest()}">1.0</a>'
    return serving(
        {
            f"/simple/{name}/": ("text/html", f"<!DOCTYPE html>{link}".encode()),
            path: ("application/octet-stream", wheel.getvalue()),
        }
    )


def npm_registry(url: str, name: str, script: str) -> App:
    manifest = {"name": name, "version": "1.0.0"}
    packed, path = io.BytesIO(), f"/{name}/-/{name}-1.0.0.tgz"
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for file, text in {"package.json": json.dumps(manifest), "index.js": script}.items():
            entry = tarfile.TarInfo(f"package/{file}")
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    digest = base64.b64encode(hashlib.sha512(packed.getvalue()).digest()).decode()
    version = manifest | {"dist": {"tarball": url + path, "integrity": f"sha512-{digest}"}}
    listing = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    return serving(
        {
            f"/{name}": ("application/json", json.dumps(listing).encode()),
            path: ("application/octet-stream", packed.getvalue()),
        }
    )


def apt_repository(name: str, script: str) -> App:
    """A flat and unsigned one, whose package has the script as the command of its own name."""
    control = (
        f"Package: {name}\nVersion: 1\nArchitecture: all\nMaintainer: kiln\nDescription: a test\n"
    )
    with tempfile.TemporaryDirectory() as scratch:
        tree, built = Path(scratch, "tree"), Path(scratch, "built.deb")
        for path, text in {"DEBIAN/control": control, f"usr/bin/{name}": script}.items():
            (tree / path).parent.mkdir(0o755, parents=True)
            (tree / path).write_text(text)
            (tree / path).chmod(0o755)
        command = ["dpkg-deb", "--root-owner-group", "--build", str(tree), str(built)]
        subprocess.run(command, check=True, capture_output=True)
        package = built.read_bytes()
    digest = hashlib.sha256(package).hexdigest()
    listing = f"{control}Filename: {name}.deb\nSize: {len(package)}\nSHA256: {digest}\n"
    return serving(
        {
            "/Packages": ("text/plain", listing.encode()),
            f"/{name}.deb": ("application/octet-stream", package),
        }
    )
