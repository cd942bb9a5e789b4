"""The current root's users and groups. Its files are read directly: see linux.inside()."""

import os
import re
from typing import NamedTuple

from . import tree
from .channel import Failure

FIRST_ID = 1000
ID_MAX = 2**32 - 2


class Account(NamedTuple):
    name: str
    uid: int
    gid: int
    groups: list[int]
    home: str


def _number(text: str) -> int | None:
    return int(text) if re.fullmatch("[0-9]{1,10}", text) and int(text) <= ID_MAX else None


def _table(path: str, columns: int, numbers: tuple[int, ...]) -> list[list[str]]:
    rows = [line.split(":") for line in os.fsdecode(tree.read(path)).splitlines()]
    whole = [row for row in rows if len(row) >= columns]
    return [row for row in whole if all(_number(row[i]) is not None for i in numbers)]


def _users() -> list[list[str]]:
    return _table("/etc/passwd", 7, (2, 3))


def _groups() -> list[list[str]]:
    return _table("/etc/group", 4, (2,))


def _row(rows: list[list[str]], name: str) -> list[str] | None:
    number = _number(name)
    found = [row for row in rows if row[0] == name] or [r for r in rows if int(r[2]) == number]
    return found[0] if found else None


def _id(rows: list[list[str]], name: str, what: str) -> int:
    row = _row(rows, name)
    number = int(row[2]) if row else 0 if name == "root" else _number(name)
    if number is None:
        raise Failure(f'the template has no {what} named "{name}"')
    return number


def find(who: str) -> Account:
    """USER or USER:GROUP, each a name or a number, as the agent takes them."""
    user, _, group = who.partition(":")
    user = user or "root"
    users, groups = _users(), _groups()
    uid = _id(users, user, "account")
    name, _, _, primary, _, home, *_ = _row(users, user) or [user, "", "", "0", "", "/"]
    gid = _id(groups, group, "group") if group else int(primary)
    others = [] if group else [int(row[2]) for row in groups if name in row[3].split(",")]
    return Account(name, uid, gid, [gid, *others], home)


def find_owner(who: str) -> tuple[int, int]:
    """For COPY, a number alone is the group's too."""
    account = find(who)
    return account.uid, account.uid if _number(who) is not None else account.gid


def _copy_skeleton(home: str, uid: int, gid: int) -> None:
    for name in os.listdir("/etc/skel") if os.path.isdir("/etc/skel") else []:
        if os.path.isfile(f"/etc/skel/{name}") and not os.path.lexists(f"{home}/{name}"):
            tree.replace(f"{home}/{name}", tree.read(f"/etc/skel/{name}"))
            os.chown(f"{home}/{name}", uid, gid)


def create(who: str) -> None:
    """Makes an account with a home and a group of its own, unless it exists or is a number."""
    name = who.partition(":")[0]
    users, groups = _users(), _groups()
    if name in ("", "root") or _number(name) is not None or _row(users, name):
        return
    if not re.fullmatch("[A-Za-z_][A-Za-z0-9_.-]*", name):
        raise Failure(f'"{name}" cannot be the name of an account')
    taken = {int(row[2]) for row in users + groups}
    uid = gid = min(set(range(FIRST_ID, FIRST_ID + len(taken) + 1)) - taken)
    shell = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
    home = f"/home/{name}"
    if group := _row(groups, name):
        gid = int(group[2])
    else:
        tree.append("/etc/group", f"{name}:x:{gid}:\n".encode())
        if os.path.isfile("/etc/gshadow"):
            tree.append("/etc/gshadow", f"{name}:!::\n".encode())
    tree.append("/etc/passwd", f"{name}:x:{uid}:{gid}::{home}:{shell}\n".encode())
    if os.path.isfile("/etc/shadow"):
        tree.append("/etc/shadow", f"{name}:*:::::::\n".encode())
    os.chown(tree.make_directories(home), uid, gid)
    _copy_skeleton(home, uid, gid)
