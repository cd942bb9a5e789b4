#!/bin/sh
# Runs as root inside the base template, once its packages are installed.
set -eu

useradd --uid 1000 --user-group --create-home --shell /bin/bash user
echo 'user ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/user
chmod 440 /etc/sudoers.d/user
echo LANG=C.UTF-8 >/etc/default/locale
printf '%s\n' "$SITECUSTOMIZE" >"$(realpath /usr/lib/python3.*/sitecustomize.py)"

# apt would first look up _http._tcp.HOST, which a rule for HOST does not allow.
echo 'Acquire::EnableSrvRecords "false";' >/etc/apt/apt.conf.d/50kiln

# A .pyc file is valid only while it names its source's time, and the image gives every file the
# same one.
find /usr/lib/python3* /usr/share/python3 /etc/python3* -name '*.py' \
	-exec touch -d "@$SOURCE_DATE_EPOCH" {} +
python3 -m compileall -q -f -j0 --invalidation-mode timestamp /usr/lib/python3* /usr/share/python3

# Nothing of the building machine stays: its mirror, proxy, name, resolver or logs.
rm -f /etc/apt/sources.list /etc/apt/sources.list.d/* /etc/apt/apt.conf.d/99mmdebstrap
mv /usr/share/doc/apt/examples/debian.sources /etc/apt/sources.list.d/
rm -r /usr/share/doc/apt/examples
rm -f /etc/hostname /etc/machine-id /etc/resolv.conf
touch /etc/resolv.conf
find /var/log -type f -delete
rm -rf /var/lib/apt/lists/* /var/cache/debconf/*-old /var/lib/dpkg/*-old
