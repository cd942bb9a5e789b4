"""Writes a CycloneDX bill of materials for the images, and the licences of all that it lists.

usage: notices.py SBOM LICENSES, from the top of the checkout. The same build gives the same bytes.
"""

import hashlib
import json
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

DEPS = Path("build/deps")
COPYRIGHTS = DEPS / "copyrights"
RULE = "=" * 80
MODIFIED = {
    "busybox": "kiln's image/recipes/busybox.sh changes its DHCPv6 client.",
    "mbedtls": "kiln's image/recipes/libs.sh lets its TLS 1.2 client take RSA-PSS signatures.",
}

Json = dict[str, Any]


@dataclass
class Package:
    """A Debian package, source or binary, of which some or all ships."""

    name: str
    version: str
    arch: str
    copyright: Path
    expression: str = ""
    more: Json = field(default_factory=dict)

    def text(self) -> str:
        return self.copyright.read_text(encoding="utf-8", errors="replace")

    def licenses(self) -> list[Json]:
        if self.expression:
            return [{"expression": self.expression}]
        # Debian's short names are not SPDX's, and a copyright file in free form has none.
        names = set(re.findall(r"^License: *(\S.*?) *$", self.text(), re.MULTILINE))
        names = names or set(re.findall(r"common-licenses/([\w.+-]*\w)", self.text()))
        return [{"license": {"name": name}} for name in sorted(names or {"see licenses.txt"})]

    def component(self, within: str) -> Json:
        purl = f"pkg:deb/debian/{quote(self.name)}@{quote(self.version, ':')}?arch={self.arch}"
        return {
            "type": "library",
            "bom-ref": f"{within}/{self.name}",
            "name": self.name,
            "version": self.version,
            "purl": purl,
            "licenses": self.licenses(),
        } | self.more


def hashes(digest: str) -> Json:
    return {"hashes": [{"alg": "SHA-256", "content": digest}]}


def sha256(*paths: Path) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


def file(name: str, path: Path) -> Json:
    return {"type": "file", "name": name} | hashes(sha256(path))


def rows(path: Path) -> list[list[str]]:
    lines = (line.partition("#")[0].split() for line in path.read_text().splitlines())
    return [words for words in lines if words]


def host_packages() -> Iterator[Package]:
    fetched = rows(Path("build/image/sources.txt"))
    for name, *expression in rows(Path("image/sources.list")):
        if not expression:
            continue
        own = [row for row in fetched if row[0] == name]
        files = [{"type": "file", "name": row[2]} | hashes(row[3]) for row in own]
        # The .dsc holds the hashes of the others.
        more = hashes(next(row[3] for row in own if row[2].endswith(".dsc")))
        if name in MODIFIED:
            more["pedigree"] = {"notes": MODIFIED[name]}
        notice = COPYRIGHTS / f"sources/{name}.copyright"
        yield Package(
            name, own[0][1], "source", notice, " ".join(expression), more | {"components": files}
        )

    grub = DEPS / "grub"
    files = [file(name, grub / name) for name in ("BOOTX64.EFI", "boot.img", "core.img")]
    version = (grub / "version").read_text().strip()
    more = {"type": "application", "components": files}
    yield Package("grub2", version, "source", grub / "copyright", "GPL-3.0-or-later", more)

    [(name, version)] = rows(COPYRIGHTS / "gcc")
    exception = "GPL-3.0-or-later WITH GCC-exception-3.1"
    more = {"description": "libgcc and the start-up files, which are linked into each program"}
    yield Package(name, version, "source", COPYRIGHTS / "gcc.copyright", exception, more)


def template_packages(template: Path) -> Iterator[Package]:
    listing = template / "packages"
    for name, version, arch, source, source_version in rows(listing) if listing.exists() else []:
        origin = {"name": "kiln:debian-source", "value": f"{source} {source_version}"}
        notice = template / f"{name}.copyright"
        yield Package(name, version, arch, notice, more={"properties": [origin]})


def bill(host: list[Package], templates: dict[str, list[Package]]) -> Json:
    kernel, initramfs = DEPS / "kernel-metal/kernel", Path("build/image/initramfs")
    components = [file("kernel", kernel), file("initramfs", initramfs)]
    components += [package.component("host") for package in host]
    for name, packages in templates.items():
        root_id = (DEPS / f"template-{name}/root.id").read_text().strip()
        inside = [package.component(f"template-{name}") for package in packages]
        template = {"type": "container", "name": f"template-{name}", "components": inside}
        components.append(template | hashes(root_id))
    kiln = {"type": "operating-system", "name": "kiln", "version": sha256(kernel, initramfs)[:16]}
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.5",
        "version": 1,
        "metadata": {"component": kiln},
        "components": components,
    }


def licenses(packages: list[Package]) -> str:
    """Packages that share a text share a section."""
    users: dict[str, list[str]] = {}
    for package in packages:
        users.setdefault(package.text(), []).append(f"{package.name} {package.version}")
    for path in sorted((COPYRIGHTS / "common-licenses").iterdir()):
        text = path.read_text(encoding="utf-8")
        users.setdefault(text, []).append(f"/usr/share/common-licenses/{path.name}")
    sections = ("\n".join([RULE, *names, RULE, "", text]) for text, names in users.items())
    head = (
        "The third-party packages in kiln's images, each with Debian's copyright file.\n"
        "The licences to which those refer by path are at the end.\n"
    ) + "".join(f"{name} is modified: {how}\n" for name, how in MODIFIED.items())
    return "\n".join([head, *sections])


def publish(path: Path, text: str) -> None:
    new = path.with_name(path.name + ".new")
    new.write_text(text, encoding="utf-8")
    new.replace(path)


def main(sbom_path: str, licenses_path: str) -> None:
    host = list(host_packages())
    templates = {
        each.name: list(template_packages(each))
        for each in sorted((COPYRIGHTS / "templates").iterdir())
    }
    publish(Path(licenses_path), licenses(sum(templates.values(), host)))
    publish(Path(sbom_path), json.dumps(bill(host, templates), indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
