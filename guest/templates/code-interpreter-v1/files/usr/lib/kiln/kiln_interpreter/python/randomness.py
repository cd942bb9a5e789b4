"""Gives each copy of a kernel random numbers of its own."""

import functools
import os
import random
import ssl
import tempfile
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy.random

# Generators that code has given a seed. It wants their sequence, in a fork and after a pause too.
pinned: set[ModuleType] = set()


def watch(module: Any) -> Callable[..., None]:
    seed: Callable[..., None] = module.seed

    @functools.wraps(seed)
    def watched(*values: object, **named: object) -> None:
        seed(*values, **named)
        chosen = any(value is not None for value in (*values[:1], *named.values()))
        (pinned.add if chosen else pinned.discard)(module)

    module.seed = watched
    return seed


SEEDERS = {module: watch(module) for module in (random, numpy.random)}


def reseed() -> None:
    for module, seed in SEEDERS.items():
        if module not in pinned:
            seed()
    # OpenSSL notices a new process, but not a copy of the whole machine.
    ssl.RAND_add(os.urandom(48), 48)
    vars(tempfile)["_name_sequence"] = None
