# Headless Chromium beside all of base. docs/browser.md describes it.
format: 1
memory: 2G
cpus: 2
disk: 20G
warm: 1
user: user
env:
  LANG: C.UTF-8
  PYTHONUNBUFFERED: "1"
  # As in base.
  NODE_EXTRA_CA_CERTS: ""
  NODE_USE_SYSTEM_CA: "1"
prepare:
  # Otherwise each clone would read every font.
  - [sudo, fc-cache, --system-only]
  - [kiln-browser, --prepare]
services:
  # On a busy node, Chromium would take its own processes to have hung.
  - run: [kiln-browser, --ipc-connection-timeout=300, --disable-gpu-watchdog]
    # Nothing can reseed its TLS library, so no snapshot may hold it.
    start: clone
    restart: true
    # The first half fails much sooner than curl would.
    ready: [bash, -c, ": </dev/tcp/127.0.0.1/9222 && exec curl -fsS 127.0.0.1:9222/json/version"]
rehearse:
  - [bash, -l, -c, "true"]
  - ["true"]
