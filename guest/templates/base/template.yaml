# Debian with Python and Node. docs/configuration.md describes the keys.
format: 1
memory: 512M
cpus: 1
disk: 10G
warm: 2
user: user
env:
  LANG: C.UTF-8
  PYTHONUNBUFFERED: "1"
  # Debian's Node uses the system's bundle anyway, and this variable would slow each start.
  NODE_EXTRA_CA_CERTS: ""
  # So does a recent Node from its makers, given this.
  NODE_USE_SYSTEM_CA: "1"
prepare:
  - [node, -e, "console.log(1 + 1)"]
  - [git, --version]
  - [curl, --version]
  - [bash, -l, -c, "true"]
  - [sudo, "true"]
rehearse:
  # A request's `code` runs from a file of this name.
  - [sh, -c, "echo 'print(1 + 1)' >.kiln-code.py && python3 .kiln-code.py && rm .kiln-code.py"]
  # Every command of an E2B SDK starts so.
  - [bash, -l, -c, "true"]
  - [python3, -c, "print(1 + 1)"]
  - ["true"]
