# shellcheck shell=bash disable=SC2154  # image/cached sets the variables.
# The base template: Debian with Python, Node and the usual tools. Keep it small: each GiB of a root
# costs every sandbox 16 MiB of memory.
. image/erofs.sh

here=$top/guest/templates/base
packages=(
	bash ca-certificates curl git netbase nodejs npm procps sudo
	python3 python3-pip python3-venv python-is-python3
	# The node never reads a tenant's file system itself: a sandbox does, with these.
	e2fsprogs erofs-utils
)

inputs() {
	erofs_inputs
	cat "$cache/sources/archive-id"
	uncommented "$here/dpkg.cfg" "$here/stand-in.sh" "$here/setup.sh" "$here/sitecustomize.py"
}

build() {
	need_user_namespaces
	((EUID == 0)) || grep -qE "^($(id -un)|$EUID):" /etc/subuid ||
		die "$(id -un) has no subordinate ids. Pick a range that /etc/subuid does not list, as in:" \
			"sudo usermod --add-subuids 200000-265535 --add-subgids 200000-265535 $(id -un)"

	apt_sources deb >sources.list
	# mmdebstrap's apt reaches the mirror as this machine's apt does.
	apt-config dump Acquire::{http,https,Check-Date,Check-Valid-Until} >apt.conf
	echo 'Acquire::Retries "3";' >>apt.conf
	uncommented "$here/dpkg.cfg" >dpkg.cfg

	# The subordinate users that own the new tree may not be able to enter the cache or the
	# checkout. So the tree is in /var/tmp, and files reach it through descriptors and the environment.
	(
		cd /
		# shellcheck disable=SC2016  # mmdebstrap's shell expands them.
		TMPDIR=/var/tmp STAND_IN=$(<"$here/stand-in.sh") SETUP=$(<"$here/setup.sh") \
			SITECUSTOMIZE=$(<"$here/sitecustomize.py") mmdebstrap --mode=unshare --variant=minbase \
			--verbose --format=tar --architectures=amd64 --include="${packages[*]}" \
			--aptopt="$(<"$OLDPWD/apt.conf")" --dpkgopt="$(<"$OLDPWD/dpkg.cfg")" \
			--essential-hook='chroot "$1" env -i PATH=/usr/sbin:/usr/bin sh -c "$STAND_IN"' \
			--customize-hook='chroot "$1" env -i PATH=/usr/sbin:/usr/bin SITECUSTOMIZE="$SITECUSTOMIZE" \
				SOURCE_DATE_EPOCH="$SOURCE_DATE_EPOCH" sh -c "$SETUP"' \
			"$suite" - -
	) <sources.list | erofs_from_tar

	awk '/^Package:/ { name = $2 } /^Version:/ { print name, $2 }' unpacked/var/lib/dpkg/status \
		>"$out/packages.txt"
}
