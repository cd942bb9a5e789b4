# shellcheck shell=bash disable=SC2154  # image/cached sets the variables.
# For recipes: a root made of Debian's packages.

debian_inputs() {
	cat "$cache/sources/archive-id"
	uncommented "$top/image/debian.sh"
}

# Writes a tar archive to standard output. The arguments are further options of mmdebstrap.
debian_tar() {
	local apt_options

	need_user_namespaces
	((EUID == 0)) || grep -qE "^($(id -un)|$EUID):" /etc/subuid ||
		die "$(id -un) has no subordinate ids. Pick a range that /etc/subuid does not list, as in:" \
			"sudo usermod --add-subuids 200000-265535 --add-subgids 200000-265535 $(id -un)"

	# mmdebstrap's apt reaches the mirror as this machine's apt does.
	apt_options=$(apt-config dump Acquire::{http,https,Check-Date,Check-Valid-Until})
	# The subordinate users that own the new tree may not be able to enter the cache or the
	# checkout. So the tree is in /var/tmp, and files reach it through descriptors and the environment.
	apt_sources deb | (
		cd /
		TMPDIR=/var/tmp mmdebstrap --mode=unshare --verbose --format=tar --architectures=amd64 \
			--aptopt="$apt_options"$'\nAcquire::Retries "3";' "$@" "$suite" - -
	)
}
