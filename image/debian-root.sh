# shellcheck shell=bash disable=SC2154  # image/cached sets the variables.
# For recipes: what the base template holds. Each large template holds it too.
. image/debian.sh

base=$top/guest/templates/base

root_inputs() {
	debian_inputs
	uncommented "$top/image/debian-root.sh" \
		"$base"/{packages.list,dpkg.cfg,stand-in.sh,setup.sh,sitecustomize.py}
}

# Writes a tar archive to standard output. The arguments are further packages.
root_tar() {
	local packages

	packages=$(uncommented "$base/packages.list" | xargs)
	# shellcheck disable=SC2016  # mmdebstrap's shell expands them.
	STAND_IN=$(<"$base/stand-in.sh") SETUP=$(<"$base/setup.sh") \
		SITECUSTOMIZE=$(<"$base/sitecustomize.py") debian_tar --variant=minbase \
		--include="$packages $*" --dpkgopt="$(uncommented "$base/dpkg.cfg")" \
		--essential-hook='chroot "$1" env -i PATH=/usr/sbin:/usr/bin sh -c "$STAND_IN"' \
		--customize-hook='chroot "$1" env -i PATH=/usr/sbin:/usr/bin SITECUSTOMIZE="$SITECUSTOMIZE" \
			SOURCE_DATE_EPOCH="$SOURCE_DATE_EPOCH" sh -c "$SETUP"'
}

# After erofs_from_tar.
list_packages() {
	awk '/^Package:/ { name = $2 } /^Version:/ { print name, $2 }' unpacked/var/lib/dpkg/status \
		>"$out/packages.txt"
}
