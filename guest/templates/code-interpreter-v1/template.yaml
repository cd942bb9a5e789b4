# For E2B's code interpreter SDKs, and for runs of Python code. docs/interpreter.md describes it.
format: 1
memory: 1G
cpus: 1
disk: 20G
warm: 1
user: user
env:
  LANG: C.UTF-8
  PYTHONUNBUFFERED: "1"
  # As in base.
  NODE_EXTRA_CA_CERTS: ""
  NODE_USE_SYSTEM_CA: "1"
services:
  # As root, so that it can start a kernel as any account.
  - run: [/usr/bin/env, -C, /usr/lib/kiln, /usr/bin/python3, -u, -m, kiln_interpreter]
    ready: [curl, -fsS, --noproxy, "*", "http://127.0.0.1:49999/health"]
    start: snapshot
    user: root
    restart: true
    # The imports take minutes on an emulated node that is busy.
    timeout: 10m
rehearse:
  # Every command of an E2B SDK starts so.
  - [bash, -l, -c, "true"]
  - [/usr/lib/kiln/rehearse]
