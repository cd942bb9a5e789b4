"""Does ahead of time what a first cell would wait for: imports, caches and first calls."""

import importlib
import os
import site
import sys
import sysconfig

from kiln_interpreter.python import kernel, randomness
from kiln_interpreter.python.shell import Shell

MODULES = "matplotlib.pyplot numpy.random pandas csv datetime json statistics subprocess".split()
CELLS = [
    "import io, pandas, matplotlib.pyplot as plt",
    "frame = pandas.read_csv(io.StringIO('a,b\\nx,1\\ny,2.5')); frame.describe()",
    "frame.groupby('a').b.sum().plot(title='title'); plt.show()",
    "{'a': [1]}",
    "1 / 0",
]

# Where pip installs, and the packages that a new Python would no longer get from elsewhere.
pip_folders: list[str] = []
debian_packages: set[str] = set()


def warm_shell() -> Shell:
    # Python looks there only if it existed at the start, and for root's.
    site.USER_BASE = site.USER_SITE = None
    own = site.getusersitepackages()
    os.makedirs(own, exist_ok=True)
    if sys.prefix == sys.base_prefix:
        shared = sysconfig.get_path("purelib")
        sys.path.insert(sys.path.index(shared) if shared in sys.path else len(sys.path), own)
        site.addsitedir(own)
        pip_folders.extend((own, shared))

    shell = Shell.create()
    for name in MODULES:
        importlib.import_module(name)
    for code in CELLS:
        shell.run(code, 1)
    shell.forget()
    randomness.reseed()

    for name, module in list(sys.modules.items()):
        path = vars(module).get("__file__") or ""
        if path.startswith("/usr/lib/python3/dist-packages/"):
            debian_packages.add(name.partition(".")[0])
    return shell


def is_outdated() -> bool:
    """Whether pip has since installed another version of a package that is already imported."""
    for folder in pip_folders:
        try:
            if not debian_packages.isdisjoint(os.listdir(folder)):
                return True
        except OSError:
            pass
    return False


def serve_cold() -> None:
    """The kernel of a Python that has only now been started."""
    kernel.serve(Shell.create())
