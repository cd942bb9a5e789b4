# base with Docker and FUSE (docs/containers.md).
format: 1
memory: 2G
cpus: 1
disk: 20G
warm: 0
user: user
env:
  LANG: C.UTF-8
  PYTHONUNBUFFERED: "1"
  # As in base.
  NODE_EXTRA_CA_CERTS: ""
  NODE_USE_SYSTEM_CA: "1"
# In each clone, so that no two share the daemon's id, its addresses or its random numbers.
services:
  # dockerd could start this itself, but would give it only 15 s.
  - run: [containerd]
    ready: [test, -S, /run/containerd/containerd.sock]
    start: clone
    user: root
    restart: true
  - run: [dockerd, --group, user]
    ready: [curl, -fsS, --unix-socket, /run/docker.sock, "http://localhost/_ping"]
    start: clone
    user: root
    restart: true
    # Under emulation it takes minutes.
    timeout: 10m
rehearse:
  - [bash, -l, -c, "true"]
