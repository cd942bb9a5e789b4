# shellcheck shell=bash
# What a system slot holds, on a new disk and in an update file alike.

system_files=(kernel initramfs)
[[ ! ${SECURE_BOOT:-} ]] || system_files+=(kernel.sig initramfs.sig)

# usage: defined HEADER MACRO
defined() {
	sed -En "s/^#define $2 \"?([0-9.]+)\"?\$/\\1/p" "$1"
}

# Prints $RELEASE, or else the programs' own version.
release_version() {
	local version=${RELEASE:-$(defined lib/version.h KILN_VERSION)}

	[[ $version =~ ^[0-9]{1,9}(\.[0-9]{1,9}){0,3}$ && ${#version} -lt 32 ]] ||
		die "RELEASE must be one to four numbers with dots between them, such as 0.1.0.7"
	echo "$version"
}

# Puts system_files and their manifest into a directory. usage: gather_system DIR KERNEL INITRAMFS
gather_system() {
	local version file

	version=$(release_version)
	cp "$2" "$1/kernel"
	cp "$3" "$1/initramfs"
	[[ ! ${SECURE_BOOT:-} ]] || image/secure-boot sign "$SECURE_BOOT" "$1/kernel" "$1/initramfs"
	{
		echo 'kiln-update 1'
		echo "version $version"
		echo "state-formats $(defined lib/storage/state_format.h STATE_FORMAT_OLDEST)" \
			"$(defined lib/storage/state_format.h STATE_FORMAT)"
		for file in "${system_files[@]}"; do
			echo "$file $(stat -c %s "$1/$file") $(sha256 <"$1/$file")"
		done
	} >"$1/manifest"
}
