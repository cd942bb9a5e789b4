"""What E2B adds to a stock image: sudo, git and curl, and an account that may use sudo."""

import os

from . import accounts, tree
from .command import DEFAULT_PATH

USER = "user"
PROGRAMS = ("bash", "curl", "git", "sudo")
# The first that the image has is used. Debian's lists are kept: a later step may rely on them.
INSTALLERS = {
    "apt-get": "export DEBIAN_FRONTEND=noninteractive; "
    "apt_get='apt-get -q -o Acquire::EnableSrvRecords=false'; "
    "$apt_get update && $apt_get install -y --no-install-recommends",
    "apk": "apk add --no-cache",
    "dnf": "dnf install -y",
    "microdnf": "microdnf install -y",
    "yum": "yum install -y",
    "zypper": "zypper --non-interactive install",
    "pacman": "pacman -Sy --noconfirm --needed",
}


def _has(program: str) -> bool:
    return any(os.path.isfile(f"{path}/{program}") for path in DEFAULT_PATH.split(":"))


def missing_programs() -> list[str]:
    return [program for program in PROGRAMS if not _has(program)]


def install_command(programs: list[str]) -> list[str] | None:
    """None if the current root has no package manager."""
    for manager, command in INSTALLERS.items():
        if _has(manager):
            return ["/bin/sh", "-c", " ".join([command, "ca-certificates", *programs])]
    return None


def add_user() -> None:
    accounts.create(USER)
    rule = f"{USER} ALL=(ALL:ALL) NOPASSWD: ALL\n"
    tree.replace(f"/etc/sudoers.d/{USER}", rule.encode(), 0o440)
