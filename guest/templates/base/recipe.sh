# shellcheck shell=bash disable=SC2154  # image/cached sets the variables.
# The base template: Debian with Python, Node and the usual tools. Keep it small: each GiB of a root
# costs every sandbox 16 MiB of memory.
. image/debian.sh
. image/erofs.sh

here=$top/guest/templates/base
packages=(
	bash ca-certificates curl git make netbase nodejs npm procps sudo
	python3 python3-pip python3-venv python-is-python3
	# The node never reads a tenant's file system itself: a sandbox does, with these.
	e2fsprogs erofs-utils
)

inputs() {
	erofs_inputs
	debian_inputs
	uncommented "$here/dpkg.cfg" "$here/stand-in.sh" "$here/setup.sh" "$here/sitecustomize.py"
}

build() {
	# shellcheck disable=SC2016  # mmdebstrap's shell expands them.
	STAND_IN=$(<"$here/stand-in.sh") SETUP=$(<"$here/setup.sh") \
		SITECUSTOMIZE=$(<"$here/sitecustomize.py") debian_tar --variant=minbase \
		--include="${packages[*]}" --dpkgopt="$(uncommented "$here/dpkg.cfg")" \
		--essential-hook='chroot "$1" env -i PATH=/usr/sbin:/usr/bin sh -c "$STAND_IN"' \
		--customize-hook='chroot "$1" env -i PATH=/usr/sbin:/usr/bin SITECUSTOMIZE="$SITECUSTOMIZE" \
			SOURCE_DATE_EPOCH="$SOURCE_DATE_EPOCH" sh -c "$SETUP"' | erofs_from_tar

	awk '/^Package:/ { name = $2 } /^Version:/ { print name, $2 }' unpacked/var/lib/dpkg/status \
		>"$out/packages.txt"
}
