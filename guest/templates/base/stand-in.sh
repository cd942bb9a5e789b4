#!/bin/sh
# Runs as root inside the base template, before its packages are installed.
#
# By way of two packages that it never runs, Debian's npm depends on 210 more, with 90 MiB. This
# empty package stands in for those two. apt still installs either of them when it is asked to.
set -eu

mkdir -p /tmp/stand-in/DEBIAN
cat >/tmp/stand-in/DEBIAN/control <<-'EOF'
	Package: kiln-stand-in
	Version: 1
	Architecture: all
	Maintainer: kiln
	Provides: libnode-dev, webpack
	Description: empty stand-in for what npm depends on but does not need
EOF
dpkg-deb --build /tmp/stand-in /tmp/stand-in.deb
dpkg --install /tmp/stand-in.deb
rm -r /tmp/stand-in /tmp/stand-in.deb
