"""Reads a request's JSON. As at E2B, null is an absent field, and unknown ones are passed over."""

import json
from typing import Any

from kiln_interpreter import languages
from kiln_interpreter.web import Refusal

Fields = dict[str, Any]


def load(body: bytes | bytearray) -> Fields:
    try:
        fields = json.loads(body or b"{}")
    except (ValueError, RecursionError) as error:
        raise Refusal(400, f"the body is not JSON: {error}") from None
    if not isinstance(fields, dict):
        raise Refusal(400, "the body must be a JSON object")
    return fields


def text(fields: Fields, name: str) -> str | None:
    value = fields.get(name)
    if value is not None and not isinstance(value, str):
        raise Refusal(400, f"{name} must be a string")
    return value


def language(fields: Fields) -> str:
    name = (text(fields, "language") or "python").strip().lower()
    if name not in languages.NAMES:
        known = ", ".join(dict.fromkeys(languages.NAMES.values()))
        raise Refusal(400, f"the language {name[:40]!r} is not one of {known}")
    return languages.NAMES[name]


def variables(fields: Fields) -> dict[str, str]:
    env = fields.get("env_vars")
    if env is None:
        return {}
    if not isinstance(env, dict):
        raise Refusal(400, "env_vars must be an object of strings")
    for name, value in env.items():
        if not name or "=" in name or "\0" in name:
            raise Refusal(400, f"env_vars: {name[:40]!r} is not a variable's name")
        if not isinstance(value, str) or "\0" in value:
            raise Refusal(400, f"env_vars: {name[:40]!r} must be a string with no NUL")
    return env
