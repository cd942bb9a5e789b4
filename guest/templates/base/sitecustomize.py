"""Makes every copy of certifi, in any virtual environment, lead to the system's bundle of CAs.

certifi's own bundle lacks the CA of the sandbox's node. Every start of Python runs this file, so
it imports nothing until certifi is asked for.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

BUNDLE = "/etc/ssl/certs/ca-certificates.crt"


def where() -> str:
    return BUNDLE


def contents() -> str:
    with open(BUNDLE, encoding="utf-8") as file:
        return file.read()


class CertifiFinder:
    @staticmethod
    def find_spec(
        name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        # pip and others carry a copy inside their own package.
        if name != "certifi.core" and not name.endswith(".certifi.core"):
            return None
        from importlib.machinery import PathFinder

        spec = PathFinder.find_spec(name, path, target)
        if spec is None or spec.loader is None:
            return None
        run = spec.loader.exec_module

        def exec_module(module: "ModuleType") -> None:
            run(module)
            # A zip file has one loader for all of its folder.
            if module.__name__ == name:
                vars(module).update(where=where, contents=contents)

        vars(spec.loader).update(exec_module=exec_module)
        return spec


sys.meta_path.insert(0, CertifiFinder())
