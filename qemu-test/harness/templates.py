"""The large templates, which a node gets as a user's does: by `kiln template add`."""

import json

from harness.base import Json
from harness.node import BUILD, Node

# Its root is uploaded and baked under emulation.
ADD_DEADLINE_S = 30 * 60
# Configurations. This node bakes nothing of its own.
FOR_ADDING = """\
default_template: tiny
pool: {extra_warm: 0}
templates:
  tiny: {warm: 0, snapshot: false}
  base: {warm: 0, snapshot: false}
"""
# Builders get this size of base, so they share its bake.
FOR_BUILDS = """\
default_template: tiny
pool: {extra_warm: 0}
templates:
  tiny: {warm: 0}
  base: {warm: 0, disk: 64G}
"""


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
