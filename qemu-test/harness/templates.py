"""The large templates, which a node gets as a user's does: by `kiln template add`."""

import json

from harness.base import Json
from harness.node import BUILD, Node

# Its root is uploaded and baked under emulation.
ADD_DEADLINE_S = 30 * 60


def add_template(node: Node, name: str, *options: str) -> Json:
    """Returns the template once it is ready. One that the node has already is left as it is."""
    source = BUILD / "templates" / name
    variables = node.variables()
    show = ("template", "show", name, "--json")
    if node.lab.cli(*show, env=variables).returncode != 0:
        assert source.is_dir(), f"run `make template-{name}` first"
        add = ("template", "add", name, "--from", str(source), *options)
        done = node.lab.cli(*add, env=variables, timeout=ADD_DEADLINE_S)
        assert done.returncode == 0, done.stderr
    template: Json = json.loads(node.lab.cli(*show, env=variables, check=True).stdout)
    return template
